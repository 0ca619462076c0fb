"""kNN finds candidates, and the embedded store's own scan ranks them.

Each wanted probe gives a list of its nearest images. One that a list lacks is at least as far as
that list's last, so every image has a floor under its cost.
"""

import math

import numpy as np

from intarsia.domain.limits import MAX_DEPTH
from intarsia.matching.ranking import tables
from intarsia.matching.ranking.explain import Found
from intarsia.matching.ranking.plan import Plan
from intarsia.matching.ranking.refining import Shortlist, refined
from intarsia.matching.ranking.tables import RANKED_DIGITS, Ranked
from intarsia.matching.stores.elastic.cluster import Cluster, Json
from intarsia.matching.stores.elastic.schema import Schema
from intarsia.matching.stores.elastic.vectors import Knn

_SPARE, _DEEPER = 12, 4
# Where the best images may lie deep in a list, it starts this long. A flat one costs the same at
# any length.
_DEEP, _FLAT_JOINT_DEPTH = 100, 2500
# Lists up to this long bring their images and codes along.
_SHORT = 120
# Graphs' lists are long enough once only this share of the hits is not in the first part of one.
_LATE_SHARE, _FIRST_PART = 0.05, 1 / 3
# How far the cluster's float32 arithmetic may overstate a squared distance.
_ROUNDING = 1e-4


class Ranking:
    """One search. It implements `RoughSearch`; a slot is an index into the ids that it has met."""

    def __init__(
        self, cluster: Cluster, index: str, schema: Schema, plan: Plan, filters: list[Json]
    ) -> None:
        self._cluster, self._index, self._schema = cluster, index, schema
        self._plan, self._filters = plan, filters
        self._searches: list[tuple[Knn, float]] = []
        for term in plan.terms:
            # A picture that one region's list misses may be in another's, so they share the effort.
            sharing = 1 if term.match_any else len(term.importance)
            for knn in (schema.knn(plan.layout, term, row) for row in range(len(term.importance))):
                self._searches.append((knn._replace(in_view=knn.in_view // sharing), term.slack))
        self._has_graph = any(knn.in_view for knn, _ in self._searches)
        self._slots: dict[str, int] = {}
        self._ids: list[str] = []
        self._fields: dict[int, Json] = {}
        self._ranked: list[Ranked] = []
        # The lists as they came, and the length that was asked for.
        self._lists: list[list[tuple[int, float]]] = []
        self._asked = 0
        # How far the last attempt read them, and each slot's best place in one.
        self._depth, self._places = 0, dict[int, int]()

    def best(self, start: int, stop: int) -> list[Found] | None:
        """Those places of the ranking; None if a hit was deleted meanwhile."""
        self._count, schema = stop, self._schema
        best = refined(self, stop, self._plan.max_cost)[start:]
        self._fetch([r.slot for r in best if "image" not in self._fields[r.slot]], ["image"])
        found = [(self._fields[entry.slot], entry) for entry in best]
        if any("image" not in fields for fields, _ in found):
            return None
        return [
            Found(schema.image_in(own), schema.parts_in(own, self._plan.keys), r.cost, r.regions)
            for own, r in found
        ]

    def shortlist(self, attempt: int, bound: float) -> Shortlist:
        if attempt and self._has_settled(bound):
            return Shortlist([], np.empty(0), math.inf)
        self._depth = depth = min(self._first_depth() * _DEEPER**attempt, MAX_DEPTH)
        if depth > self._asked:
            # Searching a graph again would cost more than a longer list does.
            is_ahead = self._has_graph and not attempt and depth == _DEEP
            self._ask(depth * _DEEPER if is_ahead else depth)
        lists, self._places = [dict(found[:depth]) for found in self._lists], {}
        for place, slot in sorted(pair for found in lists for pair in enumerate(found)):
            self._places.setdefault(slot, place)
        slots = list(self._places)
        lasts = [max(found.values(), default=0) for found in lists]
        distances = np.array(
            [
                [*(found.get(slot, last) for slot in slots), last]
                for found, last in zip(lists, lasts, strict=True)
            ]
        )
        floors, first = np.zeros(len(slots) + 1), 0
        for term in self._plan.terms:
            own = distances[first : first + len(term.importance)]
            first += len(own)
            if len(own):
                share = term.importance.sum()
                floors += share * own.min(axis=0) if term.match_any else term.importance @ own
        order = np.argsort(floors[:-1])
        is_last = depth == MAX_DEPTH or any(len(found) < depth for found in lists)
        unlisted = math.inf if is_last else floors[-1]
        return Shortlist([slots[at] for at in order], floors[order], unlisted)

    def best_of(self, slots: list[int]) -> list[Ranked]:
        keys = self._plan.keys
        self._fetch([s for s in slots if s not in self._fields], self._schema.part_fields(keys))
        slots = [slot for slot in slots if slot in self._fields]
        parts = [self._schema.parts_in(self._fields[slot], keys) for slot in slots]
        ranked = tables.rank_parts(self._plan, [self._ids[s] for s in slots], parts, self._count)
        best = [entry._replace(slot=slots[entry.slot]) for entry in ranked]
        self._ranked += best
        for slot in set(slots) - {entry.slot for entry in best}:
            del self._fields[slot]
        return best

    def tie_break(self, slot: int) -> int:
        return int(self._ids[slot][:RANKED_DIGITS], 16)

    def _first_depth(self) -> int:
        terms, searches = self._plan.terms, [knn for knn, _ in self._searches]
        is_joint = len(searches) > 1 and (len(terms) > 1 or not terms[0].match_any)
        if is_joint and not all(knn.in_view for knn in searches):
            return max(self._count + _SPARE, _FLAT_JOINT_DEPTH)
        # Otherwise the best images head the lists.
        is_deep = is_joint or len(terms[-1].bans.codes) or not all(s.is_faithful for s in searches)
        return max(self._count + _SPARE, _DEEP if is_deep else 0)

    def _has_settled(self, bound: float) -> bool:
        """Floors are seldom conclusive for several graphs, so the places of the hits decide.

        Not where something is ruled out, as the lists' heads may then all be poor.
        """
        if not self._has_graph or len(self._plan.terms[-1].bans.codes):
            return False
        places = [self._places.get(r.slot, 0) for r in self._ranked if r.cost <= bound]
        late = sum(place >= _FIRST_PART * self._depth for place in places)
        return late <= _LATE_SHARE * len(places)

    def _ask(self, depth: int) -> None:
        """For each probe, list its nearest images with their least distances."""
        fields = ["id"]
        if is_short := depth * len(self._searches) <= _SHORT:
            fields += ["image", *self._schema.part_fields(self._plan.keys)]
        bodies = []
        for knn, _ in self._searches:
            clause: Json = {"field": knn.field, "query_vector": knn.vector, "k": depth}
            clause |= {"num_candidates": max(depth, knn.in_view), "filter": self._filters}
            bodies.append({"knn": clause, "size": depth, **_only(fields)})
        self._lists, self._asked = [], depth
        answers = self._cluster.search_all(self._index, bodies)
        for (knn, slack), hits in zip(self._searches, answers, strict=True):
            slots = [self._slot_of(hit) for hit in hits]
            for slot, hit in zip(slots, hits, strict=True) if is_short else ():
                self._fields.setdefault(slot, hit["fields"])
            squared = knn.gain * (1 / np.array([hit["_score"] for hit in hits], float) - 1)
            apart = np.sqrt(np.maximum(squared * (1 - _ROUNDING) - _ROUNDING, 0)) - knn.margin
            least = np.sqrt(np.maximum(apart.clip(0) ** 2 - slack, 0))
            self._lists.append(list(zip(slots, least.tolist(), strict=True)))

    def _slot_of(self, hit: Json) -> int:
        (image_id,) = hit["fields"]["id"]
        if image_id not in self._slots:
            self._slots[image_id] = len(self._ids)
            self._ids.append(image_id)
        return self._slots[image_id]

    def _fetch(self, slots: list[int], fields: list[str]) -> None:
        if slots:
            query = {"bool": {"filter": {"terms": {"id": [self._ids[slot] for slot in slots]}}}}
            body = {"query": query, "size": len(slots), **_only(["id", *fields])}
            for hit in self._cluster.search(self._index, body):
                self._fields.setdefault(self._slot_of(hit), {}).update(hit["fields"])


def _only(fields: list[str]) -> Json:
    """Doc values only: reading `_source` would unpack each hit's thumbnail."""
    return {"stored_fields": "_none_", "docvalue_fields": fields}
