"""Merges neighbouring regions, weakest boundary first.

A small network, fitted by training/boundaries.py, gives the odds that people would draw a boundary
between two regions. Its weights are a row for each cue, then its biases, then its output weights.
"""

import numpy as np

from intarsia.compute.kernels import Array, Bytes2, Floats2, Floats3, helper, kernel
from intarsia.segmentation.boundaries import (
    ALL_CUES,
    BORDER,
    BOUNDARY_COLUMNS,
    LENGTH,
    PIXEL_CUES,
    REGION_COLUMNS,
    SIZE,
    pixel_cues_into,
    region_graph,
    token_cues_into,
)

f32 = np.float32
HIDDEN = 16
NO_TOKENS = np.zeros((0, 0), np.float32)
# Added to log odds, so that costs are above 0.
_LIFT = f32(64)


@helper
def _cost(weights: Array, cues: Array) -> np.float32:
    """The network's log odds, lifted."""
    total, biases, outputs = f32(0), np.uint64(len(weights) - 2), np.uint64(len(weights) - 1)
    if biases == PIXEL_CUES:
        # Loops of a known length compile to a few vector instructions.
        for unit in range(HIDDEN):
            value = weights[PIXEL_CUES, unit]
            for cue in range(PIXEL_CUES):
                value += cues[cue] * weights[cue, unit]
            total += (value + abs(value)) * weights[outputs, unit]  # Twice its positive part.
    else:
        for unit in range(weights.shape[1]):
            value = weights[biases, unit]
            for cue in range(ALL_CUES):
                value += cues[cue] * weights[cue, unit]
            total += (value + abs(value)) * weights[outputs, unit]
    return max(total * f32(0.5) + _LIFT, f32(0))


@helper
def _least(costs: Array) -> int:
    """The first of the lowest. Floats above 0 sort as their bits do, and integers vectorise."""
    bits, lowest = costs.view(np.int32), np.int64(2**62)
    for edge in range(len(bits)):
        lowest = min(lowest, np.int64(bits[edge]) << 16 | edge)
    return int(lowest & 0xFFFF)


@helper
def _weakest_of_small(costs: Array, nodes: Array, ends: Array, min_area: float) -> int:
    """The weakest boundary of a region under `min_area`, or −1."""
    weakest, lowest = -1, f32(np.inf)
    for edge in range(len(costs)):
        smaller = min(nodes[ends[edge, 0], SIZE], nodes[ends[edge, 1], SIZE])
        if costs[edge] < lowest and smaller < min_area:
            weakest, lowest = edge, costs[edge]
    return weakest


@helper
def _relabelled(labels: Array, merged_into: Array) -> Array:
    """The labels of the regions that are left, from 1. A region merges only into an earlier one."""
    numbers, last = np.zeros(len(merged_into) + 1, np.uint8), 0
    for region in range(len(merged_into)):
        is_left = merged_into[region] == region
        last += is_left
        numbers[region + 1] = last if is_left else numbers[merged_into[region] + 1]
    result = np.empty(labels.shape, np.uint8)
    flat, out = labels.reshape(-1), result.reshape(-1)
    for i in range(len(flat)):
        out[i] = numbers[flat[i]]
    return result


@kernel
def merge(
    planes: Floats3,
    labels: Bytes2,
    count: int,
    region_tokens: Floats2,
    weights: Floats2,
    log_odds: float,
    min_area: float,
    most: int,
) -> Array:
    """New labels, once every boundary left has these log odds of being real.

    Merging goes on past that while a region is under `min_area` or there are more than `most`.
    Every pixel must have a label from 1 to `count`. `region_tokens` is NO_TOKENS, or as
    `token_cues_into` describes.
    """
    nodes, edges, ends, between = region_graph(planes, labels, count)
    tokens, cues = region_tokens.copy(), np.empty(ALL_CUES, np.float32)
    costs = np.empty(len(edges), np.float32)
    for edge in range(len(edges)):
        pixel_cues_into(nodes, ends[edge, 0], ends[edge, 1], edges, edge, cues)
        if tokens.size:
            token_cues_into(nodes, ends[edge, 0], ends[edge, 1], tokens, cues)
        costs[edge] = _cost(weights, cues)
    merged_into = np.arange(count)
    for left in range(count, 1, -1):
        weakest = _least(costs)
        if costs[weakest] >= log_odds + _LIFT and left <= most:
            weakest = _weakest_of_small(costs, nodes, ends, min_area)
        if weakest < 0 or costs[weakest] == np.inf:
            break
        a, b = min(ends[weakest, 0], ends[weakest, 1]), max(ends[weakest, 0], ends[weakest, 1])
        merged_into[b], costs[weakest] = a, np.inf
        for column in range(REGION_COLUMNS):
            nodes[a, column] += nodes[b, column]
        for column in range(tokens.shape[1]):
            tokens[a, column] += tokens[b, column]
        nodes[a, BORDER] = max(nodes[a, BORDER] - 2 * edges[weakest, LENGTH], 1e-6)
        between[a, b] = between[b, a] = -1
        for other in range(count):
            kept, moved = between[a, other], between[b, other]
            if kept & moved < 0:
                continue
            if moved >= 0 and kept >= 0:
                for column in range(BOUNDARY_COLUMNS):
                    edges[kept, column] += edges[moved, column]
                costs[moved] = np.inf
            elif moved >= 0:
                kept = between[a, other] = between[other, a] = moved
                ends[kept, 0], ends[kept, 1] = a, other
            between[other, b] = -1
            pixel_cues_into(nodes, a, other, edges, kept + 0, cues)
            if tokens.size:
                token_cues_into(nodes, a, other, tokens, cues)
            costs[kept] = _cost(weights, cues)
    return _relabelled(labels, merged_into)
