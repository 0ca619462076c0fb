"""The compiled scan: exact weighted distances to every row, and the best images among them.

An image's cost is −2 ln(score). For whole images that is the distance d. For regions it is the
importance-weighted mean of the matched distances (`all`) or the least one (`any`), plus
−2 ln(1 − similarity) for each region that is ruled out.
"""

import numpy as np

from intarsia.kernels import Array, generic, helper
from intarsia.limits import MAX_QUERY_REGIONS, MAX_REGIONS

# Rows lie in blocks, column by column, so that a column of a block is one long run of vector loads.
# A block is no power of two, or its columns would compete for the same cache lines.
_CHUNK = 128
BLOCK = 33 * _CHUNK
f32, u64 = np.float32, np.uint64
# A score of 0 in all but name; it keeps costs finite and ordered.
_MAX_PENALTY = 100.0
# Covers the rounding of float32 sums, so that they never rule out an image that exact ones keep.
_MARGIN = 1.0001


@generic
def append_rows(
    blocks: Array,
    owners: Array,
    end: int,
    data: Array,
    ends: Array,
    span: tuple[int, int],
    slots: Array,
) -> int:
    """Add images after row `end`, never splitting one between blocks, and return the new end.

    `blocks` is viewed as bytes. Image i's packed codes stop at `ends[i]` in `data`, and its rows
    are `span` of those. Unused rows keep the owner −1.
    """
    width, size = blocks.shape[1], blocks.shape[2] // BLOCK
    for image in range(len(slots)):
        start = ends[image - 1] if image else 0
        count = (min(span[1], ends[image] - start) - span[0]) // (width * size)
        if end % BLOCK + count > BLOCK:
            end += BLOCK - end % BLOCK
        block, at = end // BLOCK, end % BLOCK
        for row in range(count):
            owners[block, at + row] = slots[image]
            for byte in range(size):
                source = u64(start + span[0] + row * width * size + byte)
                target = u64((at + row) * size + byte)
                for column in range(width):
                    blocks[u64(block), column, target] = data[source]
                    source += u64(size)
        end += count
    return end


@helper
def _telling_columns(block: Array, rows: int, probe: Array, weights: Array) -> Array:
    """The columns with a weight, in fours, those that add most to a sample's distances first."""
    gains = np.zeros(len(probe), np.float32)
    for column in range(len(probe)):
        for row in range(0, rows, 16):
            gains[column] += weights[column] * (f32(block[column, row]) - probe[column]) ** 2
    # Row 0 holds the columns, and row 1 their weights; padding has none.
    ordered, count = np.zeros((2, len(probe) + 3), np.float32), 0
    for column in range(len(probe)):
        if weights[column] > 0:
            at, count = count, count + 1
            while at and gains[int(ordered[0, at - 1])] < gains[column]:
                ordered[0, at], ordered[1, at] = ordered[0, at - 1], ordered[1, at - 1]
                at -= 1
            ordered[0, at], ordered[1, at] = column, weights[column]
    return ordered


@helper
def _add_up(
    block: Array, rows: int, probe: Array, ordered: Array, limit: float, sums: Array, is_open: Array
) -> None:
    """Σ weight × (code − probe)² for each row, or a part of it where that is past the limit.

    A chunk whose rows are all past it is closed, and its other columns are never read.
    """
    chunks, ceiling = (rows + _CHUNK - 1) // _CHUNK, f32(limit)
    for row in range(chunks * _CHUNK):
        sums[row] = 0
    for chunk in range(chunks):
        is_open[chunk] = True
    for group in range(0, ordered.shape[1] - 3, 4):
        wa, wb = ordered[1, group], ordered[1, group + 1]
        wc, wd = ordered[1, group + 2], ordered[1, group + 3]
        a, b = u64(ordered[0, group]), u64(ordered[0, group + 1])
        c, d = u64(ordered[0, group + 2]), u64(ordered[0, group + 3])
        pa, pb, pc, pd = probe[a], probe[b], probe[c], probe[d]
        for chunk in range(chunks if wa else 0):
            if is_open[chunk]:
                near = np.int32(0)
                for offset in range(_CHUNK):
                    i = u64(chunk * _CHUNK + offset)
                    da, db = f32(block[a, i]) - pa, f32(block[b, i]) - pb
                    dc, dd = f32(block[c, i]) - pc, f32(block[d, i]) - pd
                    total = sums[i] + wa * da * da + wb * db * db + wc * dc * dc + wd * dd * dd
                    sums[i] = total
                    near = np.int32(near + np.int32(total <= ceiling))
                is_open[chunk] = near > 0


@helper
def _add_up_exactly(
    block: Array, first: int, stop: int, probe: Array, weights: Array, sums: Array
) -> None:
    """The same sums in float64 and in one fixed order, so that a score never varies."""
    for row in range(first, stop):
        total = 0.0
        for column in range(len(probe)):
            total += weights[column] * np.float64(f32(block[column, u64(row)]) - probe[column]) ** 2
        sums[row] = total


@helper
def _best_assignment(
    squared: Array, first: int, count: int, importance: Array, nearest: Array, chosen: Array
) -> float:
    """The least weighted sum that gives each wanted probe its own region, as far as they go round.

    Dynamic programming over subsets of probes. Probes left over keep their nearest region.
    """
    probes = len(importance)
    least = np.full(1 << probes, np.inf)
    least[0] = 0
    taker = np.full((count, 1 << probes), -1, np.int8)
    for region in range(count):
        for subset in range((1 << probes) - 1, 0, -1):
            for q in range(probes):
                if subset >> q & 1:
                    cost = importance[q] * np.sqrt(np.float64(squared[q, first + region]))
                    if least[subset ^ 1 << q] + cost < least[subset]:
                        least[subset], taker[region, subset] = least[subset ^ 1 << q] + cost, q
    best, best_subset = np.inf, 0
    for subset in range(1 << probes):
        cost, size = least[subset], 0
        for q in range(probes):
            size += subset >> q & 1
            cost += 0.0 if subset >> q & 1 else importance[q] * nearest[q]
        if size == min(count, probes) and cost < best:
            best, best_subset = cost, subset
    for region in range(count - 1, -1, -1):
        q = taker[region, best_subset]
        if q >= 0:
            chosen[q] = region
            best_subset ^= 1 << q
    return float(best)


@helper
def _next_near(
    squared: Array, is_open: Array, probes: int, row: int, rows: int, limit: float
) -> int:
    """The first row from `row` that is within the limit for one of the first probes, or `rows`."""
    while row < rows:
        chunk = row // _CHUNK
        stop = nearest = min(rows, (chunk + 1) * _CHUNK)
        for q in range(probes):
            if is_open[q, chunk]:
                at = row
                while at < nearest and squared[q, u64(at)] > limit:
                    at += 1
                nearest = at
        if nearest < stop:
            return nearest
        row = stop
    return rows


@helper
def _cost(
    squared: Array,
    first: int,
    stop: int,
    importance: Array,
    match_any: bool,
    slack: float,
    nearest: Array,
    chosen: Array,
    bound: float,
) -> float:
    """The cost of the image in these rows; above `bound`, perhaps only a floor under it."""
    wanted, taken, collides = len(importance), u64(0), False
    penalty, mean, least, share = 0.0, 0.0, np.inf, 0.0
    for q in range(len(squared)):
        at, smallest = u64(first), squared[q, first]
        for other in range(u64(first + 1), u64(stop)):
            value = squared[q, other]
            at, smallest = u64(other) if value < smallest else at, min(value, smallest)
        chosen[q] = region = np.int64(at) - first
        nearest[q] = np.sqrt(max(0.0, smallest - slack))
        if q < wanted:
            mean, share = mean + importance[q] * nearest[q], share + importance[q]
            least, bit = min(least, nearest[q]), u64(1) << u64(region % MAX_REGIONS)
            collides, taken = collides or taken & bit != 0, taken | bit
        else:
            penalty += min(_MAX_PENALTY, -2 * np.log(-np.expm1(-nearest[q] / 2)))
    if match_any and wanted:
        return penalty + share * least
    if collides and penalty + mean <= bound:
        mean = _best_assignment(squared, first, stop - first, importance, nearest, chosen)
    return penalty + mean


@helper
def _is_worse(costs: Array, ranks: Array, one: int, other: int) -> bool:
    same = costs[one] == costs[other]
    return bool(costs[one] > costs[other] or (same and ranks[one] > ranks[other]))


@generic
def scan(
    blocks: Array,
    owners: Array,
    span: tuple[int, int],
    probes: Array,
    weights: Array,
    importance: Array,
    match_any: bool,
    slack: float,
    priors: Array,
    id_ranks: Array,
    keep: int,
    bound: float,
) -> tuple[Array, Array, Array]:
    """Cost the images in rows `span`, which starts at a block; return the best `keep`, unsorted.

    `blocks` is viewed as bytes, so that codes of one and of two share one compilation.
    `probes` and `weights` have a row per query region: first the wanted ones, which `importance`
    weighs, then those ruled out. `slack` is taken off each squared distance.
    `priors[slot]` is added to an image's cost, so infinity leaves it
    out. Ties go to the lower of `id_ranks`, and no cost above `bound` is kept. The result is costs,
    slots, and each probe's region from 0. With `keep` 0, all costs are written to `priors` instead.
    """
    probe_count, wanted = len(probes), len(importance)
    share = 0.0
    for q in range(wanted):
        share += importance[q]
    is_wide, first_block = blocks.shape[2] > BLOCK, span[0] // BLOCK
    ordered = np.empty((probe_count, 2, probes.shape[1] + 3), np.float32)

    # A heap of `keep` entries, worst on top, and one spare entry for the image in hand.
    costs, ranks = np.full(keep + 1, np.inf), np.zeros(keep + 1, np.int64)
    slots, chosen = np.full(keep + 1, -1, np.int64), np.zeros((keep + 1, probe_count), np.int64)
    heap, spare = np.arange(keep), keep
    squared = np.empty((probe_count, BLOCK), np.float32)
    is_open, nearest = (
        np.zeros((probe_count, BLOCK // _CHUNK), np.bool_),
        np.empty(MAX_QUERY_REGIONS),
    )

    for block in range(first_block, (span[1] + BLOCK - 1) // BLOCK):
        rows, narrow = min(BLOCK, span[1] - block * BLOCK), blocks[block]
        wide = narrow.view(np.uint16)
        # No image costs less than its closest row allows, so most rows need not be finished.
        limit = ((bound / share) ** 2 + slack) * _MARGIN if wanted else np.inf
        for q in range(probe_count):
            if block == first_block:
                # With no bound to prune by, these sums are final, so their order must not vary.
                sample = min(rows, 1024) if keep else 0
                found = (
                    _telling_columns(wide, sample, probes[q], weights[q])
                    if is_wide
                    else _telling_columns(narrow, sample, probes[q], weights[q])
                )
                for i in range(found.shape[1]):
                    ordered[q, 0, i], ordered[q, 1, i] = found[0, i], found[1, i]
            rest = probes[q], ordered[q], limit if q < wanted else np.inf, squared[q], is_open[q]
            if is_wide:
                _add_up(wide, rows, *rest)
            else:
                _add_up(narrow, rows, *rest)
        row = 0
        while True:
            limit = ((bound / share) ** 2 + slack) * _MARGIN if wanted else np.inf
            row = _next_near(squared, is_open, max(1, wanted), row, rows, limit)
            if row == rows or owners[block, row] < 0:
                break
            slot, first = owners[block, row], row
            while first and owners[block, first - 1] == slot:
                first -= 1
            while row < rows and owners[block, row] == slot:
                row += 1
            if priors[slot] > bound or priors[slot] == np.inf:
                continue
            terms = squared, first, row, importance, match_any, slack, nearest, chosen[spare]
            # A floor will do at first, unless this cost is final.
            needed = -1.0 if keep else bound
            costs[spare] = priors[slot] + _cost(*terms, needed)
            if not keep:
                priors[slot] = costs[spare]
            if not keep or costs[spare] > bound * _MARGIN + _MARGIN - 1:
                continue
            for q in range(probe_count):
                if is_wide:
                    _add_up_exactly(wide, first, row, probes[q], weights[q], squared[q])
                else:
                    _add_up_exactly(narrow, first, row, probes[q], weights[q], squared[q])
            costs[spare] = priors[slot] + _cost(*terms, bound)
            slots[spare], ranks[spare] = slot, id_ranks[slot]
            if costs[spare] > bound or not _is_worse(costs, ranks, heap[0], spare):
                continue
            entry, spare, node = spare, heap[0], 0
            while 2 * node + 1 < keep:
                child = 2 * node + 1
                child += child + 1 < keep and _is_worse(costs, ranks, heap[child + 1], heap[child])
                if not _is_worse(costs, ranks, heap[child], entry):
                    break
                heap[node], node = heap[child], child
            heap[node] = entry
            bound = min(bound, costs[heap[0]])
    slots[spare] = -1
    return costs, slots, chosen
