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
from intarsia.sources.walk import is_within
from intarsia.v1.collection_pb2 import Image, Source

_FILE_NAME = "folders"


class Originals:
    """The folders given here, and those that `remember` has noted in the data folder."""

    def __init__(self, data: Path, folders: Sequence[bytes] = ()) -> None:
        self._list, self._given = data / _FILE_NAME, list(folders)

    def remember(self, folders: Iterable[bytes]) -> None:
        """Note paths that the operator has indexed."""
        if new := set(folders) - set(self._noted()):
            self._list.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._list.open("ab") as file:
                file.write(b"".join(folder + b"\0" for folder in sorted(new)))

    def paths(self, image: Image, sources: Iterable[Source]) -> Iterator[bytes]:
        """Permitted paths that hold a file of the image's size."""
        roots = {source.id: source.root for source in sources if source.kind == "folder"}
        allowed = [*self._given, *self._noted()]
        for location in image.locations:
            if location.source not in roots:
                continue
            path = os.path.normpath(os.path.join(roots[location.source], location.path))
            permitted = b"\0" not in path and any(is_within(path, folder) for folder in allowed)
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

    def _noted(self) -> list[bytes]:
        # What follows the last NUL is nothing, or a path that was cut short.
        return self._list.read_bytes().split(b"\0")[:-1] if self._list.exists() else []
