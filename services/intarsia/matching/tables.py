"""Codes in memory, laid out for the scan, and the exact ranking that both stores use."""

import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from intarsia import cores, recipes
from intarsia.layout import Array, Layout, layout_of
from intarsia.limits import MAX_REGIONS
from intarsia.matching.blocks import BLOCK, append_rows
from intarsia.matching.facts import id_rank
from intarsia.matching.plan import REGIONS, Plan, Term
from intarsia.matching.scan import scan

# Below this many codes, handing part of a scan to another thread costs more than it saves.
_PARALLEL_CODES = 4_000_000


class Ranked(NamedTuple):
    """An image's slot and cost, and for each probe of the last term its region from 0."""

    slot: int
    cost: float
    regions: list[int]


class Batch:
    """Images' packed codes, end to end."""

    def __init__(self, slots: Sequence[int], packed: Sequence[bytes]) -> None:
        self.slots = np.array(slots, np.int64)
        self.data = np.frombuffer(b"".join(packed), np.uint8)
        self.ends = np.fromiter(map(len, packed), np.int64).cumsum()


class Table:
    """The rows of one whole-image feature, or of all regions. It only grows.

    One thread may append while others scan: a scan reads `rows` once, and sees what it held then.
    """

    def __init__(self, layout: Layout, name: str, expected_rows: int = 0) -> None:
        if name == REGIONS:
            self._dtype, self._width = np.dtype(np.uint8), layout.regions.width
            self._span = layout.whole_record.itemsize, 2**31
        else:
            field, span = layout.whole_record[name], layout.span(name)
            self._dtype, self._width = field.base, field.shape[0]
            self._span = span.start, span.stop
        self.rows = (*self._empty(expected_rows // BLOCK + 1), 0)

    def append(self, batch: Batch) -> None:
        blocks, owners, end = self.rows
        row_bytes = self._width * self._dtype.itemsize
        most = min(len(batch.data), len(batch.slots) * (self._span[1] - self._span[0])) // row_bytes
        used = -(-end // BLOCK)
        needed = used + most // (BLOCK - MAX_REGIONS) + 1
        if needed > len(blocks):
            blocks, owners = self._empty(needed * 3 // 2)
            blocks[:used], owners[:used] = self.rows[0][:used], self.rows[1][:used]
        owners[used:needed] = -1
        as_bytes = blocks.view(np.uint8)
        end = append_rows(as_bytes, owners, end, batch.data, batch.ends, self._span, batch.slots)
        self.rows = blocks, owners, end

    def _empty(self, blocks: int) -> tuple[Array, Array]:
        # Zeroed pages take no memory until they are written.
        return (
            np.zeros((blocks, self._width, BLOCK), self._dtype),
            np.zeros((blocks, BLOCK), np.int32),
        )


Rows = tuple[Array, Array, int]


def rank(
    plan: Plan, rows: Mapping[str, Rows], priors: Array, id_ranks: Array, count: int
) -> list[Ranked]:
    """The best `count` images, best first. `priors[slot]` is 0, or infinity to leave it out."""
    *earlier, last = plan.terms
    if earlier:
        priors = priors.copy()
    for term in earlier:
        _scan(term, rows[term.table], priors, id_ranks, 0, np.inf)
    parts = _scan(last, rows[last.table], priors, id_ranks, count, plan.max_cost)
    costs, slots, regions = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    found = np.flatnonzero(slots >= 0)
    best = found[np.lexsort((id_ranks[slots[found]], costs[found]))[:count]]
    return list(map(Ranked, slots[best].tolist(), costs[best].tolist(), regions[best].tolist()))


def rank_packed(
    plan: Plan, ids: Sequence[str], packed: Sequence[bytes], count: int
) -> list[Ranked]:
    """Rank images given by their packed codes. Slots are indexes into `ids`."""
    rows = {term.table: rows_of(plan.layout, term.table, packed) for term in plan.terms}
    id_ranks = np.array([id_rank(image_id) for image_id in ids], np.int64)
    return rank(plan, rows, np.zeros(len(ids), np.float32), id_ranks, count)


def rows_of(layout: Layout, name: str, packed: Sequence[bytes]) -> Rows:
    """One table of images given by their packed codes. Slots are indexes into `packed`."""
    table = Table(layout, name)
    table.append(Batch(range(len(packed)), packed))
    return table.rows


def costs_of(term: Term, rows: Rows, slots: int) -> Array:
    """Every image's cost by one term."""
    costs = np.zeros(slots, np.float32)
    _scan(term, rows, costs, np.zeros(slots, np.int64), 0, np.inf)
    return costs


def _scan(
    term: Term, rows: Rows, priors: Array, id_ranks: Array, keep: int, bound: float
) -> list[tuple[Array, Array, Array]]:
    blocks, owners, end = rows

    def part(span: tuple[int, int]) -> tuple[Array, Array, Array]:
        return scan(
            blocks.view(np.uint8), owners, span, term.probes, term.weights, term.importance,
            term.match_any, term.slack, priors, id_ranks, keep, bound,
        )  # fmt: skip

    shares = max(1, min(cores.available(), end * term.probes.size // _PARALLEL_CODES, end // BLOCK))
    starts = [end * share // shares // BLOCK * BLOCK for share in range(shares)]
    first, *rest = zip(starts, [*starts[1:], end], strict=True)
    futures = [_helpers().submit(part, span) for span in rest]
    return [part(first), *(future.result() for future in futures)]


@functools.cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores.available(), "scan")


def warm_up() -> None:
    """Compile or load the scan."""
    layout = layout_of(recipes.named())
    codes = bytes(layout.whole_record.itemsize + layout.regions.width)
    ones = np.ones((1, layout.regions.width), np.float32)
    costs_of(Term(REGIONS, ones, ones, np.ones(1)), rows_of(layout, REGIONS, [codes]), 1)
