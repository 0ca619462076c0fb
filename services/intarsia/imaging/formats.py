"""Tells from a file's first bytes which decoder may run, and names the files that none takes."""

import posixpath
import re

from intarsia.errors import InvalidArgument

HEAD_BYTES = 64
RAW = "raw"
# Rises when files are read otherwise. The pixels of these formats may have changed with it.
DECODER, MISREAD_BEFORE = 2, ("avif", "bmp", "heic", "png", "tiff")

# Our name for a format: that of Pillow's plugin if it has one, media type, and signature.
FORMATS = {
    "jpeg": ("Jpeg", "image/jpeg", rb"\xff\xd8\xff"),
    "png": ("Png", "image/png", rb"\x89PNG\r\n\x1a\n"),
    "webp": ("WebP", "image/webp", rb"RIFF....WEBP"),
    "avif": ("Avif", "image/avif", rb"....ftyp(avi[fs]|m[is]f1(....){1,8}?avi[fs])"),
    "heic": ("Heif", "image/heic", rb"....ftyp(he[iv][cxms]|m[is]f1)"),
    "tiff": ("Tiff", "image/tiff", rb"II[*+]\x00(?!....CR\x02)|MM\x00[*+]"),
    "gif": ("Gif", "image/gif", rb"GIF8[79]a"),
    "bmp": ("Bmp", "image/bmp", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00"),
    "jpeg2000": ("Jpeg2K", "image/jp2", rb"\x00\x00\x00\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51"),
    "jxl": ("", "image/jxl", rb"\xff\x0a|\x00\x00\x00\x0cJXL \r\n\x87\n"),
    "psd": ("", "image/vnd.adobe.photoshop", rb"8BPS\x00[\x01\x02]"),
    RAW: (
        "",
        "application/octet-stream",
        rb"II\*\x00....CR|....ftypcrx|FUJIFILMCCD|II(R[OS]|U\x00)|MMOR|\x00MRM|II....HEAPCCDR",
    ),
}
ALIASES = {"jpg": "jpeg", "tif": "tiff", "heif": "heic", "jp2": "jpeg2000", "j2k": "jpeg2000"}

RAW_SUFFIXES = (
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc", ".mef",
    ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw",
)  # fmt: skip

_SIGNATURES = {name: re.compile(entry[2], re.DOTALL) for name, entry in FORMATS.items()}
_VIDEO = re.compile(
    rb"....(ftyp|moov|mdat|wide)|RIFF....AVI |\x1aE\xdf\xa3|\x00\x00\x01[\xba\xb3]|0&\xb2u|FLV",
    re.DOTALL,
)


class BadImage(InvalidArgument):
    """A file that should be a picture, but is broken or past a limit."""


class UnsupportedFile(BadImage):
    """A file that is something else, or a sound picture that we cannot read."""


def has_picture_suffix(name: str) -> bool:
    """Whether a file name or URL path ends like a supported picture's, other than a RAW's."""
    suffix = posixpath.splitext(name)[1][1:].lower()
    return (suffix in FORMATS and suffix != RAW) or suffix in ALIASES


def has_raw_suffix(name: str) -> bool:
    """Many RAWs are TIFFs at heart, with nothing in their first bytes to tell them by."""
    return name.lower().endswith(RAW_SUFFIXES)


def sniff(head: bytes) -> str | None:
    """The format of a file that starts with these bytes, if it is a supported one."""
    return next((name for name, signature in _SIGNATURES.items() if signature.match(head)), None)


def refusal(head: bytes, name: str) -> BadImage:
    """Why a file with no supported format is skipped. Only a would-be picture has failed."""
    if _VIDEO.match(head):
        return UnsupportedFile("video is not supported")
    claims_picture = has_picture_suffix(name) or not name
    kind = BadImage if claims_picture else UnsupportedFile
    return kind("not an image in a supported format" if head else "the file is empty")
