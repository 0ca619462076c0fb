"""Whether a folder on disk is the one whose files the collection knows, or a copy of it."""

import io
import itertools
import os
from collections.abc import Iterator, Sequence

from intarsia.domain import stamps
from intarsia.domain.ids import id_of
from intarsia.domain.locations import is_within, joined, relative
from intarsia.errors import IntarsiaError
from intarsia.imaging import formats
from intarsia.rpc.protocols import Catalog
from intarsia.sources.folders import drives
from intarsia.sources.folders.walk import Walker
from intarsia.v1.catalog_pb2 import GetImageRequest
from intarsia.v1.collection_pb2 import Source
from intarsia.workflows.feeding import open_regular
from intarsia.workflows.known import KnownFile, known_files

SAMPLE = 50
_FILES_READ = 3
# So few pictures, all with new content under their old names, were simply edited.
_FEW = 2
_GLANCE_SIDE, _RESEMBLING = 12, 0.8


def files_of(catalog: Catalog, source: Source, scope: bytes) -> Iterator[KnownFile]:
    """What is known under a scope, with paths from there."""
    for path, stamp, image_id in known_files(catalog, source.id, scope):
        yield KnownFile(relative(path, scope), stamp, image_id)


def has_pictures(catalog: Catalog, source: Source, scope: bytes = b"") -> bool:
    return any(image_id for _, _, image_id in known_files(catalog, source.id, scope))


def identity_in(source: Source, scope: bytes) -> str:
    """That of the drive which was last seen there; empty if unknown."""
    return next((mount.identity for mount in source.mounts if mount.path == scope), "")


def holds_the_very_files(sample: Sequence[KnownFile], folder: bytes, identity: str) -> bool:
    """Whether these files are in the folder, and not merely copies of them."""
    pairs = [(file.stamp, stamp_at(joined(folder, file.path))) for file in sample]
    if any(stamps.is_very_file(*pair) for pair in pairs):
        return True
    # Without change times, it takes most of the files and the same drive.
    same = sum(bool(now) and stamps.state_in(then) == stamps.state_in(now) for then, now in pairs)
    is_that_drive = not identity or drives.is_same_drive(identity, drives.identity_of(folder))
    return 2 * same > len(pairs) and is_that_drive


def is_still_there(catalog: Catalog, source: Source, scope: bytes, identity: str) -> bool:
    """Whether the folder at a scope is still the one that had this identity and the known files."""
    folder = joined(source.root, scope)
    inner = [
        relative(m.path, scope)
        for m in source.mounts
        if m.path != scope and is_within(m.path, scope)
    ]
    own = (
        f for f in files_of(catalog, source, scope) if not any(is_within(f.path, m) for m in inner)
    )
    pictures: list[KnownFile] = []
    while sample := list(itertools.islice(own, SAMPLE)):
        if holds_the_very_files(sample, folder, identity):
            return True
        pictures += (file for file in sample if file.image_id)
    if not pictures:
        return True
    if identity not in ("", now := drives.identity_of(folder)):
        return False
    needed = 1 if identity and drives.is_unique(now) else len(pictures) // 2 + 1
    if _were_moved_about(pictures, folder, needed):
        return True
    return _were_edited(catalog, pictures, folder, is_that_drive=bool(identity))


def is_copy(sample: Sequence[KnownFile], folder: bytes) -> bool:
    """Whether most of these pictures are in the folder, whatever their dates."""
    pictures = [file for file in sample if file.image_id]
    there = [
        file
        for file in pictures
        if stamp_at(joined(folder, file.path)).split()[:1] == file.stamp.split()[:1]
    ]
    return 2 * len(there) > len(pictures) and all(
        picture_id_at(joined(folder, file.path)) == file.image_id for file in there[:_FILES_READ]
    )


def _were_moved_about(pictures: list[KnownFile], folder: bytes, needed: int) -> bool:
    walker = Walker(folder)
    walker.walk(b"")
    found = {stamps.likeness_in(stamp): stamp for stamp in walker.listing.stamps.values()}
    pairs = [(f.stamp, now) for f in pictures if (now := found.get(stamps.likeness_in(f.stamp)))]
    return len(pairs) >= needed or any(stamps.is_very_file(*pair) for pair in pairs)


def _were_edited(
    catalog: Catalog, pictures: list[KnownFile], folder: bytes, is_that_drive: bool
) -> bool:
    """Two cameras' cards share their names too, so the pictures have to look as they did."""
    there = [file for file in pictures if os.path.isfile(joined(folder, file.path))]
    if 2 * len(there) <= len(pictures):
        return False
    return (is_that_drive and len(pictures) <= _FEW) or all(
        _resembles(catalog, file.image_id, joined(folder, file.path))
        for file in there[:_FILES_READ]
    )


def _resembles(catalog: Catalog, image_id: str, path: bytes) -> bool:
    import numpy as np

    from intarsia.imaging.decode import decode

    try:
        view = catalog.get_image(GetImageRequest(id=image_id, thumbnail=True))
        with open_regular(path)[0] as file:
            pictures = decode(io.BytesIO(view.analysis.thumbnail)), decode(file)
    except IntarsiaError, OSError:
        return False
    greys = [np.asarray(p.working.convert("F").resize((_GLANCE_SIDE,) * 2)) for p in pictures]
    then, now = (grey - grey.mean() for grey in greys)
    return bool((then * now).sum() > _RESEMBLING * np.linalg.norm(then) * np.linalg.norm(now))


def stamp_at(path: bytes) -> str:
    """Empty if there is no such file."""
    try:
        return stamps.stamp_of(os.stat(path))
    except OSError:
        return ""


def picture_id_at(path: bytes) -> str:
    """Empty if it is no picture, or cannot be read."""
    try:
        with open_regular(path)[0] as file:
            if not formats.sniff(file.read(formats.HEAD_BYTES)):
                return ""
            file.seek(0)
            return id_of(file)
    except OSError:
        return ""
