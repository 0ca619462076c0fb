"""What a file holds besides its first picture's pixels, and how those were compressed."""

import contextlib
import re
from dataclasses import dataclass, field
from typing import IO, Any

from PIL import ExifTags, IptcImagePlugin, JpegImagePlugin

from intarsia.imaging.decode import opened

_LOSSLESS = ("PNG", "BMP", "TIFF")
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B")
_PNG_DEPTH_AT = 24
_IPTC = {(2, 5): "a title", (2, 25): "keywords", (2, 120): "a caption"}
_XMP_TEXT = re.compile(rb"<dc:(subject|description|title)>(.{1,65536}?)</dc:", re.DOTALL)
_XMP_NAMES = {b"subject": "keywords", b"description": "a caption", b"title": "a title"}
_XMP_MARKUP = re.compile(rb"<[^<>]*>|\s+")
_XMP_VIDEO = re.compile(rb"""(MotionPhoto|MicroVideo)(=["']|>)1""")


@dataclass
class Traits:
    """Of one file."""

    # Pages or frames.
    frames: int = 1
    # The fraction of a second at which it was taken, which tells a burst's frames apart.
    subsecond: str = ""
    # Whether it names a camera, and still has the size that the camera gave it.
    is_cameras: bool = False
    is_lossless: bool = False
    # For a JPEG: the options that make Pillow compress as it was.
    jpeg: dict[str, Any] = field(default_factory=dict)
    # What else would be lost with it: each in words, with its content.
    extras: set[tuple[str, bytes]] = field(default_factory=set)


def traits_of(file: IO[bytes]) -> Traits:
    """Of a file that can be decoded. Damaged metadata counts as none."""
    image: Any = opened(file)
    traits = Traits(frames=getattr(image, "n_frames", 1))
    is_exact = image.mode != "P" and "jpeg" not in str(image.info.get("compression"))
    traits.is_lossless = image.format in _LOSSLESS and is_exact
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        tables = list(image.quantization.values())
        traits.jpeg = {"qtables": tables, "subsampling": JpegImagePlugin.get_sampling(image)}
        # A camera's further pictures in a JPEG are a preview, a depth map or a gain map.
        traits.extras |= {("a second picture within", b"")} if traits.frames > 1 else set()
        traits.frames = 1
    if image.has_transparency_data:
        traits.extras.add(("transparency", b""))
    for read in (_read_exif, _read_texts, _read_depth):
        with contextlib.suppress(Exception):  # Parsers meet damage with a dozen kinds.
            read(image, traits)
    return traits


def _read_exif(image: Any, traits: Traits) -> None:
    exif, tags = image.getexif(), ExifTags.Base
    details = exif.get_ifd(ExifTags.IFD.Exif)
    traits.subsecond = str(details.get(tags.SubsecTimeOriginal, "")).strip("\0 ").rstrip("0")
    claimed = [details.get(tag) for tag in (tags.ExifImageWidth, tags.ExifImageHeight)]
    traits.is_cameras = tags.Make in exif and claimed == list(image.size)
    if ExifTags.GPS.GPSLatitude in exif.get_ifd(ExifTags.IFD.GPSInfo):
        traits.extras.add(("the place", b""))
    if text := str(exif.get(tags.ImageDescription, "")).strip("\0 "):
        traits.extras.add(("a caption", text.encode(errors="replace")))


def _read_texts(image: Any, traits: Traits) -> None:
    xmp = image.info.get("xmp") or b""
    for name, markup in _XMP_TEXT.findall(xmp):
        if text := _XMP_MARKUP.sub(b"", markup):
            traits.extras.add((_XMP_NAMES[name], text))
    if _XMP_VIDEO.search(xmp):
        traits.extras.add(("a video", b""))
    for tag, value in (IptcImagePlugin.getiptcinfo(image) or {}).items():
        if tag in _IPTC and value:
            traits.extras.add((_IPTC[tag], repr(value).encode()))


def _read_depth(image: Any, traits: Traits) -> None:
    bits = [image.info.get("bit_depth", 8), 16 * (image.mode in _DEEP_MODES)]
    bits += getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, ())
    if image.format == "PNG":
        image.fp.seek(_PNG_DEPTH_AT)
        bits += image.fp.read(1)
    if max(bits) > 8:
        traits.extras.add(("finer shades", b""))
