"""The backup file: a header line, length-prefixed BackupItem messages, and an end mark."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

from google.protobuf.message import DecodeError

from intarsia.domain.limits import MAX_MESSAGE_BYTES
from intarsia.errors import InvalidArgument, require
from intarsia.v1.collection_pb2 import BackupItem

_HEADER = b"intarsia backup 2\n"
_READABLE = b"intarsia backup 1\n", _HEADER
# An item's length and CRC-32. The end mark has length 0, and the number of items instead of a CRC.
_FRAME = struct.Struct("<II")


def write(items: Iterable[BackupItem], file: IO[bytes]) -> None:
    """Write a whole backup. If `items` fails, the file lacks its end mark and will be refused."""
    file.write(_HEADER)
    count = 0
    for item in items:
        data = item.SerializeToString()
        file.write(_FRAME.pack(len(data), zlib.crc32(data)) + data)
        count += 1
    file.write(_FRAME.pack(0, count))


def read(file: IO[bytes]) -> Iterator[BackupItem]:
    """The items of a backup; InvalidArgument at the place where it is damaged or cut short."""
    require(
        file.read(len(_HEADER)) in _READABLE, "backup", "is no Intarsia backup of version 1 or 2"
    )
    count = 0
    while True:
        length, check = _FRAME.unpack(_exactly(file, _FRAME.size, count))
        if not length and check == count:
            return
        damaged = InvalidArgument(f"backup: is damaged after {count:,} items")
        if not 0 < length <= MAX_MESSAGE_BYTES:
            raise damaged
        data = _exactly(file, length, count)
        if zlib.crc32(data) != check:
            raise damaged
        try:
            yield BackupItem.FromString(data)
        except DecodeError:
            raise damaged from None
        count += 1


def _exactly(file: IO[bytes], size: int, count: int) -> bytes:
    data = file.read(size)
    require(len(data) == size, "backup", f"is cut short after {count:,} items")
    return data
