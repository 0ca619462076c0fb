"""The compiled scan: exact weighted distances to every row, and the best images among them.

An image's cost is −2 ln(score). For whole images that is the distance d. For regions it is the
importance-weighted mean of the matched distances (`all`) or the least one (`any`), plus
−2 ln(1 − similarity) for each region that is ruled out.
"""

import numpy as np

from intarsia.kernels import Array, generic, helper
from intarsia.limits import MAX_QUERY_REGIONS, MAX_REGIONS

# Rows lie in blocks, column by column, so that a column of a block is one run of vector loads.
BLOCK = 512
f32 = np.float32
# A score of 0 in all but name; it keeps costs finite and ordered.
_MAX_PENALTY = 100.0


@generic
def append_rows(
    blocks: Array, owners: Array, end: int, rows: Array, counts: Array, slots: Array
) -> int:
    """Add `counts[i]` rows for each slot after row `end`, never splitting an image between blocks.

    Returns the new end. Unused rows keep the owner −1.
    """
    taken = 0
    for image in range(len(slots)):
        if end % BLOCK + counts[image] > BLOCK:
            end += BLOCK - end % BLOCK
        for _ in range(counts[image]):
            block, at = end // BLOCK, np.uint64(end % BLOCK)
            for column in range(rows.shape[1]):
                blocks[block, column, at] = rows[taken, column]
            owners[block, at] = slots[image]
            taken += 1
            end += 1
    return end


@helper
def _squared_distances(block: Array, probe: Array, weights: Array, used: Array, out: Array) -> None:
    """Σ weight × (code − probe)² over the used columns, which come in fours."""
    for i in range(BLOCK):
        out[i] = 0
    for group in range(0, len(used), 4):
        a, b, c, d = used[group], used[group + 1], used[group + 2], used[group + 3]
        pa, pb, pc, pd = probe[a], probe[b], probe[c], probe[d]
        wa, wb = weights[group], weights[group + 1]
        wc, wd = weights[group + 2], weights[group + 3]
        for i in range(BLOCK):
            da, db = f32(block[a, i]) - pa, f32(block[b, i]) - pb
            dc, dd = f32(block[c, i]) - pc, f32(block[d, i]) - pd
            out[i] += wa * da * da + wb * db * db + wc * dc * dc + wd * dd * dd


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
    probe_count, width = probes.shape
    wanted = len(importance)
    used = np.zeros((probe_count, width + 3), np.uint64)
    used_weights = np.zeros((probe_count, width + 3), np.float32)
    used_count = np.zeros(probe_count, np.int64)
    share = 0.0
    for q in range(probe_count):
        share += importance[q] if q < wanted else 0.0
        for column in range(width):
            if weights[q, column] > 0:
                used[q, used_count[q]], used_weights[q, used_count[q]] = column, weights[q, column]
                used_count[q] += 1

    # A heap of `keep` entries, worst on top, and one spare entry for the image in hand.
    costs, ranks = np.full(keep + 1, np.inf), np.zeros(keep + 1, np.int64)
    slots, chosen = np.full(keep + 1, -1, np.int64), np.zeros((keep + 1, probe_count), np.int64)
    heap, spare = np.arange(keep), keep
    squared = np.empty((probe_count, BLOCK), np.float32)
    closest, nearest = np.zeros(BLOCK, np.float32), np.empty(MAX_QUERY_REGIONS)

    for block in range(span[0] // BLOCK, (span[1] + BLOCK - 1) // BLOCK):
        for q in range(probe_count):
            columns = used[q, : (used_count[q] + 3) // 4 * 4]
            rest = probes[q], used_weights[q], columns, squared[q]
            if blocks.shape[2] == BLOCK:
                _squared_distances(blocks[block], *rest)
            else:
                _squared_distances(blocks[block].view(np.uint16), *rest)
            for i in range(BLOCK if slack else 0):
                squared[q, i] = max(squared[q, i] - f32(slack), f32(0))
        for q in range(wanted):
            for i in range(BLOCK):
                closest[i] = min(closest[i], squared[q, i]) if q else squared[q, i]
        rows, row = min(BLOCK, span[1] - block * BLOCK), 0
        while row < rows:
            # No image can cost less than its closest row allows, so most rows end here.
            limit = f32((bound / share) ** 2 * 1.0001) if wanted else f32(np.inf)
            while row < rows and closest[np.uint64(row)] > limit:
                row += 1
            if row == rows or owners[block, row] < 0:
                break
            slot, first = owners[block, row], row
            while first and owners[block, first - 1] == slot:
                first -= 1
            while row < rows and owners[block, row] == slot:
                row += 1
            if priors[slot] > bound or priors[slot] == np.inf:
                continue

            penalty, mean, least = np.float64(priors[slot]), 0.0, np.inf
            taken, collides = np.uint64(0), False
            for q in range(probe_count):
                at, smallest = np.uint64(first), squared[q, first]
                for other in range(np.uint64(first + 1), np.uint64(row)):
                    value = squared[q, other]
                    at, smallest = (
                        np.uint64(other) if value < smallest else at,
                        min(value, smallest),
                    )
                chosen[spare, q] = region = np.int64(at) - first
                nearest[q] = np.sqrt(np.float64(smallest))
                if q < wanted:
                    mean, least = mean + importance[q] * nearest[q], min(least, share * nearest[q])
                    bit = np.uint64(1) << np.uint64(region % MAX_REGIONS)
                    collides, taken = collides or taken & bit != 0, taken | bit
                else:
                    penalty += min(_MAX_PENALTY, -2 * np.log(-np.expm1(-nearest[q] / 2)))
            if collides and not match_any and penalty + mean <= bound:
                count = row - first
                mean = _best_assignment(squared, first, count, importance, nearest, chosen[spare])
            costs[spare] = penalty + (least if match_any and wanted else mean)
            if not keep:
                priors[slot] = costs[spare]
                continue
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
