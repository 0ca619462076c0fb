"""Answers Rank: learns what a query is after, and gives one page of the ranking."""

import itertools
import zlib
from collections.abc import Collection
from typing import NamedTuple

from intarsia.domain import queries
from intarsia.domain.codes import Layout
from intarsia.domain.limits import MAX_DEPTH
from intarsia.errors import require
from intarsia.matching.collection import page_tokens
from intarsia.matching.collection.folding import Folding
from intarsia.matching.collection.sources import Sources
from intarsia.matching.learning import marks, things, widening
from intarsia.matching.learning.evidence import Evidence, Memory
from intarsia.matching.ranking.aim import aim_of
from intarsia.matching.ranking.explain import Found, explained
from intarsia.matching.ranking.plan import Plan, plans_of
from intarsia.matching.stores import facts
from intarsia.matching.stores.base import Store
from intarsia.matching.stores.facts import Conditions
from intarsia.v1.matching_pb2 import Cursor, RankRequest
from intarsia.v1.query_pb2 import Query, SearchResponse

# How far around its old place a page is looked for, in turn, since images come and go.
_MARGINS = (1, 200, MAX_DEPTH)


class _Placed(NamedTuple):
    """An image, the number of those ranked up to it, and the plan that gave its cost."""

    depth: int
    found: Found
    plan: Plan
    copies: int = 0


class Ranker:
    def __init__(self, store: Store, sources: Sources, folding: Folding) -> None:
        self._folding = folding
        self._store, self._sources, self._evidence = store, sources, Evidence(store)

    def rank(self, request: RankRequest, layout: Layout, conditions: Conditions) -> SearchResponse:
        query, aim = request.query, aim_of(request, layout)
        cursor, size = page_tokens.cursor_in(query.page_token), queries.limit_of(query)
        checksum = zlib.crc32(Query(regions=query.regions, text=query.text).SerializeToString())
        is_own = not cursor.depth or cursor.checksum == checksum
        require(is_own, "page_token", "belongs to another search")
        memory = Memory(cursor.learnt)
        response = SearchResponse(unmatched=things.locate(aim, self._evidence, memory))
        counting = {name for s in aim.wanted for name, weight in s.facet_weights.items() if weight}
        idle = {name for sought in aim.wanted for name in sought.facet_weights} - counting
        response.idle_facets.extend(sorted(idle))
        widening.widen(aim, self._evidence, memory)
        if query.marks:
            marks.follow(aim, self._evidence)
        wrong = {mark.image_id for mark in query.marks if not mark.good} | {request.left_out} - {""}
        if query.distinct and request.left_out:
            wrong |= self._folding.same_picture(request.left_out)
        count = query.skip + size + 1
        placed = self._after(cursor, plans_of(aim), conditions, count, wrong, query.distinct)
        placed = placed[query.skip : count]
        self._sources.mark_images(entry.found.image for entry in placed)
        for _, run in itertools.groupby(placed[:size], lambda entry: id(entry.plan)):
            entries = list(run)
            response.hits.extend(explained(entries[0].plan, [entry.found for entry in entries]))
        for hit, entry in zip(response.hits, placed, strict=False):
            if entry.copies:
                hit.copies = entry.copies
        if not cursor.depth:
            missing = things.missing_from(response.hits, aim)
            response.unmatched[:] = list(dict.fromkeys([*response.unmatched, *missing]))
        if query.order:
            # By the date alone, so that hits without one stay best first.
            response.hits.sort(key=lambda hit: facts.date_sort_key(hit.image, query.order)[:2])
        if len(placed) > size:
            depth, last, *_ = placed[size - 1]
            end = Cursor(depth=depth, image_id=last.image.id, cost=last.cost, learnt=memory.learnt)
            end.checksum = checksum
            response.next_page_token = page_tokens.token_for(end.SerializeToString())
        return response

    def _after(
        self,
        cursor: Cursor,
        plans: list[Plan],
        conditions: Conditions,
        count: int,
        left_out: Collection[str],
        folds_copies: bool,
    ) -> list[_Placed]:
        """At least `count` of the images that rank after the cursor, if there are so many."""
        last = cursor.cost, cursor.image_id
        for margin in _MARGINS:
            start = max(0, cursor.depth - margin)
            stop = min(MAX_DEPTH, cursor.depth + count + len(left_out) + margin - 1)
            window = self._window(plans, conditions, start, stop)
            later = [entry for entry in window if _order(entry.found) > last]
            kept = [entry for entry in later if entry.found.image.id not in left_out]
            kept = self._folded(kept, conditions, folds_copies)
            has_start = not start or len(later) < len(window)
            if has_start and (
                len(kept) >= count or start + len(window) < stop or stop == MAX_DEPTH
            ):
                break
        return kept

    def _folded(
        self, placed: list[_Placed], conditions: Conditions, folds_copies: bool
    ) -> list[_Placed]:
        images = [entry.found.image for entry in placed]
        folded = self._folding.second_of_shots(images, conditions)
        if folds_copies:
            lesser, counts = self._folding.lesser_copies(images, conditions)
            folded |= lesser
            placed = [e._replace(copies=counts.get(e.found.image.id, 0)) for e in placed]
        return [entry for entry in placed if entry.found.image.id not in folded]

    def _window(
        self, plans: list[Plan], conditions: Conditions, start: int, stop: int
    ) -> list[_Placed]:
        skipped = start if len(plans) == 1 else 0
        every = [(f, p) for p in plans for f in self._store.nearest(p, conditions, skipped, stop)]
        best: dict[str, tuple[Found, Plan]] = {}
        for found, plan in sorted(every, key=lambda pair: _order(pair[0])):
            best.setdefault(found.image.id, (found, plan))
        placed = [_Placed(depth, *pair) for depth, pair in enumerate(best.values(), skipped + 1)]
        return placed[start - skipped : stop - skipped]


def _order(found: Found) -> tuple[float, str]:
    return found.cost, found.image.id
