"""Decides which source a path belongs to. A source is known by its files, not by its path alone."""

import hashlib
import itertools
import os
from dataclasses import dataclass, field

from intarsia.domain.locations import is_within, joined, lineage, relative, shown
from intarsia.domain.removals import removal_from
from intarsia.domain.sources import FOLDER, is_away
from intarsia.rpc.protocols import Catalog
from intarsia.sources.folders import drives, recognising
from intarsia.sources.folders.recognising import SAMPLE, files_of, identity_in
from intarsia.v1.collection_pb2 import PutSourceRequest, Source
from intarsia.workflows.glancing import first_files, is_bare, is_hidden
from intarsia.workflows.known import KnownFile, sources_of
from intarsia.workflows.local import is_local, scope_in, this_machine

_NO_PATH = b"\0"


@dataclass
class Root:
    """A source, and what a scan has learnt of it."""

    source: Source
    # What the root was when it was recognised.
    identity: str
    scopes: set[bytes] = field(default_factory=set)
    # Named paths that hold nothing, as an unplugged drive does, and what is wrong with each.
    bare: dict[bytes, str] = field(default_factory=dict)
    # True if it is new, has moved or is back, so that a list of changed paths is not enough.
    needs_full_scan: bool = False
    # The sources whose place this one has taken, and those that it is a copy of.
    displaced: list[Source] = field(default_factory=list)
    copied: list[Source] = field(default_factory=list)

    def covers(self, path: bytes) -> bool:
        return not self.scopes.isdisjoint(lineage(path))


class Roots:
    """The collection's folder sources."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.sources = [source for source in sources_of(catalog) if source.kind == FOLDER]
        self.chosen: dict[str, Root] = {}

    def place(self, path: bytes, must_exist: bool) -> tuple[Root, bytes] | None:
        """The source of a path and its scope there. A bare path gets a new one only if it must."""
        folder = os.path.dirname(path) if os.path.isfile(path) else path
        holders = self._holders(folder)
        displaced = []
        for source, scope in holders:
            if self.is_present(source):
                return self._chosen(source), joined(scope, relative(path, folder))
            displaced += [source] if is_local(source) else []
        if is_bare(path) and (displaced or not must_exist):
            bare = next(((s, scope) for s, scope in holders if s in displaced), None)
            if not bare:
                return None
            # It is not present, so nothing of it may be walked.
            return self.chosen.setdefault(bare[0].id, Root(bare[0], "")), bare[1]
        root = self._moved_to(folder) or self._new(folder, displaced)
        root.needs_full_scan, root.displaced = True, [s for s in displaced if s is not root.source]
        return root, relative(path, folder)

    def save(self, source: Source, scopes: list[bytes] | None = None) -> None:
        """Store a source's names, and its mounts and absences within the scopes."""
        request = PutSourceRequest(source=source, scopes=scopes or [_NO_PATH])
        request.source.ClearField("removed_paths")
        request.source.ClearField("removals")
        if not scopes:
            request.source.ClearField("mounts")
            request.source.ClearField("away")
        self._catalog.put_source(request)

    def sample_of(self, source: Source) -> list[KnownFile]:
        return list(itertools.islice(files_of(self._catalog, source, b""), SAMPLE))

    def is_at(self, source: Source, folder: bytes) -> bool:
        """Whether a folder holds the very files of a source."""
        sample = self.sample_of(source)
        return recognising.holds_the_very_files(sample, folder, identity_in(source, b""))

    def is_present(self, source: Source) -> bool:
        chosen = self.chosen.get(source.id)
        return bool(chosen.identity) if chosen else self._is_present(source)

    def move(self, source: Source, folder: bytes) -> None:
        old_target = next((m.target for m in source.mounts if not m.path), source.root)
        for mount in (m for m in source.mounts if is_within(m.target, old_target)):
            mount.target = joined(os.path.realpath(folder), relative(mount.target, old_target))
        source.root, source.address = folder, shown(folder)
        self.save(source, [b""])

    def _holders(self, folder: bytes) -> list[tuple[Source, bytes]]:
        """Likeliest first. A hidden folder gets a source of its own, which no other scan drops."""
        scopes = ((source, scope_in(source, folder)) for source in self.sources)
        held = [(source, s) for source, s in scopes if s is not None and not is_hidden(s)]
        return sorted(held, key=lambda h: (is_away(h[0]), not is_local(h[0]), len(h[1]), h[0].id))

    def _is_present(self, source: Source) -> bool:
        if is_bare(source.root):
            return False
        if not is_local(source):
            # The same files under another host name are still the same folder.
            files, identity = files_of(self._catalog, source, b""), identity_in(source, b"")
            samples = iter(lambda: list(itertools.islice(files, SAMPLE)), [])
            if any(recognising.holds_the_very_files(s, source.root, identity) for s in samples):
                return True
            return identity == drives.identity_of(source.root) and (
                not recognising.has_pictures(self._catalog, source)
                or recognising.is_copy(self.sample_of(source), source.root)
            )
        identity = identity_in(source, b"")
        if not recognising.is_still_there(self._catalog, source, b"", identity):
            return False
        # One without pictures of its own fits any folder, so it gives way to one that has some.
        others = (s for s in self.sources if s is not source and s.root == source.root)
        return self.is_at(source, source.root) or not any(self.is_at(s, s.root) for s in others)

    def _chosen(self, source: Source) -> Root:
        if source.id not in self.chosen or not self.chosen[source.id].identity:
            root = self.chosen[source.id] = Root(source, drives.identity_of(source.root))
            root.needs_full_scan = is_away(source)
            if source.imported or source.machine != this_machine():
                source.imported, source.machine = False, this_machine()
                self.save(source)
        return self.chosen[source.id]

    def _moved_to(self, folder: bytes) -> Root | None:
        """The source whose files are now in this folder, and no longer at its root."""
        for source in self.sources:
            if self.is_at(source, folder) and not self.is_at(source, source.root):
                self.move(source, folder)
                return self._chosen(source)
        return None

    def _new(self, folder: bytes, displaced: list[Source]) -> Root:
        """It starts with the removals that held at its place, or in the folder that it copies."""
        source = new_source(folder, self.sources, first_files(folder, 1))
        copied = [s for s in self.sources if recognising.is_copy(self.sample_of(s), folder)]
        self.sources.append(source)
        self.save(source)
        for other in (*displaced, *copied):
            scope = b"" if other in copied else scope_in(other, folder) or b""
            for removal in filter(None, (removal_from(r, scope) for r in other.removals)):
                removal.source = source.id
                self._catalog.remove_files(removal)
                source.removals.append(removal)
        root = self._chosen(source)
        root.copied = copied
        return root


def new_source(folder: bytes, others: list[Source], salt: object) -> Source:
    """Two scans that start on one folder at once make the same source."""
    what = os.path.realpath(folder), drives.identity_of(folder), salt
    ids = (hashlib.sha256(repr((what, n)).encode()).hexdigest()[:16] for n in itertools.count())
    free = next(name for name in ids if all(name != other.id for other in others))
    return Source(id=free, kind=FOLDER, root=folder, address=shown(folder), machine=this_machine())
