"""JPEG XL. The decoder gives samples alone, so size and colours are read from the header."""

import contextlib
import io
from collections.abc import Sequence

import imagecodecs

from intarsia.imaging.facts import embedded
from intarsia.imaging.readers import boxes, pillow
from intarsia.imaging.readers.frame import Frame, Reading, picture_of
from intarsia.imaging.signals import LINEAR, Signal

_CODESTREAM = b"\xff\x0a"
_MODES = "L", "LA", "RGB", "RGBA"
_RATIOS = (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1)
_HEADER_BYTES, _MOST_UNPACKED = 256, 4 * 2**20
# Each of a number's four forms: its least value, and the bits that are added to that.
_SIDE = (1, 9), (1, 13), (1, 18), (1, 30)
_ENUM = (0, 0), (1, 0), (2, 4), (18, 6)
_DEPTH = (8, 0), (10, 0), (12, 0), (1, 6)
_CHANNELS = (0, 0), (1, 0), (2, 4), (1, 12)
_SHIFT = (0, 0), (3, 0), (4, 0), (1, 3)
_NAME = (0, 0), (0, 4), (16, 5), (48, 10)
_GREY, _CUSTOM, _FAITHFUL_P3, _DISPLAY_P3 = 1, 2, 11, 12


def read(reading: Reading) -> Frame:
    data = reading.file.read()
    found: dict[bytes, bytes] = {}
    for kind, content in () if data.startswith(_CODESTREAM) else boxes.boxes_in(reading.file):
        found.setdefault(kind, content)
        if kind == b"brob" and content[:4] in (b"Exif", b"xml "):
            with contextlib.suppress(RuntimeError):
                unpacked = imagecodecs.brotli_decode(content[4:], out=_MOST_UNPACKED)
                found.setdefault(content[:4], bytes(unpacked))
    header = Header(found.get(b"jxlc") or found.get(b"jxlp", b"")[4:] or data)
    width, height = header.size
    reading.reserve(width, height, 8 * width * height)
    if b"jbrd" in found:
        # A JPEG that was repacked comes back whole, with its profile.
        with contextlib.suppress(RuntimeError, ValueError):
            jpeg = io.BytesIO(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1))
            return pillow.read(reading._replace(file=jpeg, format="jpeg"))
    samples = imagecodecs.jpegxl_decode(data, 0, keeporientation=True, numthreads=1)
    if samples.ndim == 3 and samples.shape[:2] != (height, width):
        samples = samples[0]  # Planes, of which the first is the picture.
    samples = samples.reshape(height, width, -1)
    white = 2**header.bits - 1 if samples.dtype.kind == "u" else 1
    image = picture_of(samples, _MODES[samples.shape[2] - 1], white)
    blocks = embedded.blocks_in(found.get(b"Exif", b"")[4:], found.get(b"xml ", b""))
    return Frame(image, header.size, blocks, header.orientation, signal=header.signal)


class Header:
    """The start of a codestream, by ISO 18181-1. What cannot be made out keeps its default."""

    def __init__(self, codestream: bytes) -> None:
        self._left = int.from_bytes(codestream[len(_CODESTREAM) : _HEADER_BYTES], "little")
        self.size, self.orientation, self.bits = self._size(), 1, 8
        self.signal: Signal | None = None
        if not self._take(1) and self._skip_extras():
            self.bits = self._depth()
            self._take(1)
            if all(self._skip_alpha() for _ in range(self._number(_CHANNELS))):
                self.signal = self._signal()

    def _take(self, count: int) -> int:
        value, self._left = self._left & ((1 << count) - 1), self._left >> count
        return value

    def _number(self, forms: Sequence[tuple[int, int]]) -> int:
        least, bits = forms[self._take(2)]
        return least + self._take(bits)

    def _size(self) -> tuple[int, int]:
        is_small = self._take(1)

        def side() -> int:
            return 8 * (self._take(5) + 1) if is_small else self._number(_SIDE)

        height, ratio = side(), self._take(3)
        wide, high = _RATIOS[ratio - 1]
        return height * wide // high if ratio else side(), height

    def _skip_extras(self) -> bool:
        """False for a preview or an animation, past which nothing is read."""
        if not self._take(1):
            return True
        self.orientation = 1 + self._take(3)
        if self._take(1):
            self._size()
        return not self._take(2)

    def _depth(self) -> int:
        is_float, bits = self._take(1), self._number(_DEPTH)
        self._take(4 * is_float)
        return bits

    def _skip_alpha(self) -> bool:
        """False for any other kind of channel."""
        if self._take(1):
            return True
        kind, _, _ = self._number(_ENUM), self._depth(), self._number(_SHIFT)
        self._take(8 * self._number(_NAME) + 1)
        return not kind

    def _signal(self) -> Signal | None:
        is_lossy, is_default = self._take(1), self._take(1)
        if is_default:
            return None
        if self._take(1):
            # With a profile, the decoder gives a lossy picture in linear sRGB.
            return Signal(1, LINEAR) if is_lossy else None
        space, white = self._number(_ENUM), self._number(_ENUM)
        primaries = 1 if space == _GREY else self._number(_ENUM)
        if _CUSTOM in (space, white, primaries) or self._take(1):
            return None
        return Signal(_DISPLAY_P3 if primaries == _FAITHFUL_P3 else primaries, self._number(_ENUM))
