"""What a file holds besides its first picture's pixels, and how those were compressed."""

import contextlib
import os
import re
from dataclasses import dataclass, field
from typing import IO, Any

from PIL import ExifTags, IptcImagePlugin, JpegImagePlugin

from intarsia.imaging import formats
from intarsia.imaging.readers import boxes, pillow

_LOSSLESS = ("PNG", "BMP", "TIFF")
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B")
_PNG_DEPTH_AT, _PHOTOSHOP_LAYERS, _JPEG_TAIL = 24, 37724, 4096
TITLE, CAPTION, KEYWORDS, CREDIT = "a title", "a caption", "keywords", "a credit"
_Tag = ExifTags.Base
_EXIF = {
    _Tag.ImageDescription: CAPTION, _Tag.UserComment: CAPTION, _Tag.XPComment: CAPTION,
    _Tag.XPSubject: CAPTION, _Tag.XPTitle: TITLE, _Tag.XPKeywords: KEYWORDS, _Tag.Artist: CREDIT,
    _Tag.XPAuthor: CREDIT, _Tag.Copyright: CREDIT,
}  # fmt: skip
_IPTC = {(2, 5): TITLE, (2, 25): KEYWORDS, (2, 80): CREDIT, (2, 116): CREDIT, (2, 120): CAPTION}
_XMP = {
    b"subject": KEYWORDS,
    b"description": CAPTION,
    b"title": TITLE,
    b"creator": CREDIT,
    b"rights": CREDIT,
}
_XMP_TEXT = re.compile(rb"<dc:(%b)>(.{1,65536}?)</dc:" % b"|".join(_XMP), re.DOTALL)
_XMP_ITEM = re.compile(rb">([^<>]+)<")
_XMP_FACTS = {
    "the place": rb"GPSLatitude",
    "the date": rb"DateCreated|DateTimeOriginal",
    "a rating": rb"xmp:Rating(?:=.|>)([1-5])",
    "a video": rb"(?:MotionPhoto|MicroVideo)(?:=.|>)1",
}
# What programs write by themselves.
_BOILERPLATE = re.compile(
    rb"creat(or:|ed with)|lav[cf]\d|software|date:|xml:|exif:|raw profile", re.I
)
_PADDING = re.compile(rb"^(ASCII|UNICODE)\0|[\0\s]+")


@dataclass
class Traits:
    """Of one file."""

    # The fraction of a second at which it was taken, which tells a burst's frames apart.
    subsecond: str = ""
    # Whether it names a camera, and still has the size that the camera gave it.
    is_cameras: bool = False
    is_lossless: bool = False
    has_palette: bool = False
    # For a JPEG: the options that make Pillow compress as it was.
    jpeg: dict[str, Any] = field(default_factory=dict)
    # In words: what it has that cannot be compared, so that no other file can stand for it.
    unseen: str = ""
    # What else would be lost with it, unless another has it too: in words, and its content.
    extras: set[tuple[str, bytes]] = field(default_factory=set)

    def note(self, name: str, text: str | bytes) -> None:
        """Text counts as the same in any of the places and encodings that hold it."""
        data = text.encode(errors="replace") if isinstance(text, str) else text
        if (plain := _PADDING.sub(b"", data)) and not _BOILERPLATE.match(data):
            self.extras.add((name, plain))


def traits_of(file: IO[bytes]) -> Traits:
    """Of a file that can be decoded. Damaged metadata counts as none."""
    file.seek(0)
    try:
        image: Any = pillow.opened(file, formats.sniff(file.read(formats.HEAD_BYTES)) or "")
    except Exception:  # It is of a kind that another library reads.
        return Traits(unseen="parts that cannot be compared")
    traits = Traits(has_palette=image.mode == "P")
    is_exact = not traits.has_palette and "jpeg" not in str(image.info.get("compression"))
    traits.is_lossless = image.format in _LOSSLESS and is_exact
    for read in (_read_layout, _read_exif, _read_xmp, _read_iptc, _read_alpha, _read_comments):
        with contextlib.suppress(Exception):  # Parsers meet damage with a dozen kinds.
            read(image, traits)
    return traits


def _read_layout(image: Any, traits: Traits) -> None:
    frames, tags = getattr(image, "n_frames", 1), getattr(image, "tag_v2", {})
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        tables = list(image.quantization.values())
        traits.jpeg = {"qtables": tables, "subsampling": JpegImagePlugin.get_sampling(image)}
        file: Any = image.fp
        file.seek(max(0, file.seek(0, os.SEEK_END) - _JPEG_TAIL))
        # Such as a depth map, a gain map or a moving picture's video.
        if frames > 1 or not file.read().rstrip(b"\0").endswith(b"\xff\xd9"):
            traits.extras.add(("more after its picture", b""))
        return
    bits = [image.info.get("bit_depth", 8), *tags.get(_Tag.BitsPerSample, ())]
    if image.format == "PNG":
        image.fp.seek(_PNG_DEPTH_AT)
        bits += image.fp.read(1)
    if image.format == "AVIF":
        signal = boxes.signal_in(properties := boxes.primary_properties(image.fp))
        bits.append(16 if signal and not signal.is_srgb else boxes.depth_in(properties))
    if frames > 1 or _PHOTOSHOP_LAYERS in tags:
        traits.unseen = "further pages or frames" if frames > 1 else "layers"
    elif max(bits) > 8 or image.mode in _DEEP_MODES:
        traits.unseen = "finer shades"


def _read_exif(image: Any, traits: Traits) -> None:
    exif = image.getexif()
    tags, gps = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}, exif.get_ifd(ExifTags.IFD.GPSInfo)
    traits.subsecond = str(tags.get(_Tag.SubsecTimeOriginal, "")).strip("\0 ").rstrip("0")
    claimed = tags.get(_Tag.ExifImageWidth), tags.get(_Tag.ExifImageHeight)
    traits.is_cameras = _Tag.Make in tags and claimed == image.size
    for tag in _EXIF.keys() & tags.keys():
        traits.note(_EXIF[tag], tags[tag])
    if _Tag.DateTimeOriginal in tags:
        traits.extras.add(("the date", b""))
    if ExifTags.GPS.GPSLatitude in gps:
        angles = gps[ExifTags.GPS.GPSLatitude], gps[ExifTags.GPS.GPSLongitude]
        place = " ".join(f"{float(d + m / 60 + s / 3600):.3f}" for d, m, s in angles)
        traits.extras |= {("the place", b""), ("the place", place.encode())}


def _read_xmp(image: Any, traits: Traits) -> None:
    xmp = image.info.get("xmp") or b""
    for name, markup in _XMP_TEXT.findall(xmp):
        for text in _XMP_ITEM.findall(b">%b<" % markup):
            traits.note(_XMP[name], text)
    for name, pattern in _XMP_FACTS.items():
        if found := re.search(pattern, xmp):
            traits.extras.add((name, b"".join(found.groups())))


def _read_iptc(image: Any, traits: Traits) -> None:
    for tag, value in (IptcImagePlugin.getiptcinfo(image) or {}).items():
        for text in (value if isinstance(value, list) else [value]) if tag in _IPTC else ():
            traits.note(_IPTC[tag], text or b"")


def _read_alpha(image: Any, traits: Traits) -> None:
    if image.has_transparency_data and image.convert("RGBA").getextrema()[3][0] < 255:
        traits.extras.add(("transparency", b""))


def _read_comments(image: Any, traits: Traits) -> None:
    traits.note(CAPTION, image.info.get("comment", ""))
    for key, text in getattr(image, "text", {}).items():
        if not _BOILERPLATE.match(key.encode()):
            traits.note(CAPTION, text)
