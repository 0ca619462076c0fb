"""An image's id is a hash of its file."""

from blake3 import blake3

_ID_BYTES = 16


class IdHasher:
    """Takes a file's bytes piece by piece."""

    def __init__(self) -> None:
        self._hash = blake3()

    def update(self, data: bytes) -> None:
        self._hash.update(data)

    def image_id(self) -> str:
        return self._hash.hexdigest(_ID_BYTES)
