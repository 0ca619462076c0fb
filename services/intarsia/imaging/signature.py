"""A picture's lightness on an 8 × 8 grid, by which its copies are found."""

import functools

import numpy as np
from numpy.typing import NDArray

SIDE = 8


def signature(lightness: NDArray[np.float32]) -> NDArray[np.float32]:
    """The mean of each cell, row by row. Mirroring the plane mirrors the result exactly."""
    height, width = lightness.shape
    return (_cells(height) @ lightness @ _cells(width).T).ravel()


@functools.lru_cache(maxsize=256)
def _cells(length: int) -> NDArray[np.float32]:
    """(SIDE, length): the share of each cell that each pixel covers."""
    edges = np.arange(SIDE + 1)[:, None] * length / SIDE
    covered = np.diff((edges - np.arange(length)).clip(0, 1), axis=0)
    return np.asarray(covered * SIDE / length, np.float32)
