"""What regions show: a model's patch tokens, averaged over each region.

The projections in semantic.npz come from training/semantic.py.
"""

import functools
from importlib import resources

import numpy as np

from intarsia.descriptor.models import unit
from intarsia.layout import Array
from intarsia.rasters import resampled

# Label-map samples along a patch's side; more than the map has, so that no region is missed.
_SAMPLES = 12
_CONTEXT = 0.3


@functools.cache
def projections() -> dict[str, Array]:
    """By model, a matrix with a row per direction, whose last column is an offset."""
    with resources.files(__package__).joinpath("semantic.npz").open("rb") as file:
        return dict(np.load(file))


def region_tokens(tokens: Array, whole: Array, labels: Array, count: int) -> Array:
    """(count, width) unit vectors: (side, side, width) tokens, weighted by the share covered.

    A little of the whole picture's vector is mixed in, since it steadies a small region.
    """
    side = len(tokens)
    fine = resampled(labels, (side * _SAMPLES, side * _SAMPLES)).astype(np.int64)
    cells = np.arange(side * _SAMPLES) // _SAMPLES
    pairs = fine * side**2 + cells[:, None] * side + cells
    covered = np.bincount(pairs.ravel(), minlength=(count + 1) * side**2).reshape(count + 1, -1)
    own = unit(covered[1:].astype(np.float32) @ tokens.reshape(side**2, -1))
    return unit(own + _CONTEXT * whole)


def region_meanings(model: str, tokens: Array, whole: Array, labels: Array, count: int) -> Array:
    """The `semantic.tokens` feature."""
    matrix = projections()[model]
    return unit(region_tokens(tokens, whole, labels, count) @ matrix[:, :-1].T + matrix[:, -1])
