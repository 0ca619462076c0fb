"""Faults that viewers pass over: a JPEG that ends a little early, and a PNG's bad text."""

import io
import math
import re
import struct
import zlib
from typing import IO, Any

import numpy as np
from PIL import Image

END_OF_JPEG = b"\xff\xd9"

# A picture may lack this share of its rows, or two rows of blocks if those are a small part of it.
_MOST_MISSING, _TWO_BLOCKS, _SMALL_PART = 0.03, 32, 0.15
# The header of a scan of one component that ends at the last coefficient and the last bit.
_FINAL_SCAN = re.compile(rb"\xff\xda\x00\x08\x01(.).[\x01-\x3f]\x3f[\x00\x10]", re.DOTALL)
_TEXTS, _MOST_TEXT = (b"tEXt", b"zTXt", b"iTXt"), 2**20


def lacks_little(data: bytes, canvas: Any, ended: Image.Image, height: int) -> bool:
    """Given a JPEG that was cut short, as far as it decoded, and decoded with an end put on it."""
    if "progressive" in ended.info:
        return len(set(_FINAL_SCAN.findall(data))) >= len(ended.getbands())
    # Rows that were not reached are black in the one, and grey in the other.
    reached = (canvas.getbbox(False) or (0, 0, 0, 0))[3]
    rest = np.asarray(ended.crop((0, reached, *ended.size)).convert("L"))
    missing = (
        (rest == rest[-1, -1]).sum() / math.prod(ended.size)
        if rest.any() and _is_grey(ended)
        else 0
    )
    return bool(missing <= max(_MOST_MISSING, min(_TWO_BLOCKS / height, _SMALL_PART)))


def _is_grey(ended: Image.Image) -> bool:
    """Whether the last pixel is what the decoder puts where there is no data."""
    return bool((abs(np.asarray(ended.getpixel((-1, -1))) - 127.5) < 2).all())


def png_without_bad_text(file: IO[bytes]) -> IO[bytes]:
    """The file less the optional chunks that are damaged, and the texts that are or may be huge."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    mended, room = io.BytesIO(), _MOST_TEXT
    mended.write(file.read(8))
    while len(head := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", head)
        body = file.read(min(length + 4, size))
        is_kept = kind[:1].isupper() or zlib.crc32(kind + body[:-4]).to_bytes(4) == body[-4:]
        if kind in _TEXTS:
            is_packed = kind == b"zTXt" or body.partition(b"\0")[2].startswith(b"\1")
            is_kept = is_kept and not is_packed and length <= room
            room -= length * is_kept
        mended.writelines((head, body) if is_kept else ())
        if kind == b"IEND" or not kind.isalpha():
            break
    return mended
