"""Finds an image's original file, but only within folders that this machine's operator named.

Locations and sources are not enough, since any caller that may index can make them up.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from intarsia.domain import locations
from intarsia.domain.ids import id_of
from intarsia.domain.locations import lineage
from intarsia.domain.sources import FOLDER
from intarsia.v1.collection_pb2 import Image, Location, Source
from intarsia.workflows.feeding import open_regular
from intarsia.workflows.local import PathList, is_local

_FILE_NAME = "folders"


def path_of(location: Location, sources: Iterable[Source]) -> bytes | None:
    """The path that a location claims, in a folder or as an item's picture."""
    root = next((s.root for s in sources if s.id == location.source and s.kind == FOLDER), None)
    path = os.path.join(root, location.path) if root else b""
    if location.item and os.path.isabs(location.address):
        path = location.address.encode()
    return os.path.normpath(path) if path and b"\0" not in path else None


class Originals:
    """The folders given here, and those that `remember` has noted in the data folder."""

    def __init__(self, data: Path, folders: Sequence[bytes] = ()) -> None:
        self._indexed, self._given = PathList(data / _FILE_NAME), set(folders)

    def remember(self, folders: Iterable[bytes]) -> None:
        """Note paths that the operator has indexed."""
        self._indexed.add(folders)

    def paths(self, image: Image, sources: Iterable[Source]) -> Iterator[bytes]:
        """Permitted paths that hold a file of the image's size."""
        every = list(sources)
        for path in filter(None, (self._permitted(at, every) for at in image.locations)):
            if os.path.isfile(path) and os.path.getsize(path) == image.file_size:
                yield path

    def local_path(self, location: Location, sources: Sequence[Source]) -> bytes | None:
        """The permitted path that a location of this machine stands for, whatever is there now."""
        own = [source for source in sources if source.id == location.source and is_local(source)]
        return self._permitted(location, own) if own else None

    def _permitted(self, location: Location, sources: Sequence[Source]) -> bytes | None:
        if not (path := path_of(location, sources)):
            return None
        noted = self._indexed.read()
        return path if any(p in noted or p in self._given for p in lineage(path)) else None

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
