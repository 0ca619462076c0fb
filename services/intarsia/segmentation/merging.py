"""Merges neighbouring regions, weakest boundary first.

A small network, fitted by training/boundaries.py, gives the odds that people would draw a boundary
between two regions, from their sizes, colours and textures and from the edge between them.
"""

import functools
from importlib import resources

import numpy as np

from intarsia.imaging.planes import blur_into, gradients
from intarsia.imaging.sums import AREA, PLANES, X, Y, region_means
from intarsia.kernels import Array, Bytes2, Floats2, Floats3, generic, helper, kernel

f32 = np.float32
CUES, HIDDEN = 16, 16
# A region's sums: its pixel planes first, then these.
_SIZE, _BORDER, _X, _Y, _NODE = 9, 10, 11, 12, 13
# A boundary's sums: its length, steps in lightness and colour across it, and coarse slope along it.
_EDGE = 4
# Added to log odds, so that costs are above 0.
_LIFT = f32(64)


@functools.cache
def network() -> Array:
    """(CUES + 2, HIDDEN): the first layer, its bias, and the output weights."""
    with resources.files(__package__).joinpath("boundaries.npy").open("rb") as file:
        weights: Array = np.load(file)
    return weights


@kernel
def pixel_planes(lab: Floats3, smooth: Floats3) -> Array:
    """Smoothed colour, its squares, detail, slopes along x and y, colour detail, coarse slope."""
    _, height, width = lab.shape
    size = height * width
    coarse, coarser = np.empty((height, width), np.float32), np.empty((height, width), np.float32)
    blur_into(smooth[0], coarse, 1.0)
    blur_into(coarse, coarser, 1.0)
    slopes = gradients(lab[0]).reshape(2, size)
    coarse_slopes = gradients(coarser).reshape(2, size)
    blur_into(lab[0], coarse, 1.0)
    raw, colors, blurred = lab.reshape(3, size), smooth.reshape(3, size), coarse.reshape(size)
    planes = np.empty((10, size), np.float32)
    for plane in range(3):
        for i in range(size):
            planes[plane, i] = colors[plane, i]
    for i in range(size):
        planes[3, i] = colors[0, i] * colors[0, i]
    for i in range(size):
        planes[4, i] = colors[1, i] * colors[1, i] + colors[2, i] * colors[2, i]
    for i in range(size):
        planes[5, i] = np.sqrt(abs(raw[0, i] - blurred[i]))
    for axis in range(2):
        for i in range(size):
            planes[6 + axis, i] = np.sqrt(abs(slopes[axis, i]))
    for i in range(size):
        planes[8, i] = np.sqrt(abs(raw[1, i] - colors[1, i]) + abs(raw[2, i] - colors[2, i]))
    for i in range(size):
        planes[9, i] = np.sqrt(coarse_slopes[0, i] ** 2 + coarse_slopes[1, i] ** 2)
    return planes.reshape(10, height, width)


@kernel
def region_graph(planes: Floats3, labels: Bytes2, count: int) -> tuple[Array, Array, Array, Array]:
    """Sums per region, sums and ends per boundary, and each pair's boundary (or −1), from 0.

    Sizes and lengths are relative to the picture, so that the network fits any.
    """
    height, width = labels.shape
    means = region_means(planes[:9], labels, count)
    side = np.sqrt(height * width)
    nodes = np.zeros((count, _NODE), np.float32)
    for region in range(count):
        share = means[region, AREA] / (height * width)
        for plane in range(9):
            nodes[region, plane] = means[region, PLANES + plane] * share
        nodes[region, _SIZE] = share
        nodes[region, _X] = means[region, X] / side * share
        nodes[region, _Y] = means[region, Y] / side * share
    between = np.full((count, count), -1, np.int16)
    pairs = count * (count - 1) // 2
    edges, ends = np.empty((pairs, _EDGE), np.float32), np.empty((pairs, 2), np.int64)
    flat, values = labels.reshape(-1), planes.reshape(10, -1)
    crossings = np.empty(2 * width, np.uint64)
    used, unit = 0, f32(1 / side)
    for y in range(height):
        for offset in (1, width):
            found, step = np.uint64(0), np.uint64(offset)
            stop = width - 1 if offset == 1 and width > 1 else width * (y + 1 < height)
            for at in range(np.uint64(y * width), np.uint64(y * width + stop)):
                crossings[found] = at
                found += np.uint64(flat[at] != flat[at + step])
            for crossing in range(found):
                here = crossings[crossing]
                there = here + step
                a, b = np.uint64(flat[here] - 1), np.uint64(flat[there] - 1)
                if between[a, b] < 0:
                    between[a, b] = between[b, a] = used
                    ends[used, 0], ends[used, 1] = a, b
                    edges[used] = 0
                    used += 1
                edge = np.uint64(between[a, b])
                da, db = values[1, here] - values[1, there], values[2, here] - values[2, there]
                edges[edge, 0] += unit
                edges[edge, 1] += unit * np.sqrt(abs(values[0, here] - values[0, there]))
                edges[edge, 2] += unit * np.sqrt(abs(da) + abs(db))
                edges[edge, 3] += unit * np.sqrt(values[9, here] + values[9, there])
    for boundary in range(used):
        for end in range(2):
            nodes[ends[boundary, end], _BORDER] += edges[boundary, 0]
    return nodes, edges[:used], ends[:used], between


@helper
def _cues_into(nodes: Array, a: int, b: int, edges: Array, edge: int, out: Array) -> None:
    """What the network knows of the boundary between two regions. Square roots tame the ranges."""
    if nodes[a, _SIZE] > nodes[b, _SIZE]:
        a, b = b, a
    per_a, per_b = f32(1) / nodes[a, _SIZE], f32(1) / nodes[b, _SIZE]
    per_length = f32(1) / edges[edge, 0]
    la, lb = nodes[a, 0] * per_a, nodes[b, 0] * per_b
    aa, ab, ba, bb = (
        nodes[a, 1] * per_a,
        nodes[b, 1] * per_b,
        nodes[a, 2] * per_a,
        nodes[b, 2] * per_b,
    )
    spread_a = np.sqrt(abs(nodes[a, 3] * per_a - la * la))
    spread_b = np.sqrt(abs(nodes[b, 3] * per_b - lb * lb))
    color_spread = abs(nodes[a, 4] * per_a - aa * aa - ba * ba) + abs(
        nodes[b, 4] * per_b - ab * ab - bb * bb
    )
    detail_a, detail_b = nodes[a, 5] * per_a, nodes[b, 5] * per_b
    grain_a, grain_b = (nodes[a, 6] - nodes[a, 7]) * per_a, (nodes[b, 6] - nodes[b, 7]) * per_b
    across = abs(nodes[a, _X] * per_a - nodes[b, _X] * per_b)
    down = abs(nodes[a, _Y] * per_a - nodes[b, _Y] * per_b)
    out[0], out[1] = np.sqrt(nodes[a, _SIZE]), np.sqrt(nodes[b, _SIZE])
    out[2], out[3] = abs(la - lb), np.sqrt((aa - ab) ** 2 + (ba - bb) ** 2)
    out[4], out[5] = min(spread_a, spread_b), max(spread_a, spread_b)
    out[6] = np.sqrt(color_spread)
    out[7] = edges[edge, 0] / min(nodes[a, _BORDER], nodes[b, _BORDER])
    for cue in range(8):
        out[cue] = np.sqrt(out[cue])
    out[8], out[9], out[10] = (
        min(detail_a, detail_b),
        max(detail_a, detail_b),
        abs(grain_a - grain_b),
    )
    out[11] = down / (across + down + f32(1e-3))
    out[12] = nodes[a, 8] * per_a + nodes[b, 8] * per_b
    for cue in range(1, _EDGE):
        out[12 + cue] = edges[edge, cue] * per_length


@generic
def all_cues(nodes: Array, edges: Array, ends: Array) -> Array:
    """A row of cues for each boundary of a `region_graph`, to fit the network on."""
    cues = np.empty((len(edges), CUES), np.float32)
    for edge in range(len(edges)):
        _cues_into(nodes, ends[edge, 0], ends[edge, 1], edges, edge, cues[edge])
    return cues


@helper
def _log_odds(weights: Array, cues: Array) -> np.float32:
    total = f32(0)
    for unit in range(HIDDEN):
        value = weights[CUES, unit]
        for cue in range(CUES):
            value += cues[cue] * weights[cue, unit]
        total += (value + abs(value)) * weights[CUES + 1, unit]  # Twice its positive part.
    return total * f32(0.5)


@helper
def _least(costs: Array) -> int:
    """The first of the lowest. Floats above 0 sort as their bits do, and integers vectorise."""
    bits, lowest = costs.view(np.int32), np.int64(2**62)
    for edge in range(len(bits)):
        lowest = min(lowest, np.int64(bits[edge]) << 16 | edge)
    return int(lowest & 0xFFFF)


@kernel
def merge(
    planes: Floats3,
    labels: Bytes2,
    count: int,
    weights: Floats2,
    log_odds: float,
    min_area: float,
    most: int,
) -> Array:
    """New labels, once every boundary left has these log odds of being real.

    Merging goes on past that while a region is under `min_area` or there are more than `most`.
    Every pixel must have a label from 1 to `count`.
    """
    nodes, edges, ends, between = region_graph(planes, labels, count)
    cues = np.empty(CUES, np.float32)
    costs = np.empty(len(edges), np.float32)
    for edge in range(len(edges)):
        _cues_into(nodes, ends[edge, 0], ends[edge, 1], edges, edge, cues)
        costs[edge] = max(_log_odds(weights, cues) + _LIFT, f32(0))
    merged_into = np.arange(count)
    for left in range(count, 1, -1):
        weakest = _least(costs)
        lowest = costs[weakest]
        if lowest >= log_odds + _LIFT and left <= most:
            lowest = f32(np.inf)
            for edge in range(len(costs)):
                smaller = min(nodes[ends[edge, 0], _SIZE], nodes[ends[edge, 1], _SIZE])
                if costs[edge] < lowest and smaller < min_area:
                    weakest, lowest = edge, costs[edge]
        if lowest == np.inf:
            break
        a, b = min(ends[weakest, 0], ends[weakest, 1]), max(ends[weakest, 0], ends[weakest, 1])
        merged_into[b], costs[weakest] = a, np.inf
        for column in range(_NODE):
            nodes[a, column] += nodes[b, column]
        nodes[a, _BORDER] = max(nodes[a, _BORDER] - 2 * edges[weakest, 0], 1e-6)
        between[a, b] = between[b, a] = -1
        for other in range(count):
            kept, moved = between[a, other], between[b, other]
            if kept & moved < 0:
                continue
            if moved >= 0 and kept >= 0:
                for column in range(_EDGE):
                    edges[kept, column] += edges[moved, column]
                costs[moved] = np.inf
            elif moved >= 0:
                kept = between[a, other] = between[other, a] = moved
                ends[kept, 0], ends[kept, 1] = a, other
            between[other, b] = -1
            _cues_into(nodes, a, other, edges, kept + 0, cues)
            costs[kept] = max(_log_odds(weights, cues) + _LIFT, f32(0))
    numbers, last = np.zeros(count + 1, np.uint8), 0
    for region in range(count):
        last += merged_into[region] == region
        numbers[region + 1] = (
            last if merged_into[region] == region else numbers[merged_into[region] + 1]
        )
    result = np.empty(labels.shape, np.uint8)
    flat, out = labels.reshape(-1), result.reshape(-1)
    for i in range(len(flat)):
        out[i] = numbers[flat[i]]
    return result
