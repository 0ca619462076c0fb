"""The eight ways to mirror or turn a picture."""

import numpy as np
from PIL import Image

from intarsia.domain.features import Array

# Whether to transpose, and then whether to flip rows and columns.
Way = tuple[bool, bool, bool]
WAYS: list[Way] = [(t, v, h) for t in (False, True) for v in (False, True) for h in (False, True)]
_STEPS = Image.Transpose.TRANSPOSE, Image.Transpose.FLIP_TOP_BOTTOM, Image.Transpose.FLIP_LEFT_RIGHT


def turned_grids(grids: Array, way: Way) -> Array:
    """Of (count, side, side) values."""
    grids = grids.swapaxes(1, 2) if way[0] else grids
    return grids[:, :: -1 if way[1] else 1, :: -1 if way[2] else 1]


def turned(image: Image.Image, way: Way) -> Image.Image:
    for step in (step for step, taken in zip(_STEPS, way, strict=True) if taken):
        image = image.transpose(step)
    return image


def errors(first: Array, second: Array) -> Array:
    """(count, ways): the root mean square difference of each pair of grids, the second turned."""
    squared = [((first - turned_grids(second, way)) ** 2).mean(axis=(1, 2)) for way in WAYS]
    found: Array = np.sqrt(np.stack(squared, axis=1))
    return found
