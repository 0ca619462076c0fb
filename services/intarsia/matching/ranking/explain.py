"""Says why each hit scored as it did."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from intarsia.domain.codes import REGIONS, Parts
from intarsia.domain.features import Array, facet_of
from intarsia.matching.ranking.aim import Sought
from intarsia.matching.ranking.plan import Plan, score_of
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.query_pb2 import Hit, Match


class Found(NamedTuple):
    """A ranked image. In a search by regions: their parts, and each probe's region from 0."""

    image: Image
    parts: Parts
    cost: float
    regions: list[int]


def explained(plan: Plan, found: Sequence[Found]) -> list[Hit]:
    """Hits with their scores, and per query region the matched region and its facet distances."""
    hits = [Hit(image=entry.image, score=score_of(entry.cost)) for entry in found]
    term = plan.terms[-1]
    if term.table != REGIONS or not found:
        return hits
    rows = [plan.layout.rows_in(entry.parts) for entry in found]
    matches = [
        _matches(plan, sought, rows, [entry.regions[probe] for entry in found])
        for probe, sought in enumerate(plan.wanted)
    ]
    for position, hit in enumerate(hits):
        own = [of_probe[position] for of_probe in matches]
        is_best_alone = term.match_any and own
        hit.matches.extend([max(own, key=lambda m: m.similarity)] if is_best_alone else own)
        if plan.unwanted:
            hit.matches.extend(_ruled_out(plan, rows[position].astype(np.float64, order="C")))
            hit.matches.sort(key=lambda match: match.query_region)
    return hits


def _ruled_out(plan: Plan, rows: Array) -> Iterator[Match]:
    from intarsia.matching.ranking.costs import ban_depth

    bans = plan.terms[-1].bans
    for ban, sought in enumerate(plan.unwanted):
        depth, region = ban_depth(rows, bans, ban)
        if depth >= bans.sure[ban]:
            (match,) = _matches(plan, sought, [rows], [region])
            match.unwanted, match.similarity = True, 1 - score_of(bans.gain[ban] * depth)
            yield match


def _matches(plan: Plan, sought: Sought, rows: list[Array], regions: list[int]) -> list[Match]:
    """Of one query region with one region of each image."""
    columns = plan.layout.regions
    matched = np.array([own[region] for own, region in zip(rows, regions, strict=True)])
    squared = ((matched - sought.codes) * columns.unit) ** 2
    sums: dict[str, Array] = {}
    for name, part in columns.slices.items():
        if name in sought.given:
            sums[facet_of(name)] = sums.get(facet_of(name), 0) + squared[:, part].sum(axis=1)
    by_facet, distances = np.sqrt(list(sums.values())).T.tolist(), sought.distances(matched)
    return [
        Match(
            query_region=sought.index,
            region=region + 1,
            similarity=score_of(distance),
            distances=dict(zip(sums, own, strict=True)),
        )
        for region, distance, own in zip(regions, distances.tolist(), by_facet, strict=True)
    ]
