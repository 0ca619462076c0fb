"""The default descriptors: histograms, cut down to the few directions that tell things apart.

The projections in projections.npz come from training/projections.py. They favour what differs
between pictures over what differs within one.
"""

import functools
from importlib import resources

import numpy as np

from intarsia import features
from intarsia.descriptor.histograms import COLOR_BINS, TEXTURE_BINS, color_counts, texture_counts
from intarsia.kernels import Array, Floats2, Ints2, Longs1, kernel

_TEXTURE_SIZES, _COLOR_SIZES = np.array(TEXTURE_BINS), np.array(COLOR_BINS)


@functools.cache
def projections() -> dict[str, Array]:
    """By name, a matrix with a row per direction, whose last column is an offset."""
    with resources.files(__package__).joinpath("projections.npz").open("rb") as file:
        return dict(np.load(file))


def root_histograms(rgb: Array, lab: Array, labels: Array, count: int) -> tuple[Array, Array]:
    """Texture and colour rows: first the whole picture's, then each region's."""
    return (
        _roots(texture_counts(rgb, labels, count), _TEXTURE_SIZES),
        _roots(color_counts(lab, labels, count), _COLOR_SIZES),
    )


def describe_richly(
    rgb: Array, lab: Array, labels: Array, count: int, btc: Array
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Whole-image and region features, given the picture's BTC in Kekre's LUV at level 4."""
    texture, color = root_histograms(rgb, lab, labels, count)
    fitted = projections()
    everything = np.concatenate([texture[0], color[0], btc], dtype=np.float32)
    return {features.LOOK.name: project(everything[None], fitted["look"])[0]}, {
        features.PALETTE.name: project(color[1:], fitted["palette"]),
        features.PATTERNS.name: project(texture[1:], fitted["patterns"]),
    }


@kernel
def _roots(counts: Ints2, sizes: Longs1) -> Array:
    """Square roots of shares, whose Euclidean distance is Hellinger's. Row 0 sums all labels."""
    rows = counts.astype(np.float32)
    for label in range(1, len(rows)):
        for column in range(rows.shape[1]):
            rows[0, column] += rows[label, column]
    for label in range(len(rows)):
        start = 0
        for size in sizes:
            histogram, total = rows[label, start : start + size], np.float32(0)
            for column in range(size):
                total += histogram[column]
            for column in range(size):
                histogram[column] = np.sqrt(histogram[column] / max(total, np.float32(1)))
            start += size
    return rows


@kernel
def project(rows: Floats2, matrix: Floats2) -> Array:
    """rows @ matrix[:, :-1].T + matrix[:, -1], with no BLAS threads to wake."""
    out = np.empty((len(rows), len(matrix)), np.float32)
    for row in range(len(rows)):
        for direction in range(len(matrix)):
            total = matrix[direction, rows.shape[1]]
            for column in range(rows.shape[1]):
                total += rows[row, column] * matrix[direction, column]
            out[row, direction] = total
    return out
