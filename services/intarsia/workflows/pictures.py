"""Whatever a Python caller gives as a picture, as an open file."""

import contextlib
import io
import os
import threading
from typing import IO, TYPE_CHECKING, Any, Union, cast

from intarsia.errors import InvalidArgument, require

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL import Image

# An array is rows × columns, with 1, 3 or 4 channels last: RGB, as Pillow and scikit-image have it.
Picture = Union[str, os.PathLike[str], bytes, IO[bytes], "Image.Image", "NDArray[Any]"]

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
# Pillow reads a file when it first must, which goes wrong in two threads at once.
_LOADING = threading.Lock()
_KINDS = "a path, bytes, a file opened with 'rb', a PIL image or an array"


def opened(picture: Picture) -> contextlib.AbstractContextManager[IO[bytes]]:
    """A file that the caller opened stays open."""
    if isinstance(picture, str | os.PathLike):
        return open(picture, "rb")
    if isinstance(picture, bytes | bytearray | memoryview):
        return io.BytesIO(picture)
    if hasattr(picture, "read") and not isinstance(picture, io.TextIOBase):
        return contextlib.nullcontext(cast(IO[bytes], picture))
    from PIL import Image

    if isinstance(picture, Image.Image):
        return _encoded(picture)
    if not hasattr(picture, "__array__"):
        raise InvalidArgument(f"image: must be {_KINDS}, not {type(picture).__name__}")
    return _encoded(_image_of(picture))


def _image_of(given: object) -> Image.Image:
    import numpy as np

    from intarsia.imaging.readers.frame import picture_of

    array = np.asarray(given)
    samples = array[..., None] if array.ndim == 2 else array
    fits = samples.ndim == 3 and samples.shape[2] in _MODES and samples.size
    problem = f"an array must be rows × columns with 1, 3 or 4 channels last, not {array.shape}"
    require(fits, "image", problem)
    require(samples.dtype.kind in "buif", "image", f"an array must hold numbers, not {array.dtype}")
    problem = "an array's values must be from 0 to 1 or to 255; undo any normalising"
    require(np.nanmin(samples) > -0.1, "image", problem)
    return picture_of(samples, _MODES[samples.shape[2]])


def _encoded(image: Image.Image) -> IO[bytes]:
    """Without loss or compression, and with the profile and the orientation."""
    from PIL import ImageOps

    require(image.width and image.height, "image", "has no pixels")
    with _LOADING:
        image.load()
    upright = ImageOps.exif_transpose(image)
    if upright.mode in ("P", "PA", "HSV", "YCbCr", "RGBa") or "transparency" in upright.info:
        upright = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    upright.save(file := io.BytesIO(), "TIFF", compression="raw")
    file.seek(0)
    return file
