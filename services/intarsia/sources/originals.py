"""Finds an image's original file, but only within folders that this machine's operator named.

Locations and sources are not enough, since any caller that may index can make them up.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from intarsia import locations
from intarsia.image_ids import id_of
from intarsia.sources.feed import open_regular
from intarsia.sources.walk import lineage
from intarsia.v1.collection_pb2 import Image, Source

_FILE_NAME = "folders"


class Originals:
    """The folders given here, and those that `remember` has noted in the data folder."""

    def __init__(self, data: Path, folders: Sequence[bytes] = ()) -> None:
        self._list, self._given = data / _FILE_NAME, set(folders)
        self._read: tuple[int, set[bytes]] = 0, set()

    def remember(self, folders: Iterable[bytes]) -> None:
        """Note paths that the operator has indexed."""
        if new := set(folders) - self._noted():
            self._list.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._list.open("ab") as file:
                file.write(b"".join(folder + b"\0" for folder in sorted(new)))

    def paths(self, image: Image, sources: Iterable[Source]) -> Iterator[bytes]:
        """Permitted paths that hold a file of the image's size."""
        roots = {source.id: source.root for source in sources if source.kind == "folder"}
        noted = self._noted()
        for location in image.locations:
            if location.source not in roots:
                continue
            path = os.path.normpath(os.path.join(roots[location.source], location.path))
            permitted = b"\0" not in path and any(
                p in noted or p in self._given for p in lineage(path)
            )
            if permitted and os.path.isfile(path) and os.path.getsize(path) == image.file_size:
                yield path

    def open(self, image: Image, sources: Iterable[Source]) -> tuple[IO[bytes], str] | None:
        """The original, checked against the image's id, and its file name."""
        for path in self.paths(image, sources):
            try:
                file, _ = open_regular(path)
                found = id_of(file)
            except OSError:
                continue
            if found == image.id:
                file.seek(0)
                return file, locations.shown(os.path.basename(path))
            file.close()
        return None

    def _noted(self) -> set[bytes]:
        # The list only grows. What follows its last NUL is nothing, or a path that was cut short.
        size = self._list.stat().st_size if self._list.exists() else 0
        if size != self._read[0]:
            self._read = size, set(self._list.read_bytes().split(b"\0")[:-1] if size else ())
        return self._read[1]
