"""An image's id is a hash of its file."""

import re
from typing import IO

from blake3 import blake3

from intarsia.domain.limits import CHUNK_BYTES

_ID_BYTES = 16
_IMAGE_ID = re.compile(r"[0-9a-f]{32}")


class IdHasher:
    """Takes a file's bytes piece by piece."""

    def __init__(self) -> None:
        self._hash = blake3()

    def update(self, data: bytes) -> None:
        self._hash.update(data)

    def image_id(self) -> str:
        return self._hash.hexdigest(_ID_BYTES)


def id_of(file: IO[bytes]) -> str:
    """The id of all that is left to read of a file."""
    hasher = IdHasher()
    while data := file.read(CHUNK_BYTES):
        hasher.update(data)
    return hasher.image_id()


def is_image_id(text: str) -> bool:
    """Whether the text has the form of an image id."""
    return bool(_IMAGE_ID.fullmatch(text))
