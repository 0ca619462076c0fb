import itertools
import json

import numpy as np
import pytest

from helpers import BLUE, GREEN, RED, cli, http, picture, shared
from helpers import Served as Server
from intarsia.evaluation.segments import covering_and_rand


def results(*arguments):
    return {
        r["method"]: r for r in json.loads(cli("evaluate", *arguments, "--json").stdout)["results"]
    }


@pytest.mark.parametrize("seed", range(10))
def test_covering_and_rand_index_by_their_definitions(seed):
    labels, truth = np.random.default_rng(seed).integers(0, 4, (2, 5, 6))
    covering = sum(
        (truth == t).mean()
        * max(
            ((truth == t) & (labels == n)).sum() / ((truth == t) | (labels == n)).sum()
            for n in range(4)
        )
        for t in np.unique(truth)
    )
    pairs = itertools.combinations(zip(labels.flat, truth.flat, strict=True), 2)
    rand = np.mean([(a[0] == b[0]) == (a[1] == b[1]) for a, b in pairs])
    assert covering_and_rand(labels, truth) == pytest.approx((covering, rand))


def test_the_protocols_with_masks(tmp_path):
    for name in ("images", "labels"):
        (tmp_path / name).mkdir()
    # Six red things and eleven green: of its ten hits, a red one can find only five others.
    for n in range(17):
        box, is_red = (0.1 + n / 100, 0.2, 0.6 + n / 100, 0.8), n < 6
        picture(BLUE, (RED if is_red else GREEN, box)).save(tmp_path / f"images/{n}.png")
        picture(0, ((2 - is_red,) * 3, box)).convert("L").save(tmp_path / f"labels/{n}.png")
    (tmp_path / "classes.txt").write_text("\ufeff0 void\r\n1 red thing\r\n2 green thing\r\n")
    for name, result in results(tmp_path, "--method", "point", "--method", "box").items():
        assert "box" in name or result["click overlap"] > 0.95
        assert result["classes"]["red thing"]["located precision"] == 0.5
        assert (result["queries"], result["image precision"]) == (17, 0.75)
    for mask in list((tmp_path / "labels").rename(tmp_path / "segments").iterdir()):
        mask.rename(mask.with_stem(f"{mask.stem}-0"))
    assert all(result["covering"] > 0.9 for result in results(tmp_path).values())


@pytest.mark.slow
def test_btc_reproduces_the_reference_through_the_api():
    with Server("serve", shared("wang")) as server:
        images = http(f"{server.indexed().url}/api/v1/images?page_size=1000").json["images"]
        folder = {i["id"]: i["locations"][0]["address"].split("/")[-2] for i in images}
        right = 0
        for image_id, name in folder.items():
            query = {"imageId": image_id, "method": "btc", "limit": 100}
            hits = http(f"{server.url}/api/v1/search", query=query).json["hits"]
            right += sum(folder[hit["image"]["id"]] == name for hit in hits)
        assert right / 100_000 == pytest.approx(0.418, abs=0.005)
        paint = "paint=%23d01020,0.5,0.5,0.3&color=%230c200c&limit=10"
        hits = http(f"{server.url}/search.json?{paint}").json["hits"]
        assert sum(folder[hit["image"]["id"]] == "flowers" for hit in hits) > 5


@pytest.mark.slow
def test_the_recipe_without_models_keeps_its_quality():
    assert results(shared("wang"))["auto"]["mAP"] >= 0.60
    assert results(shared("wang"), "--grey")["auto"]["mAP"] >= 0.48
    segments = results(shared("bsds500-val"))["default"]
    assert segments["covering"] >= 0.55
    assert segments["regions"] <= 16
    options = (
        "--recipe default --skip-class horse --skip-class mountain --method point --method box"
    )
    point, box, without = results(shared("msrc"), *options.split(), "--method", "without").values()
    assert without["right"] >= 0.38
    assert (point["queries"], point["located precision"] >= 0.45) == (1393, True)
    assert box["image precision"] >= 0.9 * point["image precision"]


@pytest.mark.model
def test_the_defaults_keep_their_quality(tmp_path, monkeypatch):
    monkeypatch.delenv("INTARSIA_MODEL")
    assert results(shared("wang"), "--method", "auto")["auto"]["mAP"] >= 0.95
    options = [
        f"--method={m}" for m in ("point", "box", "text", "thing", "without", "marks", "rare")
    ]
    skipped = ["--skip-class", "horse", "--skip-class", "mountain"]
    point, box, text, thing, without, marks, rare = results(
        shared("msrc"), *options, *skipped
    ).values()
    assert (thing["located precision"] >= 0.85, thing["crossover"] >= 0.90) == (True, True)
    assert without["right"] >= 0.81
    assert 1 - marks["next, marked"] <= (1 - marks["next, unmarked"]) * 2 / 3
    # One more or fewer of the 126 pictures is 0.008, and processors round the models differently.
    assert rare["found as a thing"] >= rare["found as text"] - 0.05
    assert point["located precision"] >= 0.88
    assert point["click overlap"] >= 0.68
    assert box["image precision"] >= 0.93
    assert text["image precision"] >= 0.98
    # The weights were fitted on the other half.
    (tmp_path / "images").mkdir()
    (tmp_path / "segments").symlink_to(shared("bsds500-val") / "segments")
    for path in sorted((shared("bsds500-val") / "images").iterdir())[1::2]:
        (tmp_path / "images" / path.name).symlink_to(path)
    assert results(tmp_path, "--recipe", "default")["default"]["covering"] >= 0.61
