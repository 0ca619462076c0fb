"""Decides which source a path belongs to."""

import functools
import itertools
import os
import secrets
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from intarsia import locations
from intarsia.limits import MAX_PAGE
from intarsia.locations import is_within
from intarsia.sources.walk import is_hidden, lineage, stamp_of
from intarsia.v1.collection_pb2 import (
    ForgetFilesRequest,
    GetStatusRequest,
    ListFilesRequest,
    Source,
)

if TYPE_CHECKING:
    from intarsia.catalog.service import CatalogService

# A folder that lacks more of a source's files is a partial copy, not the same drive.
_ONE_ABSENT_IN = 20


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


def forget(catalog: "CatalogService", source: str, paths: Sequence[bytes]) -> None:
    """Drop these locations of a source."""
    for start in range(0, len(paths), MAX_PAGE):
        catalog.forget_files(
            ForgetFilesRequest(source=source, paths=paths[start : start + MAX_PAGE])
        )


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
    scopes: set[bytes] = field(default_factory=set)
    # Named paths that hold nothing, as an unmounted drive does.
    bare: set[bytes] = field(default_factory=set)
    is_new: bool = False
    # True if it was last seen at another path, so that its addresses are out of date.
    has_moved: bool = False
    # Sources under this one, which it replaces once it has been scanned.
    inner: list[Source] | None = None

    def covers(self, path: bytes) -> bool:
        return not self.scopes.isdisjoint(lineage(path))


class Roots:
    """This machine's folder sources."""

    def __init__(self, catalog: "CatalogService") -> None:
        self._catalog = catalog
        self._roots = [
            Root(source)
            for source in catalog.get_status(GetStatusRequest()).sources
            if source.kind == "folder" and source.machine == this_machine()
        ]
        self._by_name: dict[bytes, Root] = {}
        for root in self._roots:
            self._name(root)

    @functools.cached_property
    def _unmounted(self) -> list[Root]:
        # Only a new path asks, so that a rescan does not wake every other source's drive.
        return [root for root in self._roots if is_bare(root.source.root)]

    def all(self) -> list[Root]:
        return sorted(self._roots, key=lambda root: len(root.source.root))

    def holding(self, path: bytes) -> list[tuple[Root, bytes]]:
        """The sources that hold a path by any name, innermost first, and the path in each."""
        found: dict[str, tuple[Root, bytes]] = {}
        for name in (path, os.path.realpath(path)):
            for folder in lineage(name):
                if root := self._by_name.get(folder):
                    found.setdefault(root.source.id, (root, relative(name, folder)))
        return list(found.values())

    def add(self, path: bytes) -> tuple[Root, bytes]:
        """The source that a path belongs to; a new one, not yet stored, if there is none."""
        folder = os.path.dirname(path) if os.path.isfile(path) else path
        # A hidden folder gets a source of its own, or a scan of the one above would drop it.
        root, scope = next((h for h in self.holding(folder) if not is_hidden(h[1])), (None, b""))
        if not root:
            if not (root := self._moved_to(folder)):
                source = Source(id=secrets.token_hex(8), kind="folder", machine=this_machine())
                self._roots.append(root := Root(source, is_new=True))
            root.source.root, root.source.address = folder, locations.shown(folder)
            self._name(root)
        if root.inner is None:
            self._adopt_inner(root)
        return root, os.path.join(scope, relative(path, folder)).rstrip(b"/")

    def _name(self, root: Root) -> None:
        self._by_name.setdefault(os.path.realpath(root.source.root), root)
        self._by_name[root.source.root] = root

    def _adopt_inner(self, root: Root) -> None:
        source = root.source
        others = (other.source for other in self._roots if other is not root and not other.is_new)
        root.inner = [other for other in others if is_within(other.root, source.root)]
        for inner in root.inner:
            for removed in inner.removed_paths:
                carried = os.path.join(relative(inner.root, source.root), removed).rstrip(b"/")
                if carried not in source.removed_paths:
                    source.removed_paths.append(carried)

    def _moved_to(self, folder: bytes) -> Root | None:
        """A source whose root is bare, and nearly all of whose files are now in this folder."""
        for root in self._unmounted:
            files = list(known_files(self._catalog, root.source.id, b""))
            absent = (
                p for p, stamp, _ in files if not _is_same_file(os.path.join(folder, p), stamp)
            )
            allowed = len(files) // _ONE_ABSENT_IN
            if files and next(itertools.islice(absent, allowed, None), None) is None:
                self._unmounted.remove(root)
                root.has_moved = True
                return root
        return None


def _is_same_file(path: bytes, stamp: str) -> bool:
    try:
        return stamp_of(os.stat(path)).split()[:2] == stamp.split()[:2]
    except OSError:
        return False
