"""Which of a model's patches each region covers."""

import numpy as np

from intarsia.domain.features import Array
from intarsia.domain.rasters import resampled

# Label-map samples along a patch's side; more than the map has, so that no region is missed.
_SAMPLES = 12


def covered_patches(labels: Array, count: int, side: int) -> Array:
    """(count, side²): how much of each patch each region covers, in samples."""
    fine = resampled(labels, (side * _SAMPLES, side * _SAMPLES)).astype(np.int64)
    cells = np.arange(side * _SAMPLES) // _SAMPLES
    pairs = fine * side**2 + cells[:, None] * side + cells
    covered = np.bincount(pairs.ravel(), minlength=(count + 1) * side**2).reshape(count + 1, -1)
    return covered[1:].astype(np.float32)
