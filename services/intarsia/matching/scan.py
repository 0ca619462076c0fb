"""The compiled scan: the images of least cost, exactly, without finishing most distances."""

import numpy as np

from intarsia.kernels import Array, generic, helper
from intarsia.limits import MAX_QUERY_REGIONS
from intarsia.matching.blocks import (
    BLOCK,
    CHUNK,
    add_up,
    add_up_exactly,
    next_near,
    telling_columns,
)
from intarsia.matching.costs import image_cost

# Covers the rounding of float32 sums, so that they never rule out an image that exact ones keep.
_MARGIN = 1.0001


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
        np.zeros((probe_count, BLOCK // CHUNK), np.bool_),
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
                    telling_columns(wide, sample, probes[q], weights[q])
                    if is_wide
                    else telling_columns(narrow, sample, probes[q], weights[q])
                )
                for i in range(found.shape[1]):
                    ordered[q, 0, i], ordered[q, 1, i] = found[0, i], found[1, i]
            rest = probes[q], ordered[q], limit if q < wanted else np.inf, squared[q], is_open[q]
            if is_wide:
                add_up(wide, rows, *rest)
            else:
                add_up(narrow, rows, *rest)
        row = 0
        while True:
            limit = ((bound / share) ** 2 + slack) * _MARGIN if wanted else np.inf
            row = next_near(squared, is_open, max(1, wanted), row, rows, limit)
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
            costs[spare] = priors[slot] + image_cost(*terms, needed)
            if not keep:
                priors[slot] = costs[spare]
            if not keep or costs[spare] > bound * _MARGIN + _MARGIN - 1:
                continue
            for q in range(probe_count):
                if is_wide:
                    add_up_exactly(wide, first, row, probes[q], weights[q], squared[q])
                else:
                    add_up_exactly(narrow, first, row, probes[q], weights[q], squared[q])
            costs[spare] = priors[slot] + image_cost(*terms, bound)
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
