"""A file's bytes to a small, upright sRGB picture and its facts."""

import contextlib
import logging
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

from PIL import Image

from intarsia.domain.limits import DECODED_PIXEL_BUDGET, MAX_PIXELS, MAX_SIDE, WORKING_SIDE
from intarsia.domain.rasters import fitted
from intarsia.imaging import formats
from intarsia.imaging.facts import embedded
from intarsia.imaging.formats import BadImage, UnsupportedFile
from intarsia.imaging.normalise import to_working_srgb
from intarsia.imaging.readers import pillow, tiff
from intarsia.imaging.readers.frame import Frame, Reading
from intarsia.v1.analysis_pb2 import Pixels
from intarsia.v1.collection_pb2 import Facts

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
# How decoders say that a file is sound, but beyond them.
_BEYOND = re.compile("unsupported (bmp|codec|feature)|cannot handle|no decod|not implemented", re.I)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decoded:
    """A working image, and the facts of the file that it came from."""

    working: Image.Image
    width: int
    height: int
    format: str
    facts: Facts | None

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


class _Measured(BadImage):
    """Ends a reading as soon as the size is known."""


def decode(file: IO[bytes], name: str = "", long_side: int = WORKING_SIDE) -> Decoded:
    """Decode the first frame of a file; BadImage says why that cannot be done."""
    format_name, held = _format_of(file, name), contextlib.ExitStack()

    def reserve(width: int, height: int, pixels: int) -> None:
        if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
            raise BadImage(_TOO_LARGE)
        held.close()
        held.enter_context(_budget.hold(pixels))

    try:
        with held:
            reading = Reading(file, format_name, long_side, reserve)
            return _upright(_reader(format_name)(reading), reading)
    except BadImage:
        raise
    except Image.DecompressionBombError:
        # Some decoders hold to Pillow's limit, which is the host program's to set.
        most = 2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6
        raise BadImage(f"past the limit of {most} megapixels for this format") from None
    except MemoryError:
        raise BadImage("too large for this machine's memory") from None
    except Exception as error:  # Decoders meet damage with a dozen kinds of exception.
        _log.debug("Cannot decode %r: %r", name, error)
        if _BEYOND.search(str(error)):
            raise UnsupportedFile(f"this kind of {format_name.upper()} is not supported") from None
        raise BadImage(f"damaged or cut short {format_name.upper()}") from error


def claimed_size(file: IO[bytes]) -> tuple[int, int] | None:
    """The size in a picture's header, if that can be read."""

    def reserve(width: int, height: int, _: int) -> None:
        raise _Measured(width, height)

    try:
        format_name = _format_of(file, "")
        _reader(format_name)(Reading(file, format_name, WORKING_SIDE, reserve))
    except _Measured as measured:
        return measured.args[0], measured.args[1]
    except Exception:
        pass  # `decode` will say what is wrong with it.
    finally:
        file.seek(0)
    return None


def _format_of(file: IO[bytes], name: str) -> str:
    format_name = formats.sniff(head := file.read(formats.HEAD_BYTES))
    if format_name is None:
        raise formats.refusal(head, name)
    if format_name == "tiff":
        with contextlib.suppress(Exception):
            if formats.has_raw_suffix(name) or tiff.is_raw(embedded.blocks_in_tiff(file).exif):
                format_name = formats.RAW
    file.seek(0)
    return format_name


def _reader(format_name: str) -> Callable[[Reading], Frame]:
    """The rarer formats' libraries are loaded only when they are met."""
    if format_name == formats.RAW:
        from intarsia.imaging.readers import raw

        return raw.read
    if format_name == "jxl":
        from intarsia.imaging.readers import jxl

        return jxl.read
    if format_name == "psd":
        from intarsia.imaging.readers import psd

        return psd.read
    return tiff.read if format_name == "tiff" else pillow.read


def _upright(frame: Frame, reading: Reading) -> Decoded:
    (width, height), image = frame.size, frame.image
    left, top, right, bottom = frame.box or (0, 0, *image.size)
    # A RAW's preview has a size of its own.
    shape = (
        (round(right - left), round(bottom - top)) if reading.format == formats.RAW else frame.size
    )
    working = to_working_srgb(image, fitted(*shape, reading.long_side), frame.box, frame.signal)
    if working is not image:
        image.im = Image.new("L", (1, 1)).im  # Frees the pixels, and leaves the file open.
    if frame.orientation in _TURNS:
        working = working.transpose(_TURNS[frame.orientation])
        if frame.orientation >= 5:
            width, height = height, width
    return Decoded(working, width, height, reading.format, embedded.facts_in(frame.blocks))
