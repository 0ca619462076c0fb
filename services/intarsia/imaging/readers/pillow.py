"""The formats that Pillow decodes, with what it overlooks in them."""

import functools
import importlib
import io
import re
import struct
from collections.abc import Callable
from typing import IO, cast

from PIL import ExifTags, Image, TiffImagePlugin

from intarsia.domain.rasters import fitted
from intarsia.imaging import formats
from intarsia.imaging.facts import embedded
from intarsia.imaging.readers import boxes, mending
from intarsia.imaging.readers.frame import Frame, Reading
from intarsia.imaging.signals import Signal

Decoder = Callable[[IO[bytes], str], Image.Image]

# Peak memory per pixel, in units of Pillow's own four bytes.
_DECODER_COST = {"webp": 4, "avif": 3, "heic": 3, "jpeg2000": 5}
_PNG_SIGNAL = re.compile(rb"\0\0\0\x04cICP(.)(.)", re.DOTALL)
# A header of version 5 whose profile is embedded, up to that profile's place and length.
_BMP_PROFILE = re.compile(rb".{14}\x7c.{55}DEBM.{52}(.{8})", re.DOTALL)
_HEAD, _MAX_PROFILE = 4096, 4 * 2**20


def read(reading: Reading) -> Frame:
    if reading.format != "png":
        return _read(reading)
    # Merely opening an animated PNG sets up a canvas of the size that its header claims.
    kind, width, height = struct.unpack(">12x4sII", reading.file.read(24))
    if kind != b"IHDR":
        raise SyntaxError
    reading.reserve(width, height, width * height)
    try:
        return _read(reading)
    except SyntaxError, ValueError:
        return _read(reading._replace(file=mending.png_without_bad_text(reading.file)))


def opened(file: IO[bytes], format_name: str) -> Image.Image:
    """Not by `Image.open`, whose limit on pixels is below ours and belongs to the whole program."""
    file.seek(0)
    return _decoder(format_name)(file, "")


@functools.cache
def _decoder(format_name: str) -> Decoder:
    if format_name == "heic":
        return cast(Decoder, importlib.import_module("pillow_heif.as_plugin").HeifImageFile)
    importlib.import_module(f"PIL.{formats.FORMATS[format_name][0]}ImagePlugin")
    return Image.OPEN[format_name.upper()][0]


def _read(reading: Reading) -> Frame:
    image = opened(reading.file, reading.format)
    frame = Frame(image, image.size, embedded.Blocks())
    (width, height), is_jpeg = image.size, reading.format == "jpeg"
    size = fitted(width, height, reading.long_side)
    if is_jpeg and (drafted := image.draft(None, size)):
        frame.box = drafted[1]
    held = image.width * image.height * _DECODER_COST.get(reading.format, 1)
    # A progressive file's coefficients are all in memory, however small the draft.
    reading.reserve(width, height, held + width * height * ("progressive" in image.info))
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        # Left to make its own canvas, it would hold that to Pillow's limit.
        stored = image.tag_v2[ExifTags.Base.ImageWidth], image.tag_v2[ExifTags.Base.ImageLength]
        image.im = Image.new(image.mode, stored, None).im
    if is_jpeg:
        # Pillow lets go of the canvas if it fails, and how far it got tells what is missing.
        image.load_prepare()  # type: ignore[attr-defined]
        canvas = image.im
    try:
        image.load()
    except OSError:
        if not is_jpeg:
            raise
        reading.file.seek(0)
        data = reading.file.read()
        frame.image = opened(io.BytesIO(data + mending.END_OF_JPEG), "jpeg")
        frame.image.draft(None, size)
        frame.image.load()
        if not mending.lacks_little(data, canvas, frame.image, height):
            raise
    # After loading, since the TIFF decoder applies the orientation and drops its tag.
    frame.blocks = embedded.blocks_of(frame.image)
    frame.orientation = frame.blocks.orientation
    if not is_jpeg:
        _add_overlooked(frame, reading)
    return frame


def _add_overlooked(frame: Frame, reading: Reading) -> None:
    file, info = reading.file, frame.image.info
    file.seek(0)
    if reading.format == "heic" and (nclx := info.get("nclx_profile")):
        frame.signal = Signal(nclx["color_primaries"], nclx["transfer_characteristics"])
    elif reading.format == "avif":
        properties = boxes.primary_properties(file)
        frame.signal = boxes.signal_in(properties)
        if crop := boxes.crop_in(properties, *frame.size):
            frame.box, frame.size = crop, (crop[2] - crop[0], crop[3] - crop[1])
    elif reading.format == "png":
        if found := _PNG_SIGNAL.search(file.read(_HEAD).partition(b"IDAT")[0]):
            frame.signal = Signal(ord(found[1]), ord(found[2]))
    elif reading.format == "bmp" and (found := _BMP_PROFILE.match(file.read(_HEAD))):
        start, length = struct.unpack("<II", found[1])
        file.seek(14 + start)
        info["icc_profile"] = file.read(min(length, _MAX_PROFILE))
