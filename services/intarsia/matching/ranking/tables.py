"""Codes in memory, laid out for the scan, and the exact ranking that both stores use."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from intarsia.compute import cores
from intarsia.domain.codes import REGIONS, Layout, Parts, Run
from intarsia.domain.features import Array
from intarsia.domain.limits import MAX_REGIONS
from intarsia.matching.ranking.bans import Bans
from intarsia.matching.ranking.blocks import BLOCK, copy_columns, place_rows
from intarsia.matching.ranking.costs import ban_depth
from intarsia.matching.ranking.plan import Plan, Term
from intarsia.matching.ranking.scan import Probes, all_costs, best_images

RANKED_DIGITS = 16
# Below this many codes, handing part of a scan to another thread costs more than it saves.
_PARALLEL_CODES = 4_000_000


class Ranked(NamedTuple):
    """An image's slot and cost, and for each probe of the last term its region from 0."""

    slot: int
    cost: float
    regions: list[int]


class Rows(NamedTuple):
    """A table as it was at one moment: its blocks, each row's slot, and the number of rows."""

    blocks: Array
    owners: Array
    end: int


class Table:
    """The rows of one whole-image feature, or of all regions. It only grows.

    One thread may append while others scan: a scan reads `rows` once, and sees what it held then.
    """

    def __init__(self, layout: Layout, name: str, expected_rows: int = 0) -> None:
        self._pieces, self._is_regions = layout.pieces[name], name == REGIONS
        self._dtype = np.dtype(np.uint8) if self._is_regions else layout.whole_record[name].base
        self._width = sum(piece.row_bytes for piece in self._pieces) // self._dtype.itemsize
        self.rows = Rows(*self._empty(expected_rows // BLOCK + 1), 0)

    def append(self, slots: Array, runs: Sequence[Run]) -> None:
        """Add images, given a run for each of the layout's pieces of this table."""
        blocks, owners, end = self.rows
        _, start, row_bytes = self._pieces[0]
        counts = ((runs[0].lengths - start) // row_bytes).clip(
            0, MAX_REGIONS if self._is_regions else 1
        )
        used = -(-end // BLOCK)
        needed = used + int(counts.sum()) // (BLOCK - MAX_REGIONS) + 1
        if needed > len(blocks):
            blocks, owners = self._empty(needed * 3 // 2)
            blocks[:used], owners[:used] = self.rows.blocks[:used], self.rows.owners[:used]
        owners[used:needed] = -1
        firsts, end = place_rows(owners, end, slots, counts)
        column = 0
        for (_, start, row_bytes), (data, lengths) in zip(self._pieces, runs, strict=True):
            width, offsets = row_bytes // self._dtype.itemsize, lengths.cumsum() - lengths + start
            # Damaged parts may disagree on the count, and the kernel checks no bounds.
            held = np.minimum(counts, (lengths - start) // row_bytes)
            source = np.frombuffer(data, np.uint8)
            copy_columns(blocks.view(np.uint8), (column, width), firsts, held, source, offsets)
            column += width
        self.rows = Rows(blocks, owners, end)

    def _empty(self, blocks: int) -> tuple[Array, Array]:
        # Zeroed pages take no memory until they are written.
        return (
            np.zeros((blocks, self._width, BLOCK), self._dtype),
            np.zeros((blocks, BLOCK), np.int32),
        )


def id_ranks_in(digits: str) -> Array:
    """Numbers that sort as ids do, from the first RANKED_DIGITS of each, end to end."""
    return np.asarray(np.frombuffer(bytes.fromhex(digits), ">u8") >> 1, np.int64)


def rank(
    plan: Plan, rows: Mapping[str, Rows], priors: Array, id_ranks: Array, count: int
) -> list[Ranked]:
    """The best `count` images, best first. `priors[slot]` is 0, or infinity to leave it out."""
    *earlier, last = plan.terms
    for term in earlier:
        priors = costs_of(term, rows[term.table], priors)
    parts = best_in(last, rows[last.table], priors, bool(earlier), id_ranks, count, plan.max_cost)
    costs, slots, regions = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    found = np.flatnonzero(slots >= 0)
    best = found[np.lexsort((id_ranks[slots[found]], costs[found]))[:count]]
    return list(
        map(Ranked, slots[best].tolist(), costs[best].tolist(), regions[best].tolist(), strict=True)
    )


def rank_parts(plan: Plan, ids: Sequence[str], parts: Sequence[Parts], count: int) -> list[Ranked]:
    """Rank images given by their parts. Slots are indexes into `ids`."""
    rows = {term.table: rows_of(plan.layout, term.table, parts) for term in plan.terms}
    id_ranks = id_ranks_in("".join(image_id[:RANKED_DIGITS] for image_id in ids))
    return rank(plan, rows, np.zeros(len(ids), np.float32), id_ranks, count)


def rows_of(layout: Layout, name: str, parts: Sequence[Parts]) -> Rows:
    """One table of images given by their parts. Slots are indexes into `parts`."""
    columns = ([image.get(piece.key, b"") for image in parts] for piece in layout.pieces[name])
    runs = [Run(b"".join(column), np.fromiter(map(len, column), np.int64)) for column in columns]
    table = Table(layout, name)
    table.append(np.arange(len(parts)), runs)
    return table.rows


def best_in(term: Term, rows: Rows, *rest: object) -> list[tuple[Array, Array, Array]]:
    """What `best_images` gives for each share of a table, given its arguments from `priors` on."""
    return _in_shares(best_images, term, rows, term.bans, *rest)


def costs_of(term: Term, rows: Rows, priors: Array) -> Array:
    """By slot: the prior plus the cost by one term, or infinity for an image without rows."""
    costs: Array = functools.reduce(np.minimum, _in_shares(all_costs, term, rows, priors))
    return costs


def _in_shares[Result](
    scan: Callable[..., Result], term: Term, rows: Rows, *rest: object
) -> list[Result]:
    """Run a kernel on the whole table, a span for each core that is worth using."""
    blocks, owners, end = rows
    probes = Probes(term.probes, term.weights, term.importance, term.match_any, term.slack)

    def share(span: tuple[int, int]) -> Result:
        return scan(blocks.view(np.uint8), owners, span, probes, *rest)

    shares = max(1, min(cores.available(), end * term.probes.size // _PARALLEL_CODES, end // BLOCK))
    starts = [end * number // shares // BLOCK * BLOCK for number in range(shares)]
    return cores.side_by_side("scan", share, zip(starts, [*starts[1:], end], strict=True))


def warm_up(layout: Layout) -> None:
    """Compile or load the scan."""
    ones = np.ones((1, layout.regions.width), np.float32)
    term = Term(REGIONS, ones, ones, np.ones(1))
    rank_parts(Plan(layout, [term, term]), [], [], 1)
    ban_depth(np.empty((0, 0)), Bans(*(np.zeros((1,) * part.ndim) for part in term.bans)), 0)
