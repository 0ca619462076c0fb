"""Decides which source a path belongs to."""

import os
import secrets
import socket
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from intarsia import locations
from intarsia.sources.walk import is_within, stamp_of
from intarsia.v1.collection_pb2 import GetStatusRequest, ListFilesRequest, Source

if TYPE_CHECKING:
    from intarsia.catalog.service import CatalogService

_SAMPLE = 25


def this_machine() -> str:
    """The name that tells this machine's folders from another's."""
    return os.environ.get("INTARSIA_MACHINE") or socket.gethostname()


def absolute(path: str | bytes | os.PathLike[str]) -> bytes:
    return os.path.abspath(os.fsencode(path))


def relative(path: bytes, root: bytes) -> bytes:
    """A path within the root, as locations hold it."""
    return path[len(root) :].lstrip(b"/")


def known_files(
    catalog: "CatalogService", source: str, scope: bytes
) -> Iterator[tuple[bytes, str, str]]:
    """Path, stamp and image id of what the collection knows at or under a scope."""
    for batch in catalog.list_files(ListFilesRequest(source=source, prefix=scope)):
        files = zip(batch.paths[:], batch.stamps[:], batch.image_ids[:], strict=True)
        yield from (file for file in files if is_within(file[0], scope)) if scope else files


def is_bare(folder: bytes) -> bool:
    """Whether a folder is missing, unreadable or empty, as an unmounted drive's is."""
    try:
        with os.scandir(folder) as entries:
            return all(entry.name.startswith(b".") for entry in entries)
    except OSError:
        return True


@dataclass
class Root:
    """A source, and the parts of it to scan."""

    source: Source
    scopes: list[bytes] = field(default_factory=list)
    is_new: bool = False
    # True if it was last seen at another path, so that its addresses are out of date.
    has_moved: bool = False
    # Sources under this one, which it replaces once it has been scanned.
    inner: list[Source] = field(default_factory=list)


class Roots:
    """This machine's folder sources."""

    def __init__(self, catalog: "CatalogService") -> None:
        self._catalog = catalog
        self._roots = [
            Root(source)
            for source in catalog.get_status(GetStatusRequest()).sources
            if source.kind == "folder" and source.machine == this_machine()
        ]

    def all(self) -> list[Root]:
        return sorted(self._roots, key=lambda root: len(root.source.root))

    def holding(self, path: bytes) -> tuple[Root, bytes] | None:
        """The outermost source that holds a path, by any of its names, and the path within it."""
        for root in self.all():
            real = os.path.realpath(path), os.path.realpath(root.source.root)
            for inner, outer in ((path, root.source.root), real):
                if is_within(inner, outer):
                    return root, relative(inner, outer)
        return None

    def add(self, path: bytes) -> tuple[Root, bytes]:
        """The source that holds a path; a new one, not yet stored, if none does."""
        folder = os.path.dirname(path) if os.path.isfile(path) else path
        found = self.holding(path)
        if not found:
            root = self._moved_to(folder)
            if not root:
                source = Source(id=secrets.token_hex(8), kind="folder", machine=this_machine())
                self._roots.append(root := Root(source, is_new=True))
            root.source.root, root.source.address = folder, locations.shown(folder)
            found = root, relative(path, folder)
        source = found[0].source
        found[0].inner = [
            other.source
            for other in self._roots
            if other is not found[0] and is_within(other.source.root, source.root)
        ]
        for inner in found[0].inner:
            for removed in inner.removed_paths:
                carried = os.path.join(relative(inner.root, source.root), removed).rstrip(b"/")
                if carried not in source.removed_paths:
                    source.removed_paths.append(carried)
        return found

    def _moved_to(self, folder: bytes) -> Root | None:
        """A source whose root is bare, and most of whose files are now in this folder."""
        for root in self._roots:
            if not root.is_new and is_bare(root.source.root):
                files = known_files(self._catalog, root.source.id, b"")
                sample = [file for _, file in zip(range(_SAMPLE), files, strict=False)]
                same = sum(_is_same_file(os.path.join(folder, p), stamp) for p, stamp, _ in sample)
                if 2 * same > len(sample):
                    root.has_moved = True
                    return root
        return None


def _is_same_file(path: bytes, stamp: str) -> bool:
    try:
        return stamp_of(os.stat(path)).split()[:2] == stamp.split()[:2]
    except OSError:
        return False
