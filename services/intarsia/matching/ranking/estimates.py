"""The compiled scan of sketches: a floor under each image's cost.

A floor is an estimate less a few times its standard error, so it is wrong about once in 4,000.
"""

from typing import NamedTuple

import numpy as np

from intarsia.compute.kernels import Array, generic, helper, inlined
from intarsia.matching.ranking.bans import Bans
from intarsia.matching.ranking.costs import FLOOR, MARGIN, cleared_depth, image_cost, row_limit
from intarsia.matching.ranking.heap import Heap, offer
from intarsia.matching.ranking.sketches import FACTOR_BYTES, PLACES, Sketch

f32, i16, u64 = np.float32, np.int16, np.uint64
_ERRORS = 3.5
# Short of 32,767, by what rounding the gains may add.
_LARGEST_PRODUCT = 30_000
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


class Outcome(NamedTuple):
    """Where floors go: all into `floors` by slot if that has room, or the lowest into the heap."""

    # By slot: what an image costs already, and what breaks a tie.
    priors: Array
    id_ranks: Array
    heap: Heap
    floors: Array


class _Work(NamedTuple):
    """A sketch's rows, and room for the work on one batch."""

    bits: Array
    factors: Array
    plain: Array
    # By target, as `_aim` leaves them.
    gains: Array
    sums: Array
    # Each wanted probe's d² to each row; an image's nearest distances and regions.
    squared: Array
    nearest: Array
    regions: Array


@helper
def _aim(grid: Array, codes: Array, gains: Array, sums: Array) -> None:
    """Prepare a target for a batch's grid, so that its product with a row needs only 16 bits.

    `gains[p]` multiplies a byte shifted down to place p, and takes off what the place before
    counted of that, which spares masking. Sums may wrap, as long as their outcome fits. `sums`
    takes the target's squared length, the product's unit and offset, and the error per unit lost.
    """
    size, apart = gains.shape[1], np.empty(grid.shape[1], f32)
    for column in range(len(apart)):
        apart[column] = codes[u64(grid[0, column])] - grid[1, column]
    length = largest = spread = total = f32(1e-9)
    for place in range(len(PLACES)):
        middle = f32((1 << PLACES[place][2]) - 1) / f32(2)
        for column in range(u64(place * size), u64(min(len(apart), (place + 1) * size))):
            step = grid[2, column]
            length, total = length + apart[column] ** 2, total + step * step
            largest += abs(apart[column] * step) * middle
            spread += (apart[column] * step) ** 2
    per_unit, offset = f32(_LARGEST_PRODUCT) / largest, 0
    gains[:] = 0
    for place in range(len(PLACES)):
        _, shift, width = PLACES[place]
        for byte in range(u64(max(0, min(size, len(apart) - place * size)))):
            at = u64(place * size) + byte
            gain = int(np.rint(apart[at] * grid[2, at] * per_unit))
            gains[place, byte] += gain
            offset += gain * ((1 << width) - 1)
            if shift + width < 8:
                gains[place + 1, byte] -= gain << width
    sums[0], sums[1], sums[2] = length, 2 / per_unit, i16(offset // 2)
    sums[3] = 2 * np.sqrt(spread / total)


@inlined
def _wide(work: _Work, row: int, target: int, errors: float) -> float:
    """The squared difference of the sketched codes, plus so many standard errors."""
    bits, factors, gains, sums = work.bits, work.factors, work.gains, work.sums
    at, to, size = u64(row), u64(target), u64(gains.shape[2])
    product = i16(-np.int32(sums[to, 2]))
    for byte in range(size):
        fine = i16(bits[at, u64(FACTOR_BYTES) + byte])
        coarse = i16(bits[at, u64(FACTOR_BYTES) + size + byte])
        product = i16(
            product
            + gains[to, 0, byte] * fine
            + gains[to, 1, byte] * (fine >> 4)
            + gains[to, 2, byte] * coarse
            + gains[to, 3, byte] * (coarse >> 2)
            + gains[to, 4, byte] * (coarse >> 4)
            + gains[to, 5, byte] * (coarse >> 6)
        )
    squared = factors[at, 0] + sums[to, 0] - factors[at, 1] * sums[to, 1] * f32(product)
    return max(f32(0), squared + f32(errors) * factors[at, 2] * sums[to, 3])  # type: ignore[return-value]


@inlined
def _plain(work: _Work, row: int, targets: Targets, target: int, weighed: int) -> float:
    """d² in the plain columns. A stride may reach into the next row, where it has no weight."""
    total, codes, weights = f32(0), targets.plain, targets.plain_weights
    for column in range(u64(codes.shape[1])):
        apart = f32(work.plain[u64(row), column]) - codes[u64(target), column]
        total += weights[u64(weighed), column] * apart * apart
    return total  # type: ignore[return-value]


@inlined
def _distance(
    work: _Work, row: int, targets: Targets, target: int, weighed: int, errors: float
) -> float:
    """From a row to one target, by the weights of another."""
    squared = _plain(work, row, targets, target, weighed)
    if targets.wide_weights[weighed] > 0:
        squared += targets.wide_weights[weighed] * _wide(work, row, target, errors)
    return float(np.sqrt(squared))


@inlined
def _first_floors(
    work: _Work, owners: Array, start: int, end: int, targets: Targets, priors: Array, bound: float
) -> None:
    """For each wanted probe, a floor under every row's d² from the columns that tell."""
    # Infinity must be past it, even while there is no bound.
    dearest = f32(min(bound * MARGIN, 1e30))
    for q in range(len(targets.importance)):
        weight, out = targets.wide_weights[q], work.squared[q]
        for row in range(start, end):
            squared = f32(np.inf)
            if priors[u64(owners[u64(row)])] <= dearest:
                squared = weight * _wide(work, row, q, -_ERRORS) if weight > 0 else f32(0)
                if targets.is_plain_telling[q]:
                    squared += _plain(work, row, targets, q, q)
            out[u64(row - start)] = squared


@inlined
def _image_floor(
    work: _Work, start: int, first: int, stop: int, targets: Targets, room: float
) -> float:
    """Of the wanted probes alone, for the rows from `first` in the batch from `start`."""
    squared, importance, nearest = work.squared, targets.importance, work.nearest
    rows = squared, first - start, stop - start
    image = *rows, importance, targets.match_any, targets.slack, nearest, work.regions
    if targets.plain.shape[1] and image_cost(*image, FLOOR) > room:
        return np.inf
    for q in range(len(importance) if targets.plain.shape[1] else 0):
        for row in range(first, first if targets.is_plain_telling[q] else stop):
            squared[q, u64(row - start)] += _plain(work, row, targets, q, q)
    return image_cost(*image, room)


@inlined
def _ban_floor(work: _Work, first: int, stop: int, targets: Targets, bans: Bans) -> float:
    cost, first_contrast = 0.0, len(targets.importance) + len(bans.codes)
    for ban in range(len(bans.codes)):
        deepest, own = 0.0, len(targets.importance) + ban
        for row in range(first, stop):
            distance = _distance(work, row, targets, own, own, _BAN_ERRORS)
            depth = bans.reach[ban] - distance
            for other in range(len(bans.contrasts)):
                if depth > deepest and bans.leeway[ban, other] < np.inf:
                    apart = _distance(work, row, targets, first_contrast + other, own, -_BAN_ERRORS)
                    depth = cleared_depth(depth, distance, apart, bans.leeway[ban, other])
            deepest = max(deepest, depth)
        cost += bans.gain[ban] * deepest
    return cost


@inlined
def _scan_batch(
    work: _Work,
    owners: Array,
    span: tuple[int, int],
    targets: Targets,
    bans: Bans,
    outcome: Outcome,
    bound: float,
) -> float:
    (start, end), squared, share = span, work.squared, targets.importance.sum()
    _first_floors(work, owners, start, end, targets, outcome.priors, bound)
    limit, row = f32(row_limit(bound, share, targets.slack)), start
    while row < end:
        least = f32(np.inf if len(squared) else 0)
        for q in range(len(squared)):
            least = min(least, squared[q, u64(row - start)])
        if least > limit:
            row += 1
            continue
        slot, first = owners[row], row
        while first > start and owners[first - 1] == slot:
            first -= 1
        while row < end and owners[row] == slot:
            row += 1
        cost = np.float64(outcome.priors[slot])
        if cost > bound or cost == np.inf:
            continue
        cost += _image_floor(work, start, first, row, targets, bound - cost)
        if len(bans.codes) and cost <= bound:
            cost += _ban_floor(work, first, row, targets, bans)
        if len(outcome.floors):
            outcome.floors[slot] = cost
        elif cost <= bound:
            worst = offer(outcome.heap, cost, outcome.id_ranks[slot], slot, work.regions)
            bound = min(bound, worst)
            limit = f32(row_limit(bound, share, targets.slack))
    return bound


@generic
def lowest_floors(
    sketch: Sketch,
    share_of_batches: tuple[int, int],
    targets: Targets,
    bans: Bans,
    outcome: Outcome,
    bound: float,
) -> float:
    """Scan every nth batch from a first, given as (first, n). Returns the new bound.

    `sketch.plain` must have a stride to spare after its last row.
    """
    bits, starts, probes, count = (
        sketch.bits,
        sketch.starts,
        len(targets.importance),
        len(targets.wide),
    )
    gains = np.empty((count, len(PLACES), (bits.shape[1] - FACTOR_BYTES) // 2), i16)
    sums, longest = np.empty((count, 4), f32), 0
    for batch in range(len(sketch.grids)):
        longest = max(longest, starts[batch + 1] - starts[batch])
    room = np.empty((probes, longest), f32), np.empty(probes), np.zeros(probes, np.int64)
    work = _Work(bits, bits.view(f32), sketch.plain, gains, sums, room[0], room[1], room[2])
    for batch in range(share_of_batches[0], len(sketch.grids), share_of_batches[1]):
        for target in range(count):
            _aim(sketch.grids[batch], targets.wide[target], gains[target], sums[target])
        span = starts[batch], starts[batch + 1]
        bound = _scan_batch(work, sketch.owners, span, targets, bans, outcome, bound)
    return bound
