"""The compiled scan of sketches: a floor under each image's cost.

A floor is an estimate less a few times its standard error, so it is wrong about once in 4,000.
"""

from typing import NamedTuple

import numpy as np

from intarsia.compute.kernels import Array, generic, helper, inlined
from intarsia.matching.ranking.bans import Bans
from intarsia.matching.ranking.costs import FLOOR, cleared_depth, image_cost, row_limit
from intarsia.matching.ranking.heap import Heap, offer
from intarsia.matching.ranking.sketches import FACTOR_BYTES, LEAD_BITS, REST_BITS, STRIDE, Sketch

f32, u64 = np.float32, np.uint64
_ERRORS = 3.5
# A ban's errors are independent of the others', so they seldom all fall one way.
_BAN_ERRORS = 1.5


class Targets(NamedTuple):
    """A row for each wanted probe, then for each ban, then for each of the bans' contrasts."""

    # The codes of the sketched feature, and what a squared difference there adds to d².
    wide: Array
    wide_weights: Array
    # The same for the plain columns, padded to whole strides.
    plain: Array
    plain_weights: Array
    # For each wanted probe: whether its plain columns count enough to be read for every row.
    is_plain_telling: Array
    importance: Array
    match_any: bool
    slack: float


@helper
def _aim(grid: Array, codes: Array, bits: int, size: int, gains: Array, sums: Array) -> None:
    """Prepare one target for some columns of a batch's grid.

    `gains[p]` multiplies a byte shifted down by p places, which spares masking its digits out.
    `sums` takes the target's squared length, the product's offset, and the error per unit lost.
    """
    length = offset = spread = total = 0.0
    gains[:] = 0
    for place in range(8 // bits):
        for byte in range(min(size, grid.shape[1] - place * size)):
            column = u64(place * size + byte)
            apart, step = codes[u64(grid[0, column])] - grid[1, column], grid[2, column]
            gain = apart * step
            length, offset = length + apart * apart, offset + gain
            spread, total = spread + gain * gain, total + step * step
            gains[place, u64(byte)] += gain
            if place + 1 < 8 // bits:
                gains[place + 1, u64(byte)] -= gain * (1 << bits)
    sums[0], sums[1], sums[2] = length, offset * ((1 << bits) - 1) / 2, 2 * np.sqrt(spread / total)


@inlined
def _estimate(
    rows: Array, factors: Array, row: int, bits: int, gains: Array, sums: Array, target: int
) -> tuple[float, float]:
    """The squared distance in the lead or the rest, and its standard error."""
    product, at, to = f32(0), u64(row), u64(target)
    for byte in range(u64(gains.shape[2])):
        value = np.int32(rows[at, u64(FACTOR_BYTES) + byte])
        for place in range(8 // bits):
            product += gains[to, place, byte] * f32(np.int32(value >> place * bits))
    squared = factors[at, 0] + sums[to, 0] - f32(2) * factors[at, 1] * (product - sums[to, 1])
    return squared, factors[at, 2] * sums[to, 2]


@inlined
def _plain(rows: Array, row: int, codes: Array, target: int, weights: Array, weighed: int) -> float:
    total = f32(0)
    for column in range(u64(codes.shape[1])):
        apart = f32(rows[u64(row), column]) - codes[u64(target), column]
        total += weights[u64(weighed), column] * apart * apart
    return total  # type: ignore[return-value]


class _Half(NamedTuple):
    """The lead or the rest, with the targets as `_aim` has prepared them for one batch."""

    rows: Array
    factors: Array
    gains: Array
    sums: Array


@helper
def _half(rows: Array, bits: int, targets: int) -> _Half:
    # A stride may reach into the next row, where it meets gains of 0.
    padded = -(-(rows.shape[1] - FACTOR_BYTES) // STRIDE) * STRIDE
    gains = np.zeros((targets, 8 // bits, padded), f32)
    return _Half(rows, rows.view(f32), gains, np.zeros((targets, 3), f32))


@inlined
def _squared(
    lead: _Half,
    rest: _Half,
    plain: Array,
    row: int,
    targets: Targets,
    target: int,
    weighed: int,
    errors: float,
) -> float:
    """A row's d² to one target by the weights of another, plus some standard errors."""
    total = _plain(plain, row, targets.plain, target, targets.plain_weights, weighed)
    weight = targets.wide_weights[weighed]
    if weight > 0:
        a, a_error = _estimate(
            lead.rows, lead.factors, row, LEAD_BITS, lead.gains, lead.sums, target
        )
        b, b_error = _estimate(
            rest.rows, rest.factors, row, REST_BITS, rest.gains, rest.sums, target
        )
        total += weight * max(0, a + b + errors * np.sqrt(a_error**2 + b_error**2))
    return total


@helper
def _first_floors(
    lead: _Half, plain: Array, start: int, stop: int, targets: Targets, squared: Array
) -> None:
    """For each wanted probe, a floor under every row's d² from the columns that tell most."""
    rows, factors, gains, sums = lead
    for q in range(len(targets.importance)):
        weight, out = targets.wide_weights[q], squared[q]
        out[: stop - start] = 0
        for row in range(start, stop if weight else start):
            value, error = _estimate(rows, factors, row, LEAD_BITS, gains, sums, q)
            out[u64(row - start)] = weight * max(f32(0), value - f32(_ERRORS) * error)
        for row in range(start, stop if targets.is_plain_telling[q] else start):
            out[u64(row - start)] += _plain(plain, row, targets.plain, q, targets.plain_weights, q)


@helper
def _ban_floor(
    lead: _Half, rest: _Half, plain: Array, rows: tuple[int, int], targets: Targets, bans: Bans
) -> float:
    cost, first_contrast = 0.0, len(targets.importance) + len(bans.codes)
    for ban in range(len(bans.codes)):
        deepest, own = 0.0, len(targets.importance) + ban
        for row in range(rows[0], rows[1]):
            distance = np.sqrt(_squared(lead, rest, plain, row, targets, own, own, _BAN_ERRORS))
            depth = bans.reach[ban] - distance
            for other in range(len(bans.contrasts)):
                if depth > deepest and bans.leeway[ban, other] < np.inf:
                    target = first_contrast + other
                    apart = _squared(lead, rest, plain, row, targets, target, own, -_BAN_ERRORS)
                    depth = cleared_depth(depth, distance, np.sqrt(apart), bans.leeway[ban, other])
            deepest = max(deepest, depth)
        cost += bans.gain[ban] * deepest
    return cost


@generic
def lowest_floors(
    sketch: Sketch,
    share_of_batches: tuple[int, int],
    targets: Targets,
    bans: Bans,
    priors: Array,
    id_ranks: Array,
    heap: Heap,
    bound: float,
    floors: Array,
) -> float:
    """Offer the heap each image with a floor within the bound, and return the new bound.

    If `floors` has room, every image's floor goes there instead. The sketch's arrays must have a
    stride to spare after their last row.
    """
    importance, match_any, slack = targets.importance, targets.match_any, targets.slack
    owners, plain, starts, share = sketch.owners, sketch.plain, sketch.starts, importance.sum()
    lead = _half(sketch.lead, LEAD_BITS, len(targets.wide))
    rest = _half(sketch.rest, REST_BITS, len(targets.wide))
    probes, leading = len(importance), (lead.rows.shape[1] - FACTOR_BYTES) * 8 // LEAD_BITS
    nearest, regions = np.empty(probes), np.zeros(probes, np.int64)
    squared = np.empty((probes, (starts[1:] - starts[:-1]).max()), f32)
    for batch in range(share_of_batches[0], len(starts) - 1, share_of_batches[1]):
        start, end, grid = starts[batch], starts[batch + 1], sketch.grids[batch]
        for t in range(len(targets.wide)):
            for half, bits, own in (
                (lead, LEAD_BITS, grid[:, :leading]),
                (rest, REST_BITS, grid[:, leading:]),
            ):
                size = half.rows.shape[1] - FACTOR_BYTES
                _aim(own, targets.wide[t], bits, size, half.gains[t], half.sums[t])
        if bound < np.inf:
            _first_floors(lead, plain, start, end, targets, squared)
        limit, row = row_limit(bound, share, slack), start
        is_pruned = bound < np.inf and probes > 0
        while row < end:
            least = f32(np.inf)
            for q in range(probes if is_pruned else 0):
                least = min(least, squared[q, u64(row - start)])
            if is_pruned and least > limit:
                row += 1
                continue
            slot, first = owners[row], row
            while first > start and owners[first - 1] == slot:
                first -= 1
            while row < end and owners[row] == slot:
                row += 1
            prior = np.float64(priors[slot])
            if prior > bound or prior == np.inf:
                continue
            image = squared, first - start, row - start, importance, match_any, slack
            spare = bound - prior - image_cost(*image, nearest, regions, FLOOR) if is_pruned else 0
            if spare < 0:
                continue
            for q in range(probes):
                # A row beyond this would take the image past the bound, so its floor may stay.
                room = bound - prior if match_any else spare + importance[q] * nearest[q]
                matters = row_limit(room, share if match_any else importance[q], slack)
                for at in range(first, row):
                    if not is_pruned or squared[q, u64(at - start)] <= matters:
                        found = _squared(lead, rest, plain, at, targets, q, q, -_ERRORS)
                        squared[q, u64(at - start)] = found
            cost = prior + image_cost(*image, nearest, regions, bound - prior)
            if len(bans.codes) and cost <= bound:
                cost += _ban_floor(lead, rest, plain, (first, row), targets, bans)
            if len(floors):
                floors[slot] = cost
            elif cost <= bound:
                bound = min(bound, offer(heap, cost, id_ranks[slot], slot, regions))
                limit = row_limit(bound, share, slack)
    return bound
