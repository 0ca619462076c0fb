"""An image's files as they are on disk now, as far as this machine can see them."""

import os
from collections.abc import Callable, Sequence
from typing import IO

from intarsia.domain import stamps
from intarsia.domain.ids import id_of
from intarsia.matching.stores import facts
from intarsia.v1.collection_pb2 import Image, Location, Source

# A location's path, if it is one of this machine that may be read.
PathOf = Callable[[Location, Sequence[Source]], bytes | None]


class Files:
    def __init__(self, path_of: PathOf, sources: Sequence[Source]) -> None:
        self._path_of, self._sources = path_of, sources

    def keep_real(self, image: Image) -> bool:
        """Leave an image one location for each of its files. False if it has none.

        Whoever deletes a "copy" of a link, or of a file that is gone, has lost the picture.
        """
        on_disk: dict[object, Location] = {}
        unseen = Image()
        for location in sorted(image.locations, key=_first_made):
            if location.away or not (path := self._path_of(location, self._sources)):
                unseen.locations.append(location)
            elif status := _status(path, location, image):
                # Some network file systems give every file the inode 0.
                key = (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
                on_disk.setdefault(key, location)
        shown = {location.address for location in on_disk.values()}
        others = [at for at in facts.separate_files(unseen) if at.address not in shown]
        kept = [*on_disk.values(), *_without_hard_links(others, bool(on_disk))]
        image.location_count -= len(image.locations) - len(kept)
        kept = [Location.FromString(location.SerializeToString()) for location in kept]
        image.ClearField("locations")
        image.locations.extend(kept)
        return bool(kept)

    def is_on_disk(self, image: Image) -> bool:
        """Of an image whose real files were kept."""
        return self._path_of(image.locations[0], self._sources) is not None

    def open(self, image: Image) -> IO[bytes] | None:
        """The same. None if it is out of reach."""
        try:
            path = self._path_of(image.locations[0], self._sources)
            return open(path, "rb") if path and os.path.isfile(path) else None
        except OSError:
            return None


def _first_made(location: Location) -> tuple[bool, str, int]:
    """Of identical files, the oldest; and a name before its "Copy of"."""
    modified = "".join(stamps.likeness_in(location.stamp)[1:])
    return location.is_link, modified.zfill(20), len(os.path.basename(location.path))


def _status(path: bytes, location: Location, image: Image) -> os.stat_result | None:
    """None unless the path still holds the image."""
    try:
        status = os.stat(path)
        if status.st_size != image.file_size or not os.path.isfile(path):
            return None
        if stamps.state_in(stamps.stamp_of(status)) == stamps.state_in(location.stamp):
            return status
        with open(path, "rb") as file:
            return status if id_of(file) == image.id else None
    except OSError:
        return None


def _without_hard_links(locations: list[Location], has_files: bool) -> list[Location]:
    """Where the disk cannot be asked, names with one stamp are taken for one file."""
    kept: list[Location] = []
    for at in (at for at in locations if not (at.is_link and has_files)):
        kept += [] if any(stamps.is_very_file(at.stamp, other.stamp) for other in kept) else [at]
    return kept
