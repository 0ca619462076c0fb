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
from intarsia.v1.collection_pb2 import Image, Source
from intarsia.workflows.feeding import open_regular
from intarsia.workflows.local import PathList

_FILE_NAME = "folders"


class Originals:
    """The folders given here, and those that `remember` has noted in the data folder."""

    def __init__(self, data: Path, folders: Sequence[bytes] = ()) -> None:
        self._indexed, self._given = PathList(data / _FILE_NAME), set(folders)

    def remember(self, folders: Iterable[bytes]) -> None:
        """Note paths that the operator has indexed."""
        self._indexed.add(folders)

    def paths(self, image: Image, sources: Iterable[Source]) -> Iterator[bytes]:
        """Permitted paths that hold a file of the image's size."""
        roots = {source.id: source.root for source in sources if source.kind == "folder"}
        noted = self._indexed.read()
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
