"""A file's bytes to a small, upright sRGB picture and its facts."""

import contextlib
import functools
import importlib
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import IO, Any

from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from intarsia.imaging import formats
from intarsia.imaging.formats import BadImage, UnsupportedFile
from intarsia.imaging.normalise import to_working_srgb
from intarsia.limits import DECODED_PIXEL_BUDGET, MAX_PIXELS, MAX_SIDE, WORKING_SIDE
from intarsia.rasters import fitted
from intarsia.v1.analysis_pb2 import Pixels

# Pillow refuses at twice this. Its own default would refuse a 200 MP phone photo.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
# Blocks this large go back to the system when freed; smaller ones would stay with each worker.
Image.core.set_block_size(64 * 2**20)  # type: ignore[attr-defined]
# Damaged metadata is common, and no reason to clutter a progress bar.
warnings.filterwarnings("ignore", module=r"PIL\.")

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
class Picture:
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


def decode(file: IO[bytes], name: str = "") -> Picture:
    """Decode the first frame of a file; BadImage says why that cannot be done."""
    head = file.read(formats.HEAD_BYTES)
    file.seek(0)
    format_name = formats.sniff(head)
    if format_name is None:
        raise formats.refusal(head, name)
    if format_name == "tiff" and formats.has_raw_suffix(name):
        raise UnsupportedFile(formats.RAW)
    try:
        return _read(_opened(file, head, format_name), format_name)
    except BadImage:
        raise
    except Image.DecompressionBombError:
        raise BadImage(_TOO_LARGE) from None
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
        return _opened(file, head, format_name).size if format_name else None
    except Exception:  # `decode` will say what is wrong with it.
        return None
    finally:
        file.seek(0)


def _opened(file: IO[bytes], head: bytes, format_name: str) -> Image.Image:
    # Merely opening an animated PNG sets up a canvas of the size that it claims.
    if (
        format_name == "png"
        and int.from_bytes(head[16:20]) * int.from_bytes(head[20:24]) > MAX_PIXELS
    ):
        raise BadImage(_TOO_LARGE)
    return Image.open(file, formats=[_decoder(format_name)])


@functools.cache
def _decoder(format_name: str) -> str:
    pillow_name = formats.FORMATS[format_name][0]
    if format_name == "heic":
        importlib.import_module("pillow_heif").register_heif_opener(thumbnails=False)
    return pillow_name


def _read(image: Image.Image, format_name: str) -> Picture:
    width, height = image.size
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise BadImage(_TOO_LARGE)
    if format_name == "tiff" and _is_camera_raw(image):
        raise UnsupportedFile(formats.RAW)
    size = fitted(width, height, WORKING_SIDE)
    drafted = image.draft(None, size) if format_name == "jpeg" else None
    held = image.width * image.height * _DECODER_COST.get(format_name, 1)
    if "progressive" in image.info:
        # Its coefficients are all in memory, however small the draft.
        held += width * height
    with _budget.hold(held):
        try:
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
    return Picture(working, width, height, format_name, taken)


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
