"""A file's bytes to a small, upright sRGB picture and its facts."""

import contextlib
import functools
import importlib
import math
import struct
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import IO, Any, cast

from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from intarsia.domain.limits import DECODED_PIXEL_BUDGET, MAX_PIXELS, MAX_SIDE, WORKING_SIDE
from intarsia.domain.rasters import fitted
from intarsia.imaging import formats
from intarsia.imaging.formats import BadImage, UnsupportedFile
from intarsia.imaging.normalise import to_working_srgb
from intarsia.v1.analysis_pb2 import Pixels

_TOO_LARGE = f"past the limit of {MAX_PIXELS // 10**6} megapixels and {MAX_SIDE:,} pixels a side"
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Peak memory per pixel, in units of Pillow's own four bytes.
_DECODER_COST = {"webp": 4, "avif": 3, "heic": 3, "jpeg2000": 5}


@dataclass(frozen=True)
class Decoded:
    """A working image, and the facts of the file that it came from."""

    working: Image.Image
    width: int
    height: int
    format: str
    taken: datetime | None

    def pixels(self) -> Pixels:
        width, height = self.working.size
        return Pixels(width=width, height=height, rgb=self.working.tobytes())


class _PixelBudget:
    """Makes decoders wait, in turn, while too many pixels are in memory."""

    def __init__(self, size: int) -> None:
        self._size = self._free = size
        self._changed = threading.Condition()
        self._turn = threading.Lock()

    @contextlib.contextmanager
    def hold(self, pixels: int) -> Iterator[None]:
        pixels = min(pixels, self._size)
        with self._turn, self._changed:
            self._changed.wait_for(lambda: self._free >= pixels)
            self._free -= pixels
        try:
            yield
        finally:
            with self._changed:
                self._free += pixels
                self._changed.notify()


_budget = _PixelBudget(DECODED_PIXEL_BUDGET)


def decode(file: IO[bytes], name: str = "", long_side: int = WORKING_SIDE) -> Decoded:
    """Decode the first frame of a file; BadImage says why that cannot be done."""
    head = file.read(formats.HEAD_BYTES)
    file.seek(0)
    format_name = formats.sniff(head)
    if format_name is None:
        raise formats.refusal(head, name)
    if format_name == "tiff" and formats.has_raw_suffix(name):
        raise UnsupportedFile(formats.RAW)
    try:
        return _read(_opened(file, head, format_name), format_name, long_side)
    except BadImage:
        raise
    except Image.DecompressionBombError:
        # WebP's and GIF's decoders hold to Pillow's limit, which is the host program's to set.
        most = 2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6
        raise BadImage(f"past the limit of {most} megapixels for this format") from None
    except MemoryError:
        raise BadImage("too large for this machine's memory") from None
    except UnidentifiedImageError:
        raise BadImage(f"damaged {format_name.upper()}: its header cannot be read") from None
    except Exception as error:  # Decoders meet damage with a dozen kinds of exception.
        raise BadImage(f"damaged or cut short {format_name.upper()}: {error}") from error


def claimed_size(file: IO[bytes]) -> tuple[int, int] | None:
    """The size in a picture's header, if that can be read."""
    try:
        format_name = formats.sniff(head := file.read(formats.HEAD_BYTES))
        if format_name == "png":
            return _png_size(head)
        file.seek(0)
        return _opened(file, head, format_name).size if format_name else None
    except Exception:  # `decode` will say what is wrong with it.
        return None
    finally:
        file.seek(0)


def opened(file: IO[bytes]) -> Image.Image:
    """The header of a file that `decode` has read."""
    file.seek(0)
    head = file.read(formats.HEAD_BYTES)
    file.seek(0)
    return _opened(file, head, formats.sniff(head) or "")


def _png_size(head: bytes) -> tuple[int, int]:
    return int.from_bytes(head[16:20]), int.from_bytes(head[20:24])


def _opened(file: IO[bytes], head: bytes, format_name: str) -> Image.Image:
    if format_name == "png":
        # Merely opening an animated PNG sets up a canvas of the size that its header claims.
        if head[12:16] != b"IHDR":
            raise UnidentifiedImageError
        if math.prod(_png_size(head)) > MAX_PIXELS:
            raise BadImage(_TOO_LARGE)
    # Not `Image.open`, whose limit on pixels is below ours and belongs to the whole program.
    try:
        return _decoder(format_name)(file, "")
    except (SyntaxError, IndexError, TypeError, struct.error):
        raise UnidentifiedImageError from None


@functools.cache
def _decoder(format_name: str) -> Callable[[IO[bytes], str], Image.Image]:
    if format_name == "heic":
        plugin = importlib.import_module("pillow_heif.as_plugin")
        return cast(Callable[[IO[bytes], str], Image.Image], plugin.HeifImageFile)
    importlib.import_module(f"PIL.{formats.FORMATS[format_name][0]}ImagePlugin")
    return Image.OPEN[format_name.upper()][0]


def _read(image: Image.Image, format_name: str, long_side: int) -> Decoded:
    width, height = image.size
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise BadImage(_TOO_LARGE)
    if format_name == "tiff" and _is_camera_raw(image):
        raise UnsupportedFile(formats.RAW)
    size = fitted(width, height, long_side)
    drafted = image.draft(None, size) if format_name == "jpeg" else None
    held = image.width * image.height * _DECODER_COST.get(format_name, 1)
    if "progressive" in image.info:
        # Its coefficients are all in memory, however small the draft.
        held += width * height
    with _budget.hold(held):
        try:
            if isinstance(image, TiffImagePlugin.TiffImageFile):
                # Left to make its own canvas, it would hold that to Pillow's limit.
                stored = (
                    image.tag_v2[ExifTags.Base.ImageWidth],
                    image.tag_v2[ExifTags.Base.ImageLength],
                )
                image.im = Image.new(image.mode, stored, None).im
            image.load()
            # Read after loading, since the TIFF decoder applies the orientation and drops its tag.
            orientation, taken = _exif_facts(image)
            working = to_working_srgb(image, size, drafted[1] if drafted else None)
        finally:
            if image.size != size:
                image.im = Image.new("L", (1, 1)).im  # Frees the pixels, and leaves the file open.
    if orientation in _TURNS:
        working = working.transpose(_TURNS[orientation])
        if orientation >= 5:
            width, height = height, width
    return Decoded(working, width, height, format_name, taken)


def _is_camera_raw(image: Any) -> bool:
    """DNG, NEF, ARW and their like are TIFFs whose first frame is only a preview."""
    tags, base = image.tag_v2, ExifTags.Base
    preview_first = tags.get(base.NewSubfileType, 0) & 1 and base.SubIFDs in tags
    return bool(base.DNGVersion in tags or (preview_first and base.Make in tags))


def _exif_facts(image: Image.Image) -> tuple[int, datetime | None]:
    """Orientation and date taken. Blank or damaged metadata leaves them unknown."""
    orientation, taken = 1, None
    with contextlib.suppress(Exception):
        exif: Any = image.getexif()
        orientation = int(exif.get(ExifTags.Base.Orientation, 1))
        if ExifTags.IFD.Exif in exif:
            # `get_ifd` would convert every tag, which takes a millisecond; this converts two.
            details = TiffImagePlugin.ImageFileDirectory_v2(exif.head)
            exif.fp.seek(exif[ExifTags.IFD.Exif])
            details.load(exif.fp)
            base = ExifTags.Base
            written = details.get(base.DateTimeOriginal) or details[base.DateTimeDigitized]
            day, clock = written[:10].replace(":", "-").replace("/", "-"), written[11:19]
            taken = datetime.fromisoformat(f"{day} {clock}".strip()).replace(tzinfo=UTC)
    return orientation, taken
