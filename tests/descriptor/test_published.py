"""The real models, which are a download."""

import os
import re
import subprocess
from importlib import resources

import numpy as np
import pytest
from huggingface_hub import constants
from PIL import Image, ImageOps

from helpers import INTARSIA, ROOT, add, cli, encoded, missing, names, need, save_scenes
from intarsia import recipes
from intarsia.client import Filter, Query, at
from intarsia.descriptor.models.library import Models
from intarsia.descriptor.models.published import MODELS, completed_model
from intarsia.domain.features import unit
from intarsia.errors import FailedPrecondition
from intarsia.v1.analysis_pb2 import Model

pytestmark = pytest.mark.model
FILES = ("chelsea.png", "coffee.png", "astronaut.png", "rocket.jpg", "motorcycle_left.png", "brick.png")  # fmt: skip
TEXTS = ["a photo of a cow", "  A Red-Brick WALL, at   dusk!", "Straße in Köln", "猫 🐈", "it's 5 o'clock\n", "sea " * 99]  # fmt: skip
SIZES = {"dinov2": (168, 336), "siglip": (160, 224)}


def photo(name):
    return Image.open(resources.files("skimage") / "data" / name).convert("RGB")


def test_float32_graphs_match_transformers(tmp_path):
    python = os.environ.get("REFERENCE_PYTHON") or missing(
        "REFERENCE_PYTHON names no Python with transformers"
    )
    given = {f"{name}.source": [m.repository, m.revision] for name, m in MODELS.items()}
    models = {
        f"{n}.pictures{s}": completed_model(Model(name=n, input_size=s))
        for n in SIZES
        for s in SIZES[n]
    }
    for key, model in models.items():
        given[key] = np.stack([photo(name).resize((model.input_size,) * 2) for name in FILES[:2]])
    np.savez(tmp_path / "given.npz", texts=TEXTS, **given)
    script = ROOT / "scripts" / "reference_vectors.py"
    environment = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run(
        [python, script, "given.npz", "out.npz"], cwd=tmp_path, env=environment, check=True
    )
    theirs, ours = np.load(tmp_path / "out.npz"), Models()
    for key, model in models.items():
        for index, pixels in enumerate(given[key]):
            for part, found in zip(("tokens", "summary"), ours.encode(model, pixels), strict=True):
                expected = unit(theirs[f"{key}.{part}"][index]).reshape(found.shape)
                assert (found * expected).sum(axis=-1).min() > 0.9999, (key, part)
    for text, expected in zip(TEXTS, unit(theirs["texts"]), strict=True):
        assert ours.encode_text(model, text) @ expected > 0.9999, text


def test_dinov2_knows_a_cat_in_other_colours(any_store):
    add(any_store, {name: photo(name) for name in FILES})
    assert any_store.reindex(recipes.named(model="dinov2")).indexed == len(FILES)
    blue_cat = encoded(ImageOps.mirror(Image.merge("RGB", photo("chelsea.png").split()[::-1])))
    for regions in ([], [at(0.5, 0.5)]):
        reply = any_store.search(Query(regions=regions), blue_cat)
        assert names(reply)[0] == "chelsea.png"
        assert reply.hits[0].score > 1.5 * reply.hits[1].score
    assert "semantic" in reply.hits[0].matches[0].distances
    with pytest.raises(FailedPrecondition, match="--model siglip"):
        any_store.search(Query(text="a cat"))


def test_words_find_pictures_alone_or_with_more(any_store):
    any_store.set_recipe(recipes.named())
    ids = add(any_store, {name: photo(name) for name in FILES})
    expected = {
        "a cat": "chelsea.png",
        "a red motorbike": "motorcycle_left.png",
        "espresso": "coffee.png",
    }
    for text, name in expected.items():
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


def test_with_the_models_cached_nothing_leaves_loopback(tmp_path, monkeypatch):
    monkeypatch.delenv("INTARSIA_MODEL")
    photos = save_scenes(tmp_path / "photos", 3)
    cli("index", photos, "--data", tmp_path / "first")
    # With no graph prepared, the weights are looked for again.
    monkeypatch.setenv("HF_HUB_CACHE", constants.HF_HUB_CACHE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    traced = [need("strace"), "-f", "--seccomp-bpf", "-e", "trace=socket,connect,execve", "-o", tmp_path / "calls", INTARSIA]  # fmt: skip
    for command in (
        ["index", photos],
        ["search", photos / "scene-1.jpg"],
        ["search", "--text", "sea"],
    ):
        done = subprocess.run([*traced, *command], capture_output=True, check=True)
        calls = (tmp_path / "calls").read_text()
        assert "execve" in calls
        # Not even one to a proxy or resolver on loopback.
        assert not re.findall(r"connect\(.*AF_INET.*", calls)
    assert done.stdout.count(b"scene-") == 3
