"""The real models. Those marked `model` need the `semantic` extra."""

import importlib.util
import json
import shutil
from importlib import resources

import numpy as np
import pytest
from intarsia.descriptor.semantic import region_tokens
from PIL import Image, ImageOps

from helpers import add, cli, encoded, missing, names
from intarsia import recipes
from intarsia.client import Filter, Query, at
from intarsia.descriptor.models import Models
from intarsia.errors import FailedPrecondition
from intarsia.v1.analysis_pb2 import Model

HAS_TORCH = importlib.util.find_spec("torch")
FILES = (
    "chelsea.png",
    "coffee.png",
    "astronaut.png",
    "rocket.jpg",
    "motorcycle_left.png",
    "brick.png",
)


def photo(name):
    return Image.open(resources.files("skimage") / "data" / name).convert("RGB")


@pytest.fixture(scope="module")
def models():
    if not HAS_TORCH:
        missing("the `semantic` extra is not installed")
    return Models(None)


def with_model(client, name):
    recipe = recipes.named()
    recipe.model.CopyFrom(client.catalog.load_model(Model(name=name)))
    return recipe


def test_tokens_are_weighed_by_the_share_covered():
    tokens = np.eye(4, dtype=np.float32).reshape(2, 2, 4)
    labels = np.array([[1, 1, 1, 2], [1, 1, 1, 2], [0, 0, 2, 2], [0, 0, 2, 2]], np.uint8)
    expected = np.array([[1, 0.5, 0, 0], [0, 0.5, 0, 1]]) / np.sqrt(1.25)
    np.testing.assert_allclose(region_tokens(tokens, np.zeros(4), labels, 2), expected, atol=1e-6)


@pytest.mark.skipif(HAS_TORCH, reason="the extra is installed")
def test_a_missing_extra_says_what_to_do_and_changes_nothing(scenes):
    cli("index", scenes / "scene-1.jpg")
    before = cli("status", "--json").stdout
    assert "pip install '.[semantic]'" in cli("reindex", "--model", "dinov2", code=2).stderr
    assert cli("status", "--json").stdout == before
    assert (
        "--model dinov2"
        in cli("search", scenes / "scene-1.jpg", "--at=0,0", "--weight=semantic=1", code=2).stderr
    )


@pytest.mark.model
def test_dinov2_knows_a_cat_in_other_colours(models, any_store):
    add(any_store, {name: photo(name) for name in FILES})
    assert any_store.reindex(with_model(any_store, "dinov2")).indexed == len(FILES)
    blue_cat = encoded(ImageOps.mirror(Image.merge("RGB", photo("chelsea.png").split()[::-1])))
    for regions in ([], [at(0.5, 0.5)]):
        reply = any_store.search(Query(regions=regions), blue_cat)
        assert names(reply)[0] == "chelsea.png"
        assert reply.hits[0].score > 1.5 * reply.hits[1].score
    assert "semantic" in reply.hits[0].matches[0].distances
    with pytest.raises(FailedPrecondition, match="--model siglip"):
        any_store.search(Query(text="a cat"))


@pytest.mark.model
def test_siglip_finds_by_words_alone_or_with_more(models, any_store):
    any_store.set_recipe(with_model(any_store, "siglip"))
    ids = add(any_store, {name: photo(name) for name in FILES})
    for text, name in {
        "a cat": "chelsea.png",
        "a red motorbike": "motorcycle_left.png",
        "espresso": "coffee.png",
    }.items():
        assert names(any_store.search(Query(text=text, limit=1))) == [name]
    assert names(any_store.search(Query(text="a cat", filter=Filter(words="rocket")))) == [
        "rocket.jpg"
    ]
    region = Query(image_id=ids["coffee.png"], regions=[at(0.5, 0.5)])
    alone = [
        {h.image.id: h.score for h in any_store.search(q).hits}
        for q in (region, Query(text="a cat"))
    ]
    region.text = "a cat"
    for hit in any_store.search(region).hits:
        assert hit.score == pytest.approx(
            np.sqrt(alone[0][hit.image.id] * alone[1][hit.image.id]), 1e-4
        )


@pytest.mark.model
def test_a_chosen_folder_is_remembered_and_its_weights_are_checked(
    models, scenes, tmp_path, monkeypatch
):
    folder = shutil.copytree(models.get(Model(name="dinov2")).folder, tmp_path / "weights")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    example = scenes / "scene-1.jpg"
    assert "cannot fetch" in cli("index", example, "--model", "dinov2", code=2).stderr
    assert (
        "cannot load"
        in cli("index", example, "--model", "dinov2", "--model-folder", scenes, code=2).stderr
    )
    cli("index", example, "--model", "dinov2", "--model-folder", folder)
    assert json.loads(cli("search", example, "--json").stdout)["hits"][0]["score"] == 1
    weights = bytearray((folder / "model.safetensors").read_bytes())
    weights[-4] ^= 1
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors").write_bytes(weights)
    assert "other weights" in cli("search", example, code=2).stderr
