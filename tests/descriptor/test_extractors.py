"""A new extractor is one file, and its codes join those that a collection has."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import Served, cli, http, picture, save_scenes
from intarsia import recipes
from intarsia.client import Query, at
from intarsia.descriptor import service
from intarsia.workflows.jobs import Observer

ONLY_DARKNESS = {"darkness": 1, "color": 0, "texture": 0, "shape": 0, "position": 0}
# The grey is as dark as the blue, and the pale blue is nearer in colour.
PICTURES = {"blue.png": (0, 0, 255), "grey.png": (76, 76, 76), "pale.png": (90, 90, 255)}


@pytest.fixture
def installed(tmp_path, monkeypatch):
    np.save(tmp_path / "gain.npy", 1.0)
    monkeypatch.setenv("DARKNESS_GAIN", str(tmp_path / "gain.npy"))
    monkeypatch.setenv("INTARSIA_EXTRACTORS", str(Path(__file__).with_name("darkness.py")))
    (tmp_path / "photos").mkdir()
    for name, color in PICTURES.items():
        picture(color).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


def store_options(wiring):
    cluster = wiring.elasticsearch
    return [
        "--data",
        wiring.data,
        *(
            ["--elasticsearch", cluster.url, "--elasticsearch-index", cluster.index]
            if cluster
            else []
        ),
    ]


def file_names(reply):
    return [hit["image"]["locations"][0]["address"].rpartition("/")[2] for hit in reply["hits"]]


def test_its_facet_can_be_searched_on_the_command_line_and_over_http(wiring, installed):
    store, blue = store_options(wiring), installed / "blue.png"
    search = [
        "search",
        blue,
        "--at=.5,.5",
        "--json",
        *(f"--weight={f}={w}" for f, w in ONLY_DARKNESS.items()),
        *store,
    ]
    cli("index", installed, *store)
    assert "'darkness' is no facet" in cli(*search, code=2).stderr
    with Served("serve", *store) as server:
        server.ready()
        assert cli("reindex", "--extractor", "darkness", *store).stdout.startswith(
            "3 analysed again"
        )
        query = {"regions": [{"at": {}}], "weights": ONLY_DARKNESS}
        by_http = http(f"{server.url}/api/v1/search", image=blue.read_bytes(), query=query).json
    assert file_names(by_http) == file_names(json.loads(cli(*search).stdout))
    assert file_names(by_http)[2] == "pale.png"
    assert by_http["hits"][2]["matches"][0]["distances"]["darkness"] == pytest.approx(
        0.77, abs=0.05
    )
    cli("reindex", "--extractor", "none", *store)
    assert "'darkness' is no facet" in cli(*search, code=2).stderr
    assert file_names(json.loads(cli(*search[:4], *store).stdout))[:2] == ["blue.png", "pale.png"]


@pytest.mark.slow
def test_its_facet_has_a_slider(wiring, installed, page):
    store = store_options(wiring)
    cli("index", installed, *store)
    cli("reindex", "--extractor", "darkness", *store)
    with Served("serve", *store) as server:
        (blue,) = http(f"{server.ready().url}/api/v1/images?words=blue").json["images"]
        page.goto(f"{server.url}/search?image={blue['id']}&at=.5,.5")
        last = page.locator(".hits .file").last
        assert last.inner_text() == "grey.png"
        for facet, weight in ONLY_DARKNESS.items():
            page.locator(f"[name='w.{facet}']").fill(str(weight))
        page.locator(".hits li:last-child", has_text="pale.png").wait_for()
        assert page.get_by_role("slider", name="Darkness").is_visible()


def test_codes_of_other_weights_are_never_compared(installed, tmp_path):
    cli("index", installed, "--extractor", "darkness")
    search = "search", installed / "blue.png", "--at=.5,.5", "--weight=darkness=9", "--json"
    np.save(tmp_path / "gain.npy", 0.5)
    assert "other weights" in cli(*search, code=2).stderr
    assert "other weights" in cli("index", save_scenes(installed, 1), code=2).stderr
    cli("reindex", "--extractor", "darkness")
    assert json.loads(cli(*search).stdout)["hits"][0]["score"] == 1


def test_only_the_new_codes_are_made_while_search_goes_on(any_store, scenes, monkeypatch):
    any_store.index(scenes)
    query = Query(image_id=next(any_store.images()).id, regions=[at(0.5, 0.5)])
    before, during, asked, describe = (
        any_store.search(query),
        [],
        set(),
        service.DescriptorService.describe,
    )

    class Searcher(Observer):
        def answered(self, location, response):
            during.append(any_store.search(query))

    def noting(self, request):
        asked.update(request.extractors)
        return describe(self, request)

    monkeypatch.setattr(service.DescriptorService, "describe", noting)
    monkeypatch.setattr(any_store.services.segmentation, "segment", None)
    any_store.reindex(recipes.named(btc_spaces=["hsv"], model="none"), Searcher())
    assert (asked, during, any_store.search(query)) == ({"btc:hsv"}, [before] * 40, before)
    assert any_store.search(Query(method="btc:hsv:4"), scenes / "scene-7.jpg").hits[0].score == 1


def test_released_recipes_keep_their_identity():
    """Other weights, or other features, need a new version of the extractor and not these values."""
    recipe = recipes.named(model="none")
    assert [recipe.segmenter.weights, recipe.extractors[-1].weights] == [
        "5dda13069162d7e1",
        "d22762d09fd56850",
    ]


def test_the_client_leaves_its_hosts_pillow_alone():
    program = """
import io, warnings, PIL.Image as I
before = I.MAX_IMAGE_PIXELS, I.core.get_block_size()
from intarsia.client import Client
from intarsia.imaging.decode import decode
for kind in ("PNG", "TIFF"):
    I.new("1", (15000, 15000)).save(file := io.BytesIO(), kind)
    file.seek(0)
    assert decode(file).width == 15000
assert (I.MAX_IMAGE_PIXELS, I.core.get_block_size()) == before
"""
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)
