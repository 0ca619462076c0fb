"""The best images so far, in a heap with the worst of them on top."""

from typing import NamedTuple

import numpy as np

from intarsia.compute.kernels import Array, helper


class Heap(NamedTuple):
    """`order` arranges all entries but one. Its last value names that spare, for a newcomer."""

    order: Array
    costs: Array
    id_ranks: Array
    slots: Array
    # For each probe, the image's region from 0.
    regions: Array


def empty_heap(size: int, probes: int) -> Heap:
    """A heap of entries that any image beats."""
    entries = size + 1
    costs, slots = np.full(entries, np.inf), np.full(entries, -1, np.int64)
    regions = np.zeros((entries, probes), np.int64)
    return Heap(np.arange(entries), costs, np.zeros(entries, np.int64), slots, regions)


new_heap = helper(empty_heap)


@helper
def _is_worse(costs: Array, id_ranks: Array, one: int, other: int) -> bool:
    same = costs[one] == costs[other]
    return bool(costs[one] > costs[other] or (same and id_ranks[one] > id_ranks[other]))


@helper
def offer(heap: Heap, cost: float, id_rank: int, slot: int, regions: Array) -> float:
    """Let an image in if it beats the worst entry, and return the worst cost now held."""
    order, costs, id_ranks, size = heap.order, heap.costs, heap.id_ranks, len(heap.order) - 1
    entry = order[size]
    costs[entry], id_ranks[entry] = cost, id_rank
    if _is_worse(costs, id_ranks, order[0], entry):
        heap.slots[entry], heap.slots[order[0]] = slot, -1
        for probe in range(len(regions)):
            heap.regions[entry, probe] = regions[probe]
        order[size], node = order[0], 0
        while 2 * node + 1 < size:
            child = 2 * node + 1
            child += child + 1 < size and _is_worse(costs, id_ranks, order[child + 1], order[child])
            if not _is_worse(costs, id_ranks, order[child], entry):
                break
            order[node], node = order[child], child
        order[node] = entry
    return float(costs[order[0]])
