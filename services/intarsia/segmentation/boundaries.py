"""The graph of regions and the boundaries between them, and the cues that describe a boundary."""

import numpy as np

from intarsia.compute.kernels import Array, Bytes2, Floats3, generic, helper, kernel
from intarsia.imaging.planes import blur_into, gradients
from intarsia.imaging.sums import AREA, PLANES, X, Y, region_means

f32 = np.float32

# The planes of `pixel_planes`. All but the last are also the first columns of a region's sums.
L, A, B, L_SQUARED, CHROMA_SQUARED, DETAIL, SLOPE_X, SLOPE_Y, COLOR_DETAIL, COARSE_SLOPE = range(10)
_SUMMED_PLANES = COARSE_SLOPE
# The other columns of a region's sums, and their number.
SIZE, BORDER, CENTRE_X, CENTRE_Y, REGION_COLUMNS = range(_SUMMED_PLANES, _SUMMED_PLANES + 5)
# The columns of a boundary's sums, and their number.
LENGTH, LIGHTNESS_STEP, COLOR_STEP, SLOPE_ALONG, BOUNDARY_COLUMNS = range(5)
# The cues that pixels give, and their number. "Least" and "most" are of the two sides.
(
    LEAST_SIZE, MOST_SIZE, LIGHTNESS_GAP, COLOR_GAP, LEAST_SPREAD, MOST_SPREAD, COLOR_SPREAD,
    SHARED_BORDER, LEAST_DETAIL, MOST_DETAIL, GRAIN_GAP, ONE_ABOVE_OTHER, BOTH_COLOR_DETAIL,
    MEAN_LIGHTNESS_STEP, MEAN_COLOR_STEP, MEAN_SLOPE, PIXEL_CUES,
) = range(17)  # fmt: skip
# The cues that follow where there are tokens, and the number of all.
COSINE, CENTRED_COSINE, LEAST_LENGTH, MOST_LENGTH, TOKEN_GAP, ALL_CUES = range(
    PIXEL_CUES, PIXEL_CUES + 6
)


@kernel
def pixel_planes(lab: Floats3, smooth: Floats3) -> Array:
    """The planes named above, from a picture's L*a*b* and its smoothed form."""
    _, height, width = lab.shape
    size = height * width
    coarse, coarser = np.empty((height, width), np.float32), np.empty((height, width), np.float32)
    blur_into(smooth[L], coarse, 1.0)
    blur_into(coarse, coarser, 1.0)
    slopes = gradients(lab[L]).reshape(2, size)
    coarse_slopes = gradients(coarser).reshape(2, size)
    blur_into(lab[L], coarse, 1.0)
    raw, colors, blurred = lab.reshape(3, size), smooth.reshape(3, size), coarse.reshape(size)
    planes = np.empty((COARSE_SLOPE + 1, size), np.float32)
    for plane in range(3):
        for i in range(size):
            planes[plane, i] = colors[plane, i]
    for i in range(size):
        planes[L_SQUARED, i] = colors[L, i] * colors[L, i]
    for i in range(size):
        planes[CHROMA_SQUARED, i] = colors[A, i] * colors[A, i] + colors[B, i] * colors[B, i]
    for i in range(size):
        planes[DETAIL, i] = np.sqrt(abs(raw[L, i] - blurred[i]))
    for axis in range(2):
        for i in range(size):
            planes[SLOPE_X + axis, i] = np.sqrt(abs(slopes[axis, i]))
    for i in range(size):
        change = abs(raw[A, i] - colors[A, i]) + abs(raw[B, i] - colors[B, i])
        planes[COLOR_DETAIL, i] = np.sqrt(change)
    for i in range(size):
        planes[COARSE_SLOPE, i] = np.sqrt(coarse_slopes[0, i] ** 2 + coarse_slopes[1, i] ** 2)
    return planes.reshape(-1, height, width)


@kernel
def region_graph(planes: Floats3, labels: Bytes2, count: int) -> tuple[Array, Array, Array, Array]:
    """Sums per region, sums and ends per boundary, and each pair's boundary (or −1), from 0.

    Sizes and lengths are relative to the picture, so that a network fits any.
    """
    height, width = labels.shape
    means = region_means(planes[:_SUMMED_PLANES], labels, count)
    side = np.sqrt(height * width)
    nodes = np.zeros((count, REGION_COLUMNS), np.float32)
    for region in range(count):
        share = means[region, AREA] / (height * width)
        for plane in range(_SUMMED_PLANES):
            nodes[region, plane] = means[region, PLANES + plane] * share
        nodes[region, SIZE] = share
        nodes[region, CENTRE_X] = means[region, X] / side * share
        nodes[region, CENTRE_Y] = means[region, Y] / side * share
    between = np.full((count, count), -1, np.int16)
    pairs = count * (count - 1) // 2
    edges, ends = np.empty((pairs, BOUNDARY_COLUMNS), np.float32), np.empty((pairs, 2), np.int64)
    flat, values = labels.reshape(-1), planes.reshape(len(planes), -1)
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
                da, db = values[A, here] - values[A, there], values[B, here] - values[B, there]
                slope = values[COARSE_SLOPE, here] + values[COARSE_SLOPE, there]
                edges[edge, LENGTH] += unit
                edges[edge, LIGHTNESS_STEP] += unit * np.sqrt(
                    abs(values[L, here] - values[L, there])
                )
                edges[edge, COLOR_STEP] += unit * np.sqrt(abs(da) + abs(db))
                edges[edge, SLOPE_ALONG] += unit * np.sqrt(slope)
    for boundary in range(used):
        for end in range(2):
            nodes[ends[boundary, end], BORDER] += edges[boundary, LENGTH]
    return nodes, edges[:used], ends[:used], between


@helper
def pixel_cues_into(nodes: Array, a: int, b: int, edges: Array, edge: int, out: Array) -> None:
    """What pixels say of the boundary between two regions. Square roots tame the ranges."""
    if nodes[a, SIZE] > nodes[b, SIZE]:
        a, b = b, a
    per_a, per_b = f32(1) / nodes[a, SIZE], f32(1) / nodes[b, SIZE]
    la, lb = nodes[a, L] * per_a, nodes[b, L] * per_b
    aa, ab = nodes[a, A] * per_a, nodes[b, A] * per_b
    ba, bb = nodes[a, B] * per_a, nodes[b, B] * per_b
    spread_a = np.sqrt(abs(nodes[a, L_SQUARED] * per_a - la * la))
    spread_b = np.sqrt(abs(nodes[b, L_SQUARED] * per_b - lb * lb))
    color_variance_a = abs(nodes[a, CHROMA_SQUARED] * per_a - aa * aa - ba * ba)
    color_variance_b = abs(nodes[b, CHROMA_SQUARED] * per_b - ab * ab - bb * bb)
    detail_a, detail_b = nodes[a, DETAIL] * per_a, nodes[b, DETAIL] * per_b
    grain_a = (nodes[a, SLOPE_X] - nodes[a, SLOPE_Y]) * per_a
    grain_b = (nodes[b, SLOPE_X] - nodes[b, SLOPE_Y]) * per_b
    across = abs(nodes[a, CENTRE_X] * per_a - nodes[b, CENTRE_X] * per_b)
    down = abs(nodes[a, CENTRE_Y] * per_a - nodes[b, CENTRE_Y] * per_b)
    out[LEAST_SIZE], out[MOST_SIZE] = np.sqrt(nodes[a, SIZE]), np.sqrt(nodes[b, SIZE])
    out[LIGHTNESS_GAP], out[COLOR_GAP] = abs(la - lb), np.sqrt((aa - ab) ** 2 + (ba - bb) ** 2)
    out[LEAST_SPREAD], out[MOST_SPREAD] = min(spread_a, spread_b), max(spread_a, spread_b)
    out[COLOR_SPREAD] = np.sqrt(color_variance_a + color_variance_b)
    out[SHARED_BORDER] = edges[edge, LENGTH] / min(nodes[a, BORDER], nodes[b, BORDER])
    for cue in range(SHARED_BORDER + 1):
        out[cue] = np.sqrt(out[cue])
    out[LEAST_DETAIL], out[MOST_DETAIL] = min(detail_a, detail_b), max(detail_a, detail_b)
    out[GRAIN_GAP] = abs(grain_a - grain_b)
    out[ONE_ABOVE_OTHER] = down / (across + down + f32(1e-3))
    out[BOTH_COLOR_DETAIL] = nodes[a, COLOR_DETAIL] * per_a + nodes[b, COLOR_DETAIL] * per_b
    per_length = f32(1) / edges[edge, LENGTH]
    out[MEAN_LIGHTNESS_STEP] = edges[edge, LIGHTNESS_STEP] * per_length
    out[MEAN_COLOR_STEP] = edges[edge, COLOR_STEP] * per_length
    out[MEAN_SLOPE] = edges[edge, SLOPE_ALONG] * per_length


@helper
def token_cues_into(nodes: Array, a: int, b: int, tokens: Array, out: Array) -> None:
    """How the two sides' mean tokens compare, also once the picture's mean is taken off both.

    `tokens` has each region's mean times its size, and the picture's mean as its last row.
    """
    per_a, per_b = f32(1) / nodes[a, SIZE], f32(1) / nodes[b, SIZE]
    aa = ab = bb = centred_aa = centred_ab = centred_bb = f32(1e-6)
    for i in range(tokens.shape[1]):
        one, other, mean = tokens[a, i] * per_a, tokens[b, i] * per_b, tokens[len(tokens) - 1, i]
        aa, ab, bb = aa + one * one, ab + one * other, bb + other * other
        one, other = one - mean, other - mean
        centred_aa, centred_bb = centred_aa + one * one, centred_bb + other * other
        centred_ab += one * other
    out[COSINE] = ab / np.sqrt(aa * bb)
    out[CENTRED_COSINE] = centred_ab / np.sqrt(centred_aa * centred_bb)
    out[LEAST_LENGTH], out[MOST_LENGTH] = np.sqrt(min(aa, bb)), np.sqrt(max(aa, bb))
    out[TOKEN_GAP] = np.sqrt(abs(aa + bb - f32(2) * ab))


@generic
def all_cues(nodes: Array, edges: Array, ends: Array, tokens: Array) -> Array:
    """A row of cues for each boundary of a `region_graph`, to fit a network on."""
    cues = np.empty((len(edges), ALL_CUES if tokens.size else PIXEL_CUES), np.float32)
    for edge in range(len(edges)):
        pixel_cues_into(nodes, ends[edge, 0], ends[edge, 1], edges, edge, cues[edge])
        if tokens.size:
            token_cues_into(nodes, ends[edge, 0], ends[edge, 1], tokens, cues[edge])
    return cues
