"""Multilevel block truncation coding (Kekre, Thepade and Sanas) in ten colour spaces."""

import numpy as np

from intarsia.compute.kernels import Array, Bytes3, Doubles1, Longs2, helper, kernel
from intarsia.descriptor.measures.spaces import WHOLE_NUMBER_SPACES, planes_in

LEVELS = 4
_NODES = 2 ** (LEVELS + 1) - 1
# Whole-number planes lie within ±_OFFSET.
_OFFSET = 768


def multilevel_btc(rgb: Array, space: str) -> list[Array]:
    """The vectors of levels 1 to 4 of an (H, W, 3) picture.

    Level n holds 2ⁿ means for each plane in turn, from its lowest part to its highest.
    """
    if space in WHOLE_NUMBER_SPACES:
        tree = _whole_number_means(rgb, WHOLE_NUMBER_SPACES[space])
    else:
        ones = np.ones(rgb.size // 3)
        tree = np.array([_plane_means(plane, ones) for plane in planes_in(rgb, space)])
    return [tree[:, 2**level - 1 : 2 ** (level + 1) - 1].ravel() for level in range(1, LEVELS + 1)]


@helper
def _up_to(values: Array, counts: Array, threshold: float) -> tuple[float, float]:
    count = total = 0.0
    for i in range(len(values)):
        weight = counts[i]
        weight = weight if values[i] <= threshold else 0.0
        count += weight
        total += weight * values[i]
    return count, total


@kernel
def _plane_means(values: Doubles1, counts: Doubles1) -> Array:
    """The means of a binary tree of parts; node i splits at its mean into 2i + 1 and 2i + 2.

    A part is an interval of values, so its count and sum are differences of cumulative ones.
    An empty part takes its parent's mean.
    """
    means = np.empty(_NODES)
    # Count and sum of all values up to a part's lower end, then up to its upper end.
    ends = np.zeros((_NODES, 4))
    ends[0, 2], ends[0, 3] = _up_to(values, counts, np.inf)
    for node in range(_NODES):
        count = ends[node, 2] - ends[node, 0]
        means[node] = (ends[node, 3] - ends[node, 1]) / count if count else means[(node - 1) // 2]
        if node < _NODES // 2:
            lower, upper = 2 * node + 1, 2 * node + 2
            # The margin keeps a value that equals the mean on its lower side despite rounding.
            split = _up_to(values, counts, means[node] + 1e-9)
            for i in range(2):
                ends[lower, i], ends[upper, i + 2] = ends[node, i], ends[node, i + 2]
                ends[lower, i + 2] = ends[upper, i] = split[i] if count else ends[node, i]
    return means


@kernel
def _whole_number_means(rgb: Bytes3, mix: Longs2) -> Array:
    """One pass fills a histogram per plane, and the tree is built from its bins."""
    height, width = rgb.shape[0], rgb.shape[1]
    rows = rgb.reshape(height, width * 3)
    # Neighbours often share a bin, so pixels from the two halves of a row take turns.
    histograms, half = np.zeros((2, 3, 2 * _OFFSET), np.uint32), (width + 1) // 2
    # With an odd width, the last pixel stays 0, which is a bin that no value reaches.
    bins = np.zeros((3, 2 * half), np.uint16)
    red, green, blue = (
        np.empty(width, np.int16),
        np.empty(width, np.int16),
        np.empty(width, np.int16),
    )
    for y in range(height):
        row = rows[y]
        for x in range(width):
            red[x], green[x], blue[x] = row[3 * x], row[3 * x + 1], row[3 * x + 2]
        for plane in range(3):
            r, g, b = np.int16(mix[plane, 0]), np.int16(mix[plane, 1]), np.int16(mix[plane, 2])
            for x in range(width):
                mixed = np.int16(r * red[x]) + np.int16(g * green[x]) + np.int16(b * blue[x])
                bins[plane, x] = mixed + _OFFSET
        for x in range(half):
            for plane in range(3):
                histograms[0, plane, bins[plane, x]] += 1
                histograms[1, plane, bins[plane, np.uint64(x + half)]] += 1
    tree = np.empty((3, _NODES))
    values, counts = np.empty(2 * _OFFSET), np.empty(2 * _OFFSET)
    for plane in range(3):
        used = 0
        for i in range(1, 2 * _OFFSET):
            values[used] = i - _OFFSET
            counts[used] = histograms[0, plane, i] + histograms[1, plane, i]
            used += counts[used] > 0
        means = _plane_means(values[:used], counts[:used])
        for node in range(_NODES):
            tree[plane, node] = means[node]
    return tree
