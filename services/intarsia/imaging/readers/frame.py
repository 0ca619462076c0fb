"""What a reader is given, and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
from PIL import Image

from intarsia.domain.features import Array
from intarsia.imaging.facts.embedded import Blocks
from intarsia.imaging.normalise import STRIP_PIXELS, Box, white_among
from intarsia.imaging.signals import Signal


class Reading(NamedTuple):
    """`reserve` takes a width, a height and the pixels to be held, and comes before decoding."""

    file: IO[bytes]
    format: str
    long_side: int
    reserve: Callable[[int, int, int], None]


@dataclass
class Frame:
    """A picture as it is stored: perhaps not upright, and perhaps smaller than its `size`."""

    image: Image.Image
    size: tuple[int, int]
    blocks: Blocks
    orientation: int = 1
    # The part of `image` that is the picture.
    box: Box | None = None
    signal: Signal | None = None


def picture_of(samples: Array, mode: str, white: float | None = None) -> Image.Image:
    """Rows × columns × channels of any type as an 8-bit picture, with no large copy between."""
    if white is None and samples.dtype.kind in "bu" and samples.dtype.itemsize <= 2:
        white = 1 if samples.dtype.kind == "b" else np.iinfo(samples.dtype).max
    elif white is None:
        white = white_among(samples)
    height, width = samples.shape[:2]
    picture, rows = Image.new(mode, (width, height), None), max(1, STRIP_PIXELS // 4 // width)
    for top in range(0, height, rows):
        levels = samples[top : top + rows]
        if white != 255 or levels.dtype != np.uint8:
            levels = np.nan_to_num(levels * np.float32(255 / white) + 0.5).clip(0, 255)
        data = levels.astype(np.uint8).tobytes()
        picture.paste(Image.frombytes(mode, (width, len(levels)), data), (0, top))
    return picture
