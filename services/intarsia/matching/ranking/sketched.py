"""Ranks tables of which most rows are sketches, and reads exact codes for the few that matter."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from intarsia.compute import cores
from intarsia.domain.codes import REGIONS, Layout
from intarsia.domain.features import Array
from intarsia.matching.ranking import tables
from intarsia.matching.ranking.bans import no_bans
from intarsia.matching.ranking.estimates import Outcome, Targets, lowest_floors
from intarsia.matching.ranking.heap import Heap, empty_heap
from intarsia.matching.ranking.plan import Plan, Term
from intarsia.matching.ranking.refining import Shortlist, refined
from intarsia.matching.ranking.sketches import STRIDE, Shape, Sketch, shape_of, sketch_of
from intarsia.matching.ranking.tables import Ranked, Rows

_FIRST_DEPTH, _LISTED_ONE_IN, _DEEPER = 400, 600, 16
_BATCHES_A_SHARE = 12
# The weight of a plain facet, against the sketched one's, from which it is read for every row.
_TELLING = 0.2
_TIE = 1e-6


class Held(NamedTuple):
    """One table. An image is in its rows, or in one of its sketches."""

    rows: Rows
    sketches: tuple[Sketch, ...]


class SketchedSearch:
    """Implements `RoughSearch`. `read` gives a table's exact rows for some slots."""

    def __init__(
        self,
        plan: Plan,
        held: Mapping[str, Held],
        priors: Array,
        id_ranks: Array,
        read: Callable[[str, list[int]], Rows],
        count: int,
    ) -> None:
        self._plan, self._held, self._read = plan, held, read
        # `best` adds the floors of all terms but the last to the priors.
        self._priors, self._id_ranks, self._count = priors, id_ranks, count

    def best(self) -> list[Ranked]:
        """As `tables.rank`."""
        count, plan = self._count, self._plan
        if not any(table.sketches for table in self._held.values()):
            rows = {name: table.rows for name, table in self._held.items()}
            return tables.rank(plan, rows, self._priors, self._id_ranks, count)
        for term in plan.terms[:-1]:
            floors = tables.costs_of(term, self._held[term.table].rows, self._priors)
            self._scan(term, 1, math.inf, floors)
            self._priors = floors
        return refined(self, count, plan.max_cost)

    def shortlist(self, attempt: int, bound: float) -> Shortlist:
        *earlier, term = self._plan.terms
        depth = 2 * self._count + max(_FIRST_DEPTH, len(self._priors) // _LISTED_ONE_IN)
        depth = min(depth * _DEEPER**attempt, len(self._priors))
        lists = [heap[1::2] for heap in self._scan(term, depth, bound, np.empty(0, np.float32))]
        # With one term, what the rows give are no mere floors.
        rest = (
            self._priors,
            bool(earlier),
            self._id_ranks,
            depth if earlier else self._count,
            bound,
        )
        lists += [own[:2] for own in tables.best_in(term, self._held[term.table].rows, *rest)]
        listed = [self._in_order(floors[slots >= 0], slots[slots >= 0]) for floors, slots in lists]
        unlisted = min((own[-1] for own, _ in listed if len(own) == depth), default=math.inf)
        floors, slots = (np.concatenate(arrays) for arrays in zip(*listed, strict=True))
        order = floors.argsort(kind="stable")
        return Shortlist(slots[order].tolist(), floors[order], unlisted)

    def best_of(self, slots: list[int]) -> list[Ranked]:
        rows = {name: self._read(name, slots) for name in self._held}
        priors = np.zeros(len(slots), np.float32)
        ranked = tables.rank(self._plan, rows, priors, self._id_ranks[slots], self._count)
        return [entry._replace(slot=slots[entry.slot]) for entry in ranked]

    def tie_break(self, slot: int) -> int:
        return int(self._id_ranks[slot])

    def _in_order(self, floors: Array, slots: Array) -> tuple[Array, Array]:
        """One list, best first. Of many that tie with the last hit, only its first are read."""
        order = np.lexsort((self._id_ranks[slots], floors))
        nudges = np.where(np.arange(len(order)) < self._count, -_TIE, _TIE)
        return floors[order] * (1 + nudges) + nudges, slots[order]

    def _scan(self, term: Term, depth: int, bound: float, floors: Array) -> list[Heap]:
        if not (sketches := self._held[term.table].sketches):
            return []
        targets = _targets(self._plan.layout, term)
        batches = sum(len(sketch.grids) for sketch in sketches)
        shares = max(1, min(cores.available(), batches // _BATCHES_A_SHARE))

        def share(number: int) -> Heap:
            heap, own_bound = empty_heap(depth, len(term.importance)), bound
            outcome = Outcome(self._priors, self._id_ranks, heap, floors)
            for sketch in sketches:
                own_bound = lowest_floors(
                    sketch, (number, shares), targets, term.bans, outcome, own_bound
                )
            return heap

        return cores.side_by_side("scan", share, range(shares))


def _targets(layout: Layout, term: Term) -> Targets:
    shape, bans = shape_of(layout, term.table), term.bans
    assert shape
    codes, weights = (
        np.concatenate([part.reshape(-1, shape.width) for part in parts], dtype=np.float32)
        for parts in ((term.probes, bans.codes, bans.contrasts), (term.weights, bans.weights))
    )
    columns = shape.plain_columns
    padding = (0, 0), (0, -len(columns) % STRIDE)
    by_facet = term.weights / layout.regions.unit**2 if term.table == REGIONS else term.weights
    return Targets(
        codes[:, shape.first : shape.first + shape.sketched].copy(),
        weights[:, shape.first].copy(),
        np.pad(codes.take(columns, axis=1), padding),
        np.pad(weights.take(columns, axis=1), padding),
        by_facet[:, columns].max(axis=1, initial=0) > _TELLING * by_facet[:, shape.first],
        term.importance,
        term.match_any,
        term.slack,
    )


def warm_up() -> None:
    """Compile or load the scan of sketches."""
    shape = Shape(STRIDE, 0, STRIDE)
    sketch = sketch_of(shape, np.zeros(1), np.zeros((1, STRIDE), np.uint8))
    rows, numbers = np.empty((0, STRIDE), np.float32), np.empty(0, np.float32)
    targets = Targets(rows, numbers, rows, rows, numbers > 0, np.empty(0), False, 0.0)
    outcome = Outcome(numbers, np.empty(0, np.int64), empty_heap(1, 0), numbers)
    lowest_floors(sketch, (1, 1), targets, no_bans(), outcome, math.inf)
