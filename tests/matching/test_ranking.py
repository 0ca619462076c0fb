"""The compiled scan against brute force, on random codes in every kind of layout."""

import itertools

import numpy as np
import pytest

from intarsia import recipes
from intarsia.domain.codes import layout_of
from intarsia.matching.ranking import tables
from intarsia.matching.ranking.aim import aim_of
from intarsia.matching.ranking.plan import plans_of, score_of
from intarsia.v1.matching_pb2 import Probe, RankRequest
from intarsia.v1.query_pb2 import Query, QueryRegion

LAYOUTS = {
    "paper": layout_of(recipes.named("paper")),
    "appearance": layout_of(recipes.named(btc_spaces=["hsv"], model="none")),
    "models": layout_of(recipes.named()),
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def plan_for(request, layout):
    (plan,) = plans_of(aim_of(request, layout))
    return plan


def brute_force(layout, request, packed):
    query, description = request.query, layout.describe(packed, named=True)
    whole = {f.name: np.array(f.values) for f in description.whole}
    regions = {
        f.name: np.reshape(f.values, (description.region_count, -1)) for f in description.regions
    }

    def distances(probe):
        return np.sqrt(
            sum(
                query.weights[f.name.partition(".")[0]]
                * (((regions[f.name] - f.values) / layout.regions.specs[f.name].scale) ** 2).sum(
                    axis=1
                )
                for f in probe.features
            )
        )

    pairs = list(zip(query.regions, request.probes, strict=True))
    wanted = [np.exp(-distances(probe) / 2) for region, probe in pairs if not region.unwanted]
    importance = np.array([region.importance for region in query.regions if not region.unwanted])
    if not wanted:
        name = query.method or layout.auto_feature
        (feature,) = [f for f in request.whole if f.name == name]
        score = np.exp(
            -np.linalg.norm((whole[name] - feature.values) / layout.whole.specs[name].scale) / 2
        )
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
    bans = plan_for(request, layout).terms[-1].bans
    for ban, probe in enumerate(probe for region, probe in pairs if region.unwanted):
        others = [distances(other) for region, other in pairs if not region.unwanted]
        limits = [own + leeway for own, leeway in zip(others, bans.leeway[ban], strict=True)]
        depths = np.min(
            [np.full(description.region_count, bans.reach[ban]), *limits], axis=0
        ) - distances(probe)
        score *= np.exp(-bans.gain[ban] * max(0, depths.max()) / 2)
    return score


def random_image(layout, random, regions):
    whole = np.zeros(1, layout.whole_record)
    for name, spec in layout.whole.specs.items():
        whole[name] = random.integers(
            *((30_000, 35_000) if spec.code_bytes == 2 else (110, 140)), spec.width
        )
    return (
        whole.tobytes()
        + random.integers(110, 140, (regions, layout.regions.width), np.uint8).tobytes()
    )


def request_for(layout, random, query):
    examples = [layout.describe(random_image(layout, random, 1), named=True) for _ in range(5)]
    probes = [Probe(features=example.regions) for example in examples[: len(query.regions)]]
    return RankRequest(query=query, whole=examples[-1].whole, probes=probes)


@each_layout
@pytest.mark.parametrize("seed", range(20))
def test_the_scan_ranks_as_brute_force_does(layout, seed):
    random = np.random.default_rng(seed)
    packed = [random_image(layout, random, random.integers(1, 6)) for _ in range(120)]
    ids = [random.bytes(16).hex() for _ in packed]
    wanted, unwanted = seed % 4, (seed % 5 < 2) + (seed % 10 == 0)
    weights = random.permutation([0, 0.3, 1, 4, 2][: len(layout.facets)])
    query = Query(
        method=f"btc:kekre-luv:{1 + seed // 4 % 4}" if seed % 8 else "",
        combine="any" if seed % 3 == 0 else "all",
        weights={facet.name: weight for facet, weight in zip(layout.facets, weights, strict=True)},
        regions=[
            QueryRegion(importance=random.uniform(0.2, 3), unwanted=out)
            for out in random.permutation([False] * wanted + [True] * unwanted).tolist()
        ],
    )
    request = request_for(layout, random, query)
    expected = np.array([brute_force(layout, request, codes) for codes in packed])
    for count in (1, 15, 300):
        ranked = tables.rank_parts(
            plan_for(request, layout), ids, list(map(layout.split, packed)), count
        )
        scores = [score_of(entry.cost) for entry in ranked]
        np.testing.assert_allclose(scores, np.sort(expected)[::-1][:count], rtol=1e-4)
        np.testing.assert_allclose(scores, expected[[entry.slot for entry in ranked]], rtol=1e-4)


@each_layout
def test_parts_join_to_the_codes_that_they_were_split_from(layout):
    for regions in (1, 7, 64):
        packed = random_image(layout, np.random.default_rng(regions), regions)
        assert layout.join(layout.split(packed)) == packed


@pytest.mark.parametrize("seed", range(8))
def test_pruning_and_threads_change_nothing_in_a_large_table(seed, monkeypatch):
    monkeypatch.setattr(tables, "_PARALLEL_CODES", 1 if seed % 2 else 10**9)
    random, layout = np.random.default_rng(seed), list(LAYOUTS.values())[seed % 3]
    parts = [
        layout.split(random_image(layout, random, random.integers(1, 12))) for _ in range(9000)
    ]
    ids = [random.bytes(16).hex() for _ in parts]
    regions = [QueryRegion(unwanted=n == 2) for n in range(seed // 2)]
    query = Query(regions=regions, combine="any" if seed == 5 else "all")
    aim = aim_of(request_for(layout, random, query), layout)
    if seed > 1:
        aim.picture, aim.context = layout.whole_in(parts[0], layout.auto_feature), seed % 3
    (plan,) = plans_of(aim)
    everything = tables.rank_parts(plan, ids, parts, len(ids))
    assert tables.rank_parts(plan, ids, parts, 20) == everything[:20]


def test_ties_go_by_id_across_blocks_with_the_most_regions():
    random, layout = np.random.default_rng(0), LAYOUTS["paper"]
    image = random_image(layout, random, 63)
    ids = [random.bytes(16).hex() for _ in range(100)]
    request = RankRequest(query=Query(regions=[QueryRegion()]), probes=[Probe(codes=image[-13:])])
    ranked = tables.rank_parts(plan_for(request, layout), ids, [layout.split(image)] * 100, 30)
    assert [ids[entry.slot] for entry in ranked] == sorted(ids)[:30]
    assert {(entry.cost, *entry.regions) for entry in ranked} == {(0, 62)}
