"""Things in words, with the real models."""

import itertools
import json
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from skimage import data

from helpers import Served, cli, http, names, shared
from intarsia import recipes
from intarsia.client import Client, Mark, Query, QueryRegion, at, thing
from intarsia.rpc.paging import pages
from intarsia.v1.query_pb2 import Paint

pytestmark = pytest.mark.model
PHOTOS = {
    "cat": data.chelsea,
    "cup of coffee": data.coffee,
    "brick wall": data.brick,
    "starry sky": data.hubble_deep_field,
}
PAIRS = list(itertools.permutations(PHOTOS, 2))
ABOVE, BELOW = (0.5, 0.2), (0.5, 0.8)


def cut(name, random, size):
    photo = Image.fromarray(PHOTOS[name]()).convert("RGB")
    x0, y0, x1, y1 = random.uniform(0, 0.12, 4) * (photo.size * 2)
    return photo.resize(size, box=(x0, y0, photo.width - x1, photo.height - y1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each photo alone, and each above each other."""
    folder, random = tmp_path_factory.mktemp("layouts"), np.random.default_rng(0)
    for name in PHOTOS:
        cut(name, random, (300, 200)).save(folder / f"{name}.jpg")
    for above, below in PAIRS:
        scene, edge = Image.new("RGB", (300, 400)), int(random.integers(170, 230))
        scene.paste(cut(above, random, (300, edge)))
        scene.paste(cut(below, random, (300, 400 - edge)), (0, edge))
        scene.save(folder / f"{above} over {below}.jpg")
    return folder


@pytest.fixture(scope="module")
def stored(folder, tmp_path_factory):
    with Client.open(store := tmp_path_factory.mktemp("store")) as client:
        client.set_recipe(recipes.named())
        client.index(folder)
        with open(store / "backup", "wb") as file:
            client.export_to(file)
    return store


@pytest.fixture
def layouts(any_store, stored):
    with open(stored / "backup", "rb") as file:
        any_store.import_from(file)
    return any_store


def test_a_layout_ranks_before_its_reverse_and_each_thing_is_outlined(layouts):
    for above, below in PAIRS:
        reply = layouts.search(
            Query(regions=[thing(above, ABOVE), thing(below, BELOW)], outlines=True)
        )
        assert names(reply)[0] == f"{above} over {below}.jpg"
        upper, lower = (match.outline.inside.y for match in reply.hits[0].matches)
        assert upper < 0.55 and lower > 0.45


def test_a_thing_can_be_ruled_out(layouts):
    reply = layouts.search(Query(regions=[thing("cat"), thing("brick wall", unwanted=True)]))
    assert all("cat" in name and "brick" not in name for name in names(reply)[:4])
    marked = [
        n for n, hit in zip(names(reply), reply.hits, strict=True) if hit.matches[-1].unwanted
    ]
    assert marked and all("brick" in name for name in marked)


def test_a_backdrop_behind_the_subjects_counts_as_shown(stored, tmp_path):
    asked = Query(regions=[thing("sky"), thing("grass", unwanted=True), thing("sand")])
    with Client.open(tmp_path / "outdoors") as client:
        client.set_recipe(recipes.named())
        client.index(*sorted(shared("bsds500-val/images").iterdir())[::3])
        reply = client.search(asked)
        assert not {"sky", "grass"} & set(reply.unmatched)
    with Client.open(stored) as client:
        assert {"grass", "sand"} <= set(client.search(asked).unmatched)


def test_any_takes_the_best_of_things_clicks_and_paint(layouts):
    (wall,) = (i.id for i in layouts.images() if i.locations[0].address.endswith("/brick wall.jpg"))
    regions = [thing("cat"), at(0.5, 0.5), QueryRegion(paint=Paint(color="#101018"))]
    queries = [
        Query(regions=regions[:1]),
        *(Query(image_id=wall, regions=[r]) for r in regions[1:]),
    ]
    alone = [{hit.image.id: hit.score for hit in layouts.search(q).hits} for q in queries]
    query = Query(image_id=wall, regions=regions, combine="any", limit=5)
    hits = [hit for page in pages(layouts.search, query) for hit in page.hits]
    assert sorted(hit.image.id for hit in hits) == sorted(alone[0])
    for hit in hits:
        scores = [each[hit.image.id] for each in alone]
        assert (hit.score, hit.matches[0].query_region) == (max(scores), np.argmax(scores))


def test_marks_steer_words(layouts):
    ids = {i.locations[0].address.rpartition("/")[2][:-4]: i.id for i in layouts.images()}
    marks = [
        Mark(image_id=ids["cat over starry sky"], good=True),
        Mark(image_id=ids["cat over brick wall"]),
    ]
    for query in (Query(text="cat"), Query(regions=[thing("cat")])):
        before = names(layouts.search(query))
        query.marks.extend(marks)
        after = names(layouts.search(query))
        assert after.index("cat over starry sky.jpg") <= before.index("cat over starry sky.jpg")
        assert "cat over brick wall.jpg" not in after


def test_the_terminal_says_when_hits_are_only_the_nearest(stored):
    done = cli("search", "--thing", "submarine", "--data", stored)
    assert "No picture clearly shows “submarine”" in done.stderr
    done = cli(
        "search",
        "--thing",
        "cat,0.5,0.8*2",
        "--thing",
        "starry sky,0.5,0.2",
        "--json",
        "--data",
        stored,
    )
    first = json.loads(done.stdout)["hits"][0]["image"]["locations"][0]["address"]
    assert (done.stderr, first.endswith("starry sky over cat.jpg")) == ("", True)


def test_words_are_typed_and_dragged_to_their_places(stored, page):
    first = page.locator(".hits .file").first
    with Served("serve", "--data", stored, env={"INTARSIA_MODEL": "siglip"}) as server:
        page.goto(server.ready().url)
        page.get_by_role("searchbox", name="Describe a picture").fill("a cat")
        page.keyboard.press("Enter")
        expect(first).to_contain_text("cat")
        expect(page.locator(".named img")).to_have_count(7)
        page.get_by_label("Add things in words").fill("brick wall at the top")
        page.keyboard.press("Enter")
        expect(first).to_have_text("brick wall over cat.jpg")
        stage = page.locator("#stage").bounding_box()
        for handle, y in ((".word.placed", 0.85), (".thing .chip >> nth=0", 0.15)):
            page.locator(handle).hover()
            page.mouse.down()
            page.mouse.move(
                stage["x"] + stage["width"] / 2, stage["y"] + y * stage["height"], steps=4
            )
            page.mouse.up()
        expect(first).to_have_text("cat over brick wall.jpg")
        expect(page).to_have_url(re.compile("p:a.cat="))
        page.reload()
        expect(first).to_have_text("cat over brick wall.jpg")
        expect(page.locator(".word.placed")).to_have_count(2)
        assert b"only the nearest" in http(f"{server.url}/search?q=submarine").body
