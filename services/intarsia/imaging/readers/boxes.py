"""The boxes of AVIF and JPEG XL files, as far as their decoders keep them to themselves."""

import contextlib
import io
import itertools
import struct
from collections.abc import Iterator
from typing import IO

from intarsia.imaging.signals import Signal

Properties = list[tuple[bytes, bytes]]

_MOST_BOXES, _MOST_BYTES = 4096, 4 * 2**20


def boxes_in(file: IO[bytes], *kinds: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The kind and the first 4 MB of each box: all, or those of the kinds given."""
    end, at = file.seek(0, io.SEEK_END), 0
    for _ in range(_MOST_BOXES):
        if end - file.seek(min(at, end)) < 8:
            return
        size, kind = struct.unpack(">I4s", file.read(8))
        size = int.from_bytes(file.read(8)) if size == 1 else size or end - at
        if (length := at + size - file.tell()) < 0:
            return
        if not kinds or kind in kinds:
            yield kind, file.read(min(length, _MOST_BYTES))
        at += size


def primary_properties(file: IO[bytes]) -> Properties:
    """The property boxes of an AVIF's main picture."""
    with contextlib.suppress(struct.error, LookupError, StopIteration):
        meta = dict(_within(next(boxes_in(file, b"meta"))[1][4:]))
        groups = dict(_within(meta[b"iprp"]))
        every, links = list(_within(groups[b"ipco"])), io.BytesIO(groups[b"ipma"])
        version, flags, count = struct.unpack(">B2xBI", links.read(8))
        width, mask = (2, 0x7FFF) if flags & 1 else (1, 0x7F)
        for _ in range(count):
            item, own = struct.unpack(">IB" if version else ">HB", links.read(5 if version else 3))
            numbers = [int.from_bytes(links.read(width)) & mask for _ in range(own)]
            if item == int.from_bytes(meta[b"pitm"][4:]):
                return [every[number - 1] for number in numbers if number]
    return []


def signal_in(properties: Properties) -> Signal | None:
    found = (data for kind, data in properties if kind == b"colr" and data.startswith(b"nclx"))
    return next((Signal(*struct.unpack(">HH", d[4:8])) for d in found if len(d) >= 8), None)


def depth_in(properties: Properties) -> int:
    bits = (data[5:] for kind, data in properties if kind == b"pixi")
    return max(itertools.chain(*bits), default=8)


def crop_in(properties: Properties, width: int, height: int) -> tuple[int, int, int, int] | None:
    """The clean aperture: a size, and its centre's offset from the picture's, each a fraction."""
    with contextlib.suppress(struct.error, ZeroDivisionError, KeyError):
        numbers = struct.unpack(">IIIIiIiI", dict(properties)[b"clap"])
        wide, high, right, down = (a / b for a, b in zip(numbers[::2], numbers[1::2], strict=True))
        left, top = round((width - wide) / 2 + right), round((height - high) / 2 + down)
        box = left, top, left + round(wide), top + round(high)
        if 0 <= box[0] < box[2] <= width and 0 <= box[1] < box[3] <= height:
            return box
    return None


def _within(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    return boxes_in(io.BytesIO(data))
