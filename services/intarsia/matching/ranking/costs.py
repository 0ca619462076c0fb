"""From the distances of an image's rows to its cost.

An image's cost is −2 ln(score). For whole images that is the distance d. For regions it is the
importance-weighted mean of the matched distances (`all`) or the least one (`any`), plus a gain
times the depth of each region that is ruled out.
"""

import numpy as np

from intarsia.compute.kernels import Array, generic, helper
from intarsia.domain.limits import MAX_REGIONS
from intarsia.matching.ranking.bans import Bans

u64 = np.uint64
# Covers the rounding of float32 sums, so that they never rule out an image that exact ones keep.
MARGIN = 1.0001
# As a bound, it asks `image_cost` only for a floor.
FLOOR = -1.0


@helper
def row_limit(bound: float, share: float, slack: float) -> float:
    """No image costs less than its closest row allows, so a d² above this cannot matter."""
    return ((bound / share) ** 2 + slack) * MARGIN if share else np.inf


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
def image_cost(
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
    taken, collides, mean, least, share = u64(0), False, 0.0, np.inf, 0.0
    for q in range(len(importance)):
        at, smallest = u64(first), squared[q, first]
        for other in range(u64(first + 1), u64(stop)):
            value = squared[q, other]
            at, smallest = u64(other) if value < smallest else at, min(value, smallest)
        chosen[q] = region = np.int64(at) - first
        nearest[q] = np.sqrt(max(0.0, smallest - slack))
        mean, share = mean + importance[q] * nearest[q], share + importance[q]
        least, bit = min(least, nearest[q]), u64(1) << u64(region % MAX_REGIONS)
        collides, taken = collides or taken & bit != 0, taken | bit
    if match_any and len(importance):
        return share * least
    if collides and mean <= bound:
        return _best_assignment(squared, first, stop - first, importance, nearest, chosen)
    return mean


@helper
def _distance(row: Array, codes: Array, weights: Array) -> float:
    total = 0.0
    for column in range(len(row)):
        total += weights[column] * (row[column] - codes[column]) ** 2
    return float(np.sqrt(total))


@helper
def cleared_depth(depth: float, distance: float, apart: float, leeway: float) -> float:
    """What is left of a row's depth, at `distance` from a ban and `apart` from a contrast."""
    return min(depth, apart + leeway - distance)


@generic
def ban_depth(rows: Array, bans: Bans, ban: int) -> tuple[float, int]:
    """How surely an image holds the like of a ban, and in which of its rows; 0 if not at all.

    A row's depth is how much nearer it is to the ban than the reach is, and than any contrast.
    """
    deepest, where, weights = 0.0, 0, bans.weights[ban]
    for row in range(len(rows)):
        distance = _distance(rows[row], bans.codes[ban], weights)
        depth = bans.reach[ban] - distance
        for other in range(len(bans.contrasts)):
            if depth > deepest and bans.leeway[ban, other] < np.inf:
                apart = _distance(rows[row], bans.contrasts[other], weights)
                depth = cleared_depth(depth, distance, apart, bans.leeway[ban, other])
        if depth > deepest:
            deepest, where = depth, row
    return deepest, where


@helper
def ban_cost(block: Array, first: int, stop: int, bans: Bans, room: Array) -> float:
    """What the bans add for the image in these rows of a block. `room` takes a copy of those."""
    for column in range(room.shape[1]):
        for row in range(stop - first):
            room[row, column] = block[column, u64(first + row)]
    cost = 0.0
    for ban in range(len(bans.codes)):
        cost += bans.gain[ban] * ban_depth(room[: stop - first], bans, ban)[0]
    return cost
