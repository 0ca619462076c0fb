"""kNN finds candidates, and the embedded store's own scan ranks them.

Each wanted probe gives a list of its nearest images. One that a list lacks is at least as far as
that list's last, so every image has a floor under its cost. Images are ranked exactly in order of
floor, and lists are lengthened, until no floor left is below the cost of the last hit.
"""

import math
from collections.abc import Sequence

import numpy as np

from intarsia.domain.features import Array
from intarsia.domain.limits import MAX_DEPTH
from intarsia.matching.ranking import tables
from intarsia.matching.ranking.plan import Plan
from intarsia.matching.ranking.tables import Ranked
from intarsia.matching.stores.elastic import documents
from intarsia.matching.stores.elastic.cluster import Cluster, Json

_SLACK = 30
_JOINT_DEPTH = 2500
_FIRST_FETCH = 200
# How far the cluster's float32 arithmetic may overstate a squared distance.
_ROUNDING = 1e-4


class Ranking:
    """One search."""

    def __init__(self, cluster: Cluster, index: str, plan: Plan, filters: list[Json]) -> None:
        self._cluster, self._index, self._plan, self._filters = cluster, index, plan, filters
        self._fields = {key: documents.part_field(key) for key in plan.keys}
        self._probes = [(term, row) for term in plan.terms for row in range(len(term.importance))]
        # With one list, or `any`, the best images head the lists; otherwise they may lie deep.
        self._is_joint = len(self._probes) > 1 and (
            len(plan.terms) > 1 or not plan.terms[0].match_any
        )
        self.parts: dict[str, dict[str, bytes]] = {}

    def best(self, count: int) -> list[tuple[str, Ranked]]:
        """The best images by id. Exact, unless lists of 10,000 are too short to be sure."""
        depth = max(count + _SLACK, _JOINT_DEPTH if self._is_joint else 0)
        while True:
            depth = min(depth, MAX_DEPTH)
            ids, floors, unlisted_floor = self._candidates(depth)
            taken, step = 0, max(_FIRST_FETCH, count)
            while True:
                self._fetch(ids[taken : taken + step])
                taken, step = taken + step, min(3 * step, MAX_DEPTH)
                known = list(self.parts)
                ranked = tables.rank_parts(self._plan, known, list(self.parts.values()), count)
                worst = ranked[-1].cost if len(ranked) == count else self._plan.max_cost
                if taken >= len(ids) or floors[taken] > worst:
                    break
            if unlisted_floor > worst or unlisted_floor == math.inf or depth == MAX_DEPTH:
                return [(known[entry.slot], entry) for entry in ranked]
            depth *= 4

    def _candidates(self, depth: int) -> tuple[list[str], Array, float]:
        """Listed images and their floors, lowest first, and the floor of all others."""
        lists = [self._nearest(position, depth) for position in range(len(self._probes))]
        ids = list({image_id for found in lists for image_id in found})
        lasts = [max(found.values(), default=0) for found in lists]
        distances = np.array(
            [
                [*(found.get(i, last) for i in ids), last]
                for found, last in zip(lists, lasts, strict=True)
            ]
        )
        floors, first = np.zeros(len(ids) + 1), 0
        for term in self._plan.terms:
            own = distances[first : first + len(term.importance)]
            first += len(own)
            if len(own):
                share = term.importance.sum()
                floors += share * own.min(axis=0) if term.match_any else term.importance @ own
        order = np.argsort(floors[:-1])
        is_everything = any(len(found) < depth for found in lists)
        return [ids[i] for i in order], floors[order], math.inf if is_everything else floors[-1]

    def _nearest(self, position: int, depth: int) -> dict[str, float]:
        """Least distances by id, for the nearest images of one probe."""
        term, row = self._probes[position]
        knn, gain = documents.knn_clause(self._plan.layout, term, row)
        knn |= {"k": depth, "num_candidates": depth, "filter": self._filters}
        with_codes = not self._is_joint and depth <= 2 * _FIRST_FETCH
        hits = self._hits({"knn": knn, "size": depth}, with_codes)
        squared = gain * (1 / np.array([hit["_score"] for hit in hits], float) - 1)
        least = np.sqrt(np.maximum(squared * (1 - _ROUNDING) - _ROUNDING - term.slack, 0))
        return dict(zip((hit["fields"]["id"][0] for hit in hits), least.tolist(), strict=True))

    def _fetch(self, ids: Sequence[str]) -> None:
        if wanted := [image_id for image_id in ids if image_id not in self.parts]:
            query = {"bool": {"filter": {"terms": {"id": wanted}}}}
            self._hits({"query": query, "size": len(wanted)}, with_codes=True)

    def _hits(self, body: Json, with_codes: bool) -> list[Json]:
        # Doc values only: reading `_source` would unpack each hit's thumbnail.
        body |= {
            "stored_fields": "_none_",
            "docvalue_fields": ["id", *(self._fields.values() if with_codes else ())],
        }
        hits = self._cluster.search(self._index, body)
        for values in (hit["fields"] for hit in hits if with_codes):
            self.parts[values["id"][0]] = documents.parts_in(values, self._fields)
        return hits
