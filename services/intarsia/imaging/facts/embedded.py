"""The EXIF, IPTC and XMP within a file. Whatever of it is damaged says nothing."""

import contextlib
import io
import re
import types
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import IO, Any

from PIL import ExifTags, Image, TiffImagePlugin, TiffTags

from intarsia.imaging.facts.notes import CAPTION, CREATOR, TITLE, Notes
from intarsia.v1.collection_pb2 import Facts

_Tag = ExifTags.Base
_IPTC_RESOURCE, _RAW_HEAD = 0x0404, 2**19
_IPTC_TEXTS = {5: TITLE, 105: TITLE, 120: CAPTION, 80: CREATOR}
_IPTC_KEYWORDS, _IPTC_DATE, _IPTC_TIME = 25, 55, 60
_IPTC_HEAD = re.compile(rb"\x1c(.)(.)([\0-\x7f].)", re.DOTALL)
_XMP_PACKET = re.compile(rb"<x:xmpmeta.{0,200000}?</x:xmpmeta>", re.DOTALL)
_PNG_TEXTS = {"Title": TITLE, "Description": CAPTION, "Author": CREATOR}
_NONE: Mapping[int, Any] = types.MappingProxyType({})


@dataclass
class Blocks:
    """A file's metadata. Tags are converted only as they are read."""

    exif: Mapping[int, Any] = field(default_factory=dict)
    # EXIF's second directory, which has the dates.
    details: Mapping[int, Any] = field(default_factory=dict)
    xmp: bytes = b""
    iptc: bytes = b""
    texts: Mapping[str, Any] = field(default_factory=dict)
    orientation: int = 1


def blocks_of(image: Any) -> Blocks:
    """Of a picture that Pillow has loaded."""
    info, blocks = image.info, Blocks()
    if image.format == "JPEG" and info.keys().isdisjoint(("exif", "xmp", "photoshop")):
        return blocks
    with contextlib.suppress(Exception):  # Parsers meet damage with a dozen kinds of exception.
        _add_exif(blocks, image.getexif())
    blocks.xmp = _as_bytes(info.get("xmp")) or blocks.xmp
    blocks.iptc = _as_bytes(info.get("photoshop", _NONE).get(_IPTC_RESOURCE)) or blocks.iptc
    with contextlib.suppress(KeyError, ValueError, IndexError):
        # In a PNG: a name, a length and hex digits, perhaps of a Photoshop resource around it.
        packed = bytes.fromhex(info["Raw profile type iptc"].split(None, 2)[2])
        blocks.iptc = packed[packed.index(b"\x1c\2") :]
    blocks.texts = {name: info[key] for key, name in _PNG_TEXTS.items() if key in info}
    return blocks


def blocks_in(exif: bytes, xmp: bytes = b"", iptc: bytes = b"") -> Blocks:
    blocks = blocks_in_tiff(io.BytesIO(exif.removeprefix(b"Exif\0\0")))
    blocks.xmp, blocks.iptc = xmp or blocks.xmp, iptc or blocks.iptc
    return blocks


def blocks_in_tiff(file: IO[bytes]) -> Blocks:
    """The file must stay open while they are read."""
    blocks = Blocks()
    with contextlib.suppress(Exception):
        file.seek(0)
        (exif := Image.Exif()).load_from_fp(file)
        _add_exif(blocks, exif)
    return blocks


def blocks_in_raw(data: bytes) -> Blocks:
    """Most are TIFFs, some under another signature. Canon's newer ones hold two TIFFs in boxes."""
    head = data[:_RAW_HEAD]
    if b"CMT1" in head[:4096]:
        blocks, second = (blocks_in(head.partition(name)[2]) for name in (b"CMT1", b"CMT2"))
        blocks.details = second.exif
    else:
        is_renamed = head.startswith((b"IIR", b"IIU"))
        blocks = blocks_in(b"II*\0" + head[4:] if is_renamed else data)
    if not blocks.xmp and (found := _XMP_PACKET.match(head, max(0, head.find(b"<x:xmpmeta")))):
        blocks.xmp = found[0]
    return blocks


def facts_in(blocks: Blocks) -> Facts | None:
    """XMP is what editors keep up to date, so its texts come first."""
    if not (blocks.xmp or blocks.iptc or blocks.exif or blocks.texts):
        return None
    notes = Notes()
    if blocks.xmp:
        from intarsia.imaging.facts import xmp

        xmp.read(blocks.xmp, notes, "xmp")
    _read_iptc(blocks.iptc, notes)
    for read in (_read_dates, _read_exif):
        with contextlib.suppress(Exception):
            read(blocks, notes)
    for name, text in blocks.texts.items():
        notes.text(name, text)
    return notes.facts()


def _add_exif(blocks: Blocks, exif: Any) -> None:
    blocks.exif, blocks.xmp = exif, _as_bytes(exif.get(_Tag.XMLPacket))
    if _Tag.IPTCNAA in exif:
        # Writers call these bytes longs, which Pillow would then convert.
        exif._info.tagtype[_Tag.IPTCNAA] = TiffTags.UNDEFINED
        blocks.iptc = _as_bytes(exif._info[_Tag.IPTCNAA])
    blocks.orientation = int(exif.get(_Tag.Orientation, 1))
    if ExifTags.IFD.Exif in exif:
        # `get_ifd` would convert every tag, which takes a millisecond.
        blocks.details = details = TiffImagePlugin.ImageFileDirectory_v2(exif.head)
        exif.fp.seek(exif[ExifTags.IFD.Exif])
        details.load(exif.fp)


def _read_dates(blocks: Blocks, notes: Notes) -> None:
    for tags in (blocks.details, blocks.exif):
        notes.date(_text(tags.get(_Tag.DateTimeOriginal)), "exif")
        notes.date(_text(tags.get(_Tag.DateTimeDigitized)), "digitized")


def _read_exif(blocks: Blocks, notes: Notes) -> None:
    def windows(tag: int) -> str:
        return _as_bytes(get(tag)).decode("utf-16-le", "replace")

    get = blocks.exif.get
    notes.camera(_text(get(_Tag.Make)), _text(get(_Tag.Model)))
    notes.text(TITLE, windows(_Tag.XPTitle))
    notes.text(CAPTION, _text(get(_Tag.ImageDescription)))
    notes.text(CAPTION, windows(_Tag.XPComment))
    notes.text(CREATOR, _text(get(_Tag.Artist)) or windows(_Tag.XPAuthor))
    notes.keywords(windows(_Tag.XPKeywords).split(";"))
    notes.rating(get(_Tag.Rating))


def _read_iptc(data: bytes, notes: Notes) -> None:
    """Pillow reads it only in some of the formats that hold it."""
    found: dict[int, list[str]] = {}
    at = 0
    while head := _IPTC_HEAD.match(data, at):
        at = head.end() + int.from_bytes(head[3])
        if head[1] == b"\2":
            found.setdefault(ord(head[2]), []).append(_text(data[head.end() : at]))
    for number, name in _IPTC_TEXTS.items() if found else ():
        notes.text(name, ", ".join(found.get(number, ())))
    notes.keywords(found.get(_IPTC_KEYWORDS, ()))
    if _IPTC_DATE in found:
        # An unknown month or day is written as zeros.
        day = re.sub(r"(?<=^\d{4})0000$|(?<=^\d{6})00$", "", found[_IPTC_DATE][0])
        notes.date(f"{day} {found.get(_IPTC_TIME, [''])[0]}", "iptc")


def _text(value: object) -> str:
    """Old files hold Latin-1 where new ones hold UTF-8, and neither says which."""
    data = value.encode("latin-1", "replace") if isinstance(value, str) else _as_bytes(value)
    with contextlib.suppress(UnicodeDecodeError):
        return data.decode()
    return data.decode("cp1252", "replace")


def _as_bytes(value: object) -> bytes:
    if isinstance(value, tuple):
        return value[0] if value and isinstance(value[0], bytes) else bytes(value)
    return value.encode() if isinstance(value, str) else value if isinstance(value, bytes) else b""
