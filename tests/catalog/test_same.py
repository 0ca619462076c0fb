"""The method `same` finds the very picture, and no other."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from playwright.sync_api import expect
from skimage import data

from helpers import Served, add, cli, encoded, names, scene
from intarsia.client import Client, Filter, Query, QueryRegion, at
from intarsia.errors import InvalidArgument
from intarsia.v1.query_pb2 import Box

PHOTOS = {f.__name__: Image.fromarray(f()).convert("RGB") for f in (data.chelsea, data.coffee, data.rocket, data.astronaut)}  # fmt: skip
COFFEE, CROP = PHOTOS["coffee"], (150, 80, 450, 320)


def stamped(image, words="SAMPLE"):
    image = image.copy()
    ImageDraw.Draw(image, "RGBA").text(
        (20, 60), words, (255, 255, 255, 200), font_size=60, stroke_width=2
    )
    return image


def on_a_page(image):
    page = ImageOps.expand(image, 70, "white")
    ImageDraw.Draw(page).text((70, 10), "Prices rise again", "black", font_size=40)
    return page


def same(client, image, **more):
    return client.search(Query(method="same", **more), encoded(image, "JPEG", quality=60))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Client.open(folder := tmp_path_factory.mktemp("same")) as client:
        add(client, PHOTOS | {f"scene {seed}": scene(seed) for seed in range(8)})
    return folder


@pytest.fixture
def photos(store):
    with Client.open(store) as client:
        yield client


EDITS = {
    "crop": lambda part: part,
    "page": on_a_page,
    "grey page": lambda part: on_a_page(part).convert("L"),
    "watermark": stamped,
    "tone": lambda part: ImageEnhance.Contrast(part).enhance(0.4),
    "enlarged": lambda part: part.resize((1200, 960)),
    "mirrored": ImageOps.mirror,
    "tilted": lambda part: part.rotate(8, Image.Resampling.BICUBIC),
    "sideways": lambda part: part.rotate(90, expand=True),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_clipping_finds_its_original_and_its_place_there(photos, edit):
    reply = same(photos, EDITS[edit](COFFEE.crop(CROP)))
    assert (names(reply), reply.hits[0].mirrored) == (["coffee"], edit == "mirrored")
    corners = np.reshape(reply.hits[0].place.rings[0].xy, (4, 2)) * COFFEE.size
    np.testing.assert_allclose(corners.mean(axis=0), (300, 200), atol=5)
    if "page" not in edit and edit != "tilted":
        np.testing.assert_allclose([*corners.min(axis=0), *corners.max(axis=0)], CROP, atol=6)


def test_the_query_may_be_the_larger_picture_or_a_stored_one(any_store):
    ids = add(any_store, {"detail": COFFEE.crop(CROP), "cat": PHOTOS["chelsea"]})
    assert names(same(any_store, COFFEE)) == ["detail"]
    add(any_store, {"whole": COFFEE})
    query = Query(image_id=ids["detail"], method="same")
    assert names(any_store.search(query)) == ["whole", "detail"]
    query.filter.CopyFrom(Filter(max_width=400))
    assert names(any_store.search(query)) == ["detail"]


def test_a_box_chooses_one_picture_of_a_page(photos):
    page = Image.new("RGB", (1000, 4000), "white")
    page.paste(PHOTOS["chelsea"], (10, 100))
    page.paste(PHOTOS["rocket"].resize((480, 320)), (510, 100))
    for name, x0 in (("chelsea", 0), ("rocket", 0.5)):
        box = QueryRegion(box=Box(x0=x0, y0=0.02, x1=x0 + 0.5, y1=0.11))
        assert names(same(photos, page, regions=[box])) == [name]


def test_nothing_else_is_found(client):
    add(
        client,
        {
            "cat": stamped(PHOTOS["chelsea"]),
            "page": on_a_page(COFFEE.crop(CROP)),
            "blank": Image.new("RGB", (90, 60)),
        },
    )
    rocket = PHOTOS["rocket"].resize((300, 240))
    for image in (
        stamped(rocket),
        on_a_page(rocket),
        Image.new("RGB", (9, 6)),
        scene(1, (3000, 2)),
        scene(1, (1, 1)),
    ):
        assert names(same(client, image)) == []


def test_many_versions_are_all_found(client):
    add(client, {str(n): COFFEE.crop((n, n, 400 + n, 300 + n)) for n in range(45)})
    assert len(same(client, COFFEE, limit=100).hits) == 45


def test_what_same_cannot_do_is_named(photos):
    with pytest.raises(InvalidArgument, match="needs an example"):
        photos.search(Query(method="same"))
    with pytest.raises(InvalidArgument, match="one box at most"):
        same(photos, COFFEE, regions=[at(0.5, 0.5)])


@pytest.mark.slow
def test_the_terminal_and_the_page_say_whether_it_is_there(store, tmp_path, page):
    COFFEE.crop(CROP).save(clipping := tmp_path / "clipping.jpg")
    Image.fromarray(data.camera()).save(absent := tmp_path / "absent.jpg")
    assert (
        "box 0.25,0.20,0.75,0.80"
        in cli("search", clipping, "--method", "same", "--data", store).stdout
    )
    assert "is proven" in cli("search", absent, "--method", "same", "--data", store).stderr
    with Served("serve", "--data", store) as server:
        page.goto(server.ready().url)
        page.set_input_files("[name=image]", clipping)
        expect(page.locator("#same")).to_contain_text("This picture is in the collection")
        expect(page.locator("#same polygon")).to_have_count(1)
        expect(page.locator(".hits li")).to_have_count(12)
        page.set_input_files("[name=image]", absent)
        expect(page.locator("#same.same")).to_be_hidden()
        page.get_by_label("Method").select_option("same")
        expect(page.locator("#results")).to_contain_text("This picture is not in the collection")


def test_a_squashed_picture_is_found(photos):
    assert names(same(photos, PHOTOS["rocket"].resize((224, 224)))) == ["rocket"]


def test_a_banner_in_common_proves_nothing(client):
    def meme(photo):
        image = Image.new("RGB", (500, 520), "white")
        text = "When the build is green\nand nobody knows why\nbut it is Friday\nso we ship it"
        ImageDraw.Draw(image).text((20, 15), text, "black", font_size=36)
        image.paste(photo.resize((500, 333)), (0, 187))
        return image

    add(client, {"meme": meme(COFFEE), "cat": PHOTOS["chelsea"].resize((500, 333))})
    assert names(same(client, meme(PHOTOS["chelsea"]))) == ["cat"]
