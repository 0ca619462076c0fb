"""Says why each hit scored as it did."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from intarsia.domain.codes import REGIONS, Parts
from intarsia.domain.features import Array, facet_of
from intarsia.matching.ranking.plan import Plan, score_of
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.query_pb2 import Hit


class Found(NamedTuple):
    """A ranked image. In a search by regions: their parts, and each probe's region from 0."""

    image: Image
    parts: Parts
    cost: float
    regions: list[int]


def explained(plan: Plan, found: Sequence[Found]) -> list[Hit]:
    """Hits with their scores, and per query region the matched region and its facet distances."""
    hits = [Hit(image=entry.image, score=score_of(entry.cost)) for entry in found]
    term, columns = plan.terms[-1], plan.layout.regions
    if term.table != REGIONS or not found:
        return hits
    matched = np.array([plan.layout.rows_in(entry.parts)[entry.regions] for entry in found])
    squared = (matched - term.probes.astype(np.float64)) ** 2
    distances = np.sqrt((squared * term.weights).sum(axis=2))
    wanted = len(term.importance)
    best = distances[:, :wanted].argmin(axis=1) if term.match_any and wanted else None
    scaled = squared * columns.unit**2
    for row, (index, given) in sorted(enumerate(plan.probe_origins), key=lambda pair: pair[1][0]):
        sums: dict[str, Array] = {}
        for name, part in columns.slices.items():
            if name in given:
                facet = facet_of(name)
                sums[facet] = sums.get(facet, 0) + scaled[:, row, part].sum(axis=1)
        by_facet = np.sqrt(list(sums.values())).T.tolist()
        for position, hit in enumerate(hits):
            if best is None or row >= wanted or row == best[position]:
                hit.matches.add(
                    query_region=index,
                    region=found[position].regions[row] + 1,
                    similarity=score_of(distances[position, row]),
                    distances=dict(zip(sums, by_facet[position], strict=True)),
                    unwanted=row >= wanted,
                )
    return hits
