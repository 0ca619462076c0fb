"""The compiled scan: the images of least cost, exactly, without finishing most distances.

Both kernels take a table's `blocks` viewed as bytes, so that codes of one byte and of two share one
compilation, and a `span` of its rows that starts at a block. `priors[slot]` is added to an image's
cost, so infinity leaves it out.
"""

from typing import NamedTuple

import numpy as np

from intarsia.compute.kernels import Array, generic, helper
from intarsia.domain.limits import MAX_REGIONS
from intarsia.matching.ranking.bans import Bans
from intarsia.matching.ranking.blocks import (
    BLOCK,
    CHUNK,
    add_up,
    add_up_exactly,
    next_near,
    telling_columns,
)
from intarsia.matching.ranking.costs import FLOOR, MARGIN, ban_cost, image_cost, row_limit
from intarsia.matching.ranking.heap import new_heap, offer

_SAMPLE_ROWS = 1024


class Probes(NamedTuple):
    """A row for each thing that is wanted."""

    codes: Array
    # What a squared difference of codes adds to d².
    weights: Array
    importance: Array
    match_any: bool
    # Taken off every d², down to 0.
    slack: float


@helper
def _column_order(block: Array, sample_rows: int, probes: Probes) -> Array:
    """For each probe, its columns and their weights as `telling_columns` orders them."""
    ordered = np.empty((len(probes.codes), 2, probes.codes.shape[1] + 3), np.float32)
    for q in range(len(probes.codes)):
        rest = sample_rows, probes.codes[q], probes.weights[q]
        if block.shape[1] > BLOCK:
            found = telling_columns(block.view(np.uint16), *rest)
        else:
            found = telling_columns(block, *rest)
        for i in range(found.shape[1]):
            ordered[q, 0, i], ordered[q, 1, i] = found[0, i], found[1, i]
    return ordered


@helper
def _rough_distances(
    block: Array, rows: int, probes: Probes, ordered: Array, limits: Array, out: tuple[Array, Array]
) -> None:
    """Each row's d² to each probe in float32, left unfinished where it is too large."""
    squared, is_open = out
    for q in range(len(probes.codes)):
        rest = rows, probes.codes[q], ordered[q], limits, squared[q], is_open[q]
        if block.shape[1] > BLOCK:
            add_up(block.view(np.uint16), *rest)
        else:
            add_up(block, *rest)


@helper
def _exact_distances(block: Array, first: int, stop: int, probes: Probes, squared: Array) -> None:
    for q in range(len(probes.codes)):
        rest = first, stop, probes.codes[q], probes.weights[q], squared[q]
        if block.shape[1] > BLOCK:
            add_up_exactly(block.view(np.uint16), *rest)
        else:
            add_up_exactly(block, *rest)


@helper
def _lower_limits(
    limits: Array, owners: Array, priors: Array, bound: float, probes: Probes
) -> None:
    """A chunk's limit is lower by what its images cost already."""
    share = probes.importance.sum()
    for chunk in range(len(limits)):
        least = np.float32(np.inf)
        for slot in owners[chunk * CHUNK : (chunk + 1) * CHUNK]:
            least = min(least, priors[slot]) if 0 <= slot < len(priors) else least
        room = bound * MARGIN + MARGIN - 1 - float(least)
        limits[chunk] = row_limit(room, share, probes.slack) if room >= 0 else -1


@helper
def _may_be_within(rough_cost: float, bound: float) -> bool:
    return rough_cost <= bound * MARGIN + MARGIN - 1


@helper
def _rows_of_image(owners: Array, block: int, row: int, rows: int) -> tuple[int, int]:
    slot, first, stop = owners[block, row], row, row
    while first and owners[block, first - 1] == slot:
        first -= 1
    while stop < rows and owners[block, stop] == slot:
        stop += 1
    return first, stop


@helper
def _scratch(probes: int) -> tuple[Array, Array, Array, Array]:
    """Room for a block's d² and open chunks, and for an image's nearest distances and regions."""
    squared = np.empty((probes, BLOCK), np.float32)
    is_open = np.zeros((probes, BLOCK // CHUNK), np.bool_)
    return squared, is_open, np.empty(probes), np.zeros(probes, np.int64)


@generic
def best_images(
    blocks: Array,
    owners: Array,
    span: tuple[int, int],
    probes: Probes,
    bans: Bans,
    priors: Array,
    are_priors_uneven: bool,
    id_ranks: Array,
    keep: int,
    bound: float,
) -> tuple[Array, Array, Array]:
    """Costs, slots and matched regions of the best `keep` images, unsorted; unused slots are −1.

    Ties go to the lower of `id_ranks`, and no cost above `bound` is kept.
    """
    importance, match_any, slack = probes.importance, probes.match_any, probes.slack
    share, first_block = importance.sum(), span[0] // BLOCK
    ordered = _column_order(blocks[first_block], min(span[1] - span[0], _SAMPLE_ROWS), probes)
    squared, is_open, nearest, regions = _scratch(len(probes.codes))
    heap, room = new_heap(keep, len(probes.codes)), np.empty((MAX_REGIONS, bans.codes.shape[1]))
    for block in range(first_block, (span[1] + BLOCK - 1) // BLOCK):
        rows, stop = min(BLOCK, span[1] - block * BLOCK), 0
        limit = row_limit(bound, share, slack)
        limits = np.full(BLOCK // CHUNK, limit, np.float32)
        if are_priors_uneven and bound < np.inf:
            _lower_limits(limits, owners[block], priors, bound, probes)
        _rough_distances(blocks[block], rows, probes, ordered, limits, (squared, is_open))
        while True:
            row = next_near(squared, is_open, stop, rows, limit) if len(importance) else stop
            if row == rows or owners[block, row] < 0:
                break
            first, stop = _rows_of_image(owners, block, row, rows)
            slot = owners[block, row]
            if priors[slot] > bound or priors[slot] == np.inf:
                continue
            image = squared, first, stop, importance, match_any, slack, nearest, regions
            cost, floor = np.float64(priors[slot]), image_cost(*image, FLOOR)
            if len(bans.codes) and _may_be_within(cost + floor, bound):
                cost += ban_cost(blocks[block], first, stop, bans, room)
            if not _may_be_within(cost + floor, bound):
                continue
            _exact_distances(blocks[block], first, stop, probes, squared)
            cost += image_cost(*image, bound)
            if cost <= bound:
                bound = min(bound, offer(heap, cost, id_ranks[slot], slot, regions))
                limit = row_limit(bound, share, slack)
    return heap.costs, heap.slots, heap.regions


@generic
def all_costs(
    blocks: Array, owners: Array, span: tuple[int, int], probes: Probes, priors: Array
) -> Array:
    """By slot, the cost of every image in the span, and infinity for all others."""
    importance, match_any, slack = probes.importance, probes.match_any, probes.slack
    costs, first_block = np.full(len(priors), np.inf, np.float32), span[0] // BLOCK
    # These sums are final, so their order must not depend on a sample.
    ordered = _column_order(blocks[first_block], min(span[1], 0), probes)
    squared, is_open, nearest, regions = _scratch(len(probes.codes))
    limits = np.full(BLOCK // CHUNK, np.inf, np.float32)
    for block in range(first_block, (span[1] + BLOCK - 1) // BLOCK):
        rows, stop = min(BLOCK, span[1] - block * BLOCK), 0
        _rough_distances(blocks[block], rows, probes, ordered, limits, (squared, is_open))
        while stop < rows and owners[block, stop] >= 0:
            slot = owners[block, stop]
            first, stop = _rows_of_image(owners, block, stop, rows)
            if priors[slot] < np.inf:
                image = squared, first, stop, importance, match_any, slack, nearest, regions
                costs[slot] = priors[slot] + image_cost(*image, np.inf)
    return costs
