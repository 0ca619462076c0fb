"""A picture's lightness on an 8 × 8 grid, by which its copies are found."""

import functools

import numpy as np

from intarsia.descriptor.extractor import Extractor, Inputs, Values
from intarsia.domain.features import SIGNATURE, SIGNATURE_SIDE, Array, feature


def _compute(inputs: Inputs) -> Values:
    """The mean L* of each cell, row by row. Mirroring the picture mirrors the result exactly."""
    height, width = inputs.grid
    return {SIGNATURE: (_cells(height) @ inputs.lab(inputs.grid)[0] @ _cells(width).T).ravel()}


@functools.lru_cache(maxsize=256)
def _cells(length: int) -> Array:
    """(SIGNATURE_SIDE, length): the share of each cell that each pixel covers."""
    edges = np.arange(SIGNATURE_SIDE + 1)[:, None] * length / SIGNATURE_SIDE
    covered = np.diff((edges - np.arange(length)).clip(0, 1), axis=0)
    return np.asarray(covered * SIGNATURE_SIDE / length, np.float32)


EXTRACTORS = [
    Extractor(
        "signature", 1, _compute, [feature(SIGNATURE, SIGNATURE_SIDE**2, 0, 0.4, 1, unranked=True)]
    )
]
