"""Cameras' RAW files, through LibRaw: the camera's preview, or else the sensor's data."""

import contextlib
import io
from typing import Any

import rawpy
from PIL import Image

from intarsia.imaging.facts import embedded
from intarsia.imaging.formats import BadImage, UnsupportedFile
from intarsia.imaging.readers import pillow
from intarsia.imaging.readers.frame import Frame, Reading, picture_of

# LibRaw's turns as EXIF's orientations.
_ORIENTATIONS = 1, 2, 4, 3, 5, 8, 6, 7
_UNSUPPORTED = rawpy.LibRawFileUnsupportedError, rawpy.NotSupportedError


def read(reading: Reading) -> Frame:
    reading.file.seek(0)
    data = reading.file.read()
    try:
        with rawpy.imread(io.BytesIO(data)) as raw:
            size, orientation = _size_of(raw.sizes), _ORIENTATIONS[raw.sizes.flip & 7]
            reading.reserve(*size, len(data) // 4)
            if not (frame := _preview(raw, reading, size)):
                reading.reserve(*size, 2 * size[0] * size[1])
                samples = raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0)
                image = picture_of(samples, "RGB" if samples.shape[2] == 3 else "L")
                frame = Frame(image, size, embedded.Blocks())
    except _UNSUPPORTED:
        raise UnsupportedFile("this camera's RAW is not supported") from None
    blocks = embedded.blocks_in_raw(data)
    frame.blocks = blocks if blocks.exif else frame.blocks
    if (frame.image.width - frame.image.height) * (size[0] - size[1]) < 0:
        size, orientation = size[::-1], 1  # The camera has turned its preview.
    frame.size, frame.orientation = size, orientation
    return frame


def _size_of(sizes: Any) -> tuple[int, int]:
    return (
        (sizes.crop_width, sizes.crop_height)
        if sizes.crop_width and sizes.crop_height
        else (sizes.width, sizes.height)
    )


def _preview(raw: Any, reading: Reading, size: tuple[int, int]) -> Frame | None:
    """None unless there is a sound one that is large enough."""
    with contextlib.suppress(rawpy.LibRawError, OSError, SyntaxError, BadImage):
        preview = raw.extract_thumb()
        if preview.format == rawpy.ThumbFormat.JPEG:
            frame = pillow.read(reading._replace(file=io.BytesIO(preview.data), format="jpeg"))
        else:
            image = Image.fromarray(preview.data.squeeze())
            frame = Frame(image, image.size, embedded.Blocks())
        if max(frame.size) >= min(reading.long_side, max(size) // 2):
            return frame
    return None
