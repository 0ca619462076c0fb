"""The compiled scan against brute force, on random descriptors."""

import itertools

import numpy as np
import pytest

from intarsia import recipes
from intarsia.layout import layout_of
from intarsia.matching import tables
from intarsia.matching.plan import plan_for, score_of
from intarsia.v1.matching_pb2 import Probe, RankRequest
from intarsia.v1.query_pb2 import Query, QueryRegion

LAYOUT = layout_of(recipes.named("paper"))


def values(packed):
    description = LAYOUT.unpack(packed)
    whole = {f.name: np.array(f.values) for f in description.whole}
    rows = description.region_count
    return whole, {f.name: np.reshape(f.values, (rows, -1)) for f in description.regions}


def brute_force(request, packed):
    query, (whole, regions) = request.query, values(packed)

    def distances(probe):
        specs = LAYOUT.regions.specs
        return np.sqrt(
            sum(
                query.weights[specs[f.name].facet]
                * (((regions[f.name] - f.values) / specs[f.name].scale) ** 2).sum(axis=1)
                for f in probe.features
            )
        )

    pairs = list(zip(query.regions, request.probes, strict=True))
    wanted = [np.exp(-distances(probe) / 2) for region, probe in pairs if not region.unwanted]
    importance = np.array([region.importance for region in query.regions if not region.unwanted])
    if not wanted:
        (feature,) = [f for f in request.whole if f.name == query.method]
        scale = LAYOUT.whole.specs[query.method].scale
        score = np.exp(-np.linalg.norm(whole[query.method] - feature.values) / scale / 2)
    elif query.combine == "any":
        score = np.max(wanted)
    else:
        count = len(wanted[0])
        score = max(
            np.prod(
                [row[i] for row, i in zip(wanted, choice, strict=True)]
                ** (importance / importance.sum())
            )
            for choice in itertools.product(range(count), repeat=len(wanted))
            if len(set(choice)) == min(count, len(wanted))
        )
    for region, probe in pairs:
        score *= 1 - np.exp(-distances(probe).min() / 2) if region.unwanted else 1
    return score


def random_image(random, regions):
    whole = random.integers(30_000, 35_000, 90).astype("<u2").tobytes() + bytes(64)
    return whole + random.integers(90, 160, (regions, LAYOUT.regions.width), np.uint8).tobytes()


@pytest.mark.parametrize("seed", range(30))
def test_the_scan_ranks_as_brute_force_does(seed):
    random = np.random.default_rng(seed)
    packed = [random_image(random, random.integers(1, 6)) for _ in range(200)]
    ids = [random.bytes(16).hex() for _ in packed]
    wanted, unwanted = seed % 4, int(seed % 5 == 0)
    query = Query(
        method=f"btc:kekre-luv:{1 + seed // 4 % 4}",
        combine="any" if seed % 3 == 0 else "all",
        weights=dict(
            zip(
                ("color", "texture", "shape", "position"),
                random.permutation([0, 0.3, 1, 4]),
                strict=True,
            )
        ),
        regions=[
            QueryRegion(importance=random.uniform(0.2, 3), unwanted=out)
            for out in random.permutation([False] * wanted + [True] * unwanted).tolist()
        ],
    )
    examples = [LAYOUT.unpack(random_image(random, 1)) for _ in range(5)]
    probes = [Probe(features=example.regions) for example in examples[: len(query.regions)]]
    request = RankRequest(query=query, whole=examples[-1].whole, probes=probes)
    expected = np.array([brute_force(request, codes) for codes in packed])
    for count in (1, 15, 300):
        ranked = tables.rank_packed(plan_for(request, LAYOUT), ids, packed, count)
        scores = [score_of(entry.cost) for entry in ranked]
        np.testing.assert_allclose(scores, np.sort(expected)[::-1][:count], rtol=1e-4)
        np.testing.assert_allclose(scores, expected[[entry.slot for entry in ranked]], rtol=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_pruning_and_threads_change_nothing_in_a_large_table(seed, monkeypatch):
    monkeypatch.setattr(tables, "_PARALLEL_CODES", 1 if seed % 2 else 10**9)
    random = np.random.default_rng(seed)
    packed = [random_image(random, random.integers(1, 12)) for _ in range(12_000)]
    ids = [random.bytes(16).hex() for _ in packed]
    regions = [QueryRegion(unwanted=n == 2) for n in range(seed // 2)]
    examples = [LAYOUT.unpack(random_image(random, 1)) for _ in range(4)]
    probes = [Probe(features=example.regions) for example in examples[: len(regions)]]
    query = Query(regions=regions, combine="any" if seed == 5 else "all")
    plan = plan_for(RankRequest(query=query, whole=examples[-1].whole, probes=probes), LAYOUT)
    everything = tables.rank_packed(plan, ids, packed, len(ids))
    assert tables.rank_packed(plan, ids, packed, 20) == everything[:20]


def test_ties_go_by_id_across_blocks_with_the_most_regions():
    random = np.random.default_rng(0)
    image = random_image(random, 63)
    ids = [random.bytes(16).hex() for _ in range(100)]
    probe = Probe(
        features=LAYOUT.unpack(image[: LAYOUT.whole_record.itemsize] + image[-13:]).regions
    )
    request = RankRequest(query=Query(regions=[QueryRegion()]), probes=[probe])
    ranked = tables.rank_packed(plan_for(request, LAYOUT), ids, [image] * 100, 30)
    assert [ids[entry.slot] for entry in ranked] == sorted(ids)[:30]
    assert {(entry.cost, *entry.regions) for entry in ranked} == {(0, 62)}
