"""Histograms as square roots, and their projection onto a few directions."""

import numpy as np

from intarsia.compute.kernels import Array, Floats2, Ints2, Longs1, kernel
from intarsia.descriptor.measures.histograms import (
    COLOR_BINS,
    TEXTURE_BINS,
    color_counts,
    texture_counts,
)

_TEXTURE_SIZES, _COLOR_SIZES = np.array(TEXTURE_BINS), np.array(COLOR_BINS)


def root_histograms(rgb: Array, lab: Array, labels: Array, count: int) -> tuple[Array, Array]:
    """Texture and colour rows: first the whole picture's, then each region's."""
    return (
        _roots(texture_counts(rgb, labels, count), _TEXTURE_SIZES),
        _roots(color_counts(lab, labels, count), _COLOR_SIZES),
    )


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
