"""The collection's sources, their files, and what is away."""

import time
from collections.abc import Iterable, Iterator

from intarsia.domain import locations
from intarsia.domain.batches import batched
from intarsia.domain.limits import MAX_LOCATION_BYTES, MAX_SITES_SHOWN
from intarsia.domain.locations import Place, is_within, joined, shown
from intarsia.domain.sources import FOLDER, SITE_PREFIX, scopes_under
from intarsia.errors import NotFound, require_range
from intarsia.matching.stores import facts, ledger
from intarsia.matching.stores.base import Change, Store, end_of_prefix
from intarsia.matching.stores.facts import Conditions
from intarsia.v1 import collection_pb2 as pb

# Every search asks, so another process's scan shows this much later.
_REMEMBERED_SECONDS = 1


class Sources:
    """Callers hold the store's transaction around a change."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._remembered: tuple[float, list[pb.Source]] = -1e9, []

    def all(self, named: Iterable[str] = ()) -> list[pb.Source]:
        """Of the sites, of which a list of URLs can make any number, the first and those named."""
        now, store, start = time.monotonic(), self._store, ledger.key(ledger.SOURCES, SITE_PREFIX)
        entries = store.list_entries(ledger.SOURCES, b"", end_of_prefix(b""), MAX_SITES_SHOWN + 1)
        if len(entries) > MAX_SITES_SHOWN:
            entries = [
                *ledger.entries(store, ledger.SOURCES, span=(b"", start)),
                *store.list_entries(ledger.SOURCES, start, end_of_prefix(start), MAX_SITES_SHOWN),
                *ledger.entries(
                    store, ledger.SOURCES, span=(end_of_prefix(start), end_of_prefix(b""))
                ),
                *store.get_entries([ledger.key(ledger.SOURCES, name) for name in named]).values(),
            ]
        sources = [pb.Source.FromString(entry.value) for entry in dict.fromkeys(entries)]
        self._remembered = now, [source for source in sources if source.kind == FOLDER]
        return sources

    def find(self, source_id: str) -> pb.Source | None:
        found = self._store.get_entries([ledger.key(ledger.SOURCES, source_id)])
        return next((pb.Source.FromString(entry.value) for entry in found.values()), None)

    def get(self, source_id: str, field: str) -> pb.Source:
        if source := self.find(source_id):
            return source
        raise NotFound(f"{field}: there is no source {source_id[:200]!r}")

    def save(self, source: pb.Source) -> None:
        locations.require_source_id(source.id, "source.id")
        require_range(source.ByteSize(), "size of source", 0, 256 * MAX_LOCATION_BYTES)
        self._store.apply(Change(entries=[ledger.of_source(source)]))
        self.refresh_soon()

    def refresh_soon(self) -> None:
        self._remembered = -1e9, []

    def delete(self, source_id: str) -> None:
        """Forget a source with its files and its removals of folders and patterns."""
        self.forget_under(source_id, b"")
        own = ledger.entries(self._store, ledger.REMOVALS, ledger.removals_prefix(source_id))
        keys = [*(entry.key for entry in own), ledger.key(ledger.SOURCES, source_id)]
        self._store.apply(Change(drop_entries=keys))
        self.refresh_soon()

    def files_under(self, source: str, folder: bytes) -> Iterator[list[tuple[bytes, str, str]]]:
        """Path, stamp and image id, in batches that suit one write."""
        for batch in self._store.files(source, folder):
            yield from batched(file for file in batch if is_within(file[0], folder))

    def forget(self, source: str, paths: Iterable[bytes]) -> None:
        """Drop what is known of these files, whether they were indexed or skipped."""
        for places in batched(Place(source, path) for path in paths):
            skipped = self._store.get_entries([ledger.skipped_key(place) for place in places])
            self._store.apply(Change(unlink=places, drop_entries=list(skipped)))

    def forget_under(self, source: str, folder: bytes) -> list[bytes]:
        """Returns the paths of the images' files."""
        paths = [path for batch in self.files_under(source, folder) for path, _, _ in batch]
        skipped = [file.location.path for file in ledger.skipped_under(self._store, source, folder)]
        self.forget(source, [*paths, *skipped])
        return paths

    def forget_away(self, source: pb.Source, folder: bytes) -> list[str]:
        """Forget what is away at or under a path, and return its addresses."""
        paths: list[bytes] = []
        for part in list(source.away):
            if is_within(part.path, folder):
                paths += self.forget_under(source.id, part.path)
                source.away.remove(part)
                for mount in [m for m in source.mounts if m.path and is_within(m.path, part.path)]:
                    source.mounts.remove(mount)
            elif is_within(folder, part.path):
                paths += (forgotten := self.forget_under(source.id, folder))
                part.files = max(0, part.files - len(forgotten))
        self.save(source)
        return [shown(joined(source.root, path)) for path in paths]

    def recount_away(self) -> None:
        """After some files have left, which may have been away."""
        for source in (source for source in self.all() if source.away):
            for part in list(source.away):
                part.files = sum(map(len, self.files_under(source.id, part.path)))
                if not part.files:
                    source.away.remove(part)
            self.save(source)

    def mark_away(self, found: Iterable[pb.Location]) -> None:
        if away := {source.id: source.away for source in self._folders() if source.away}:
            for at in found:
                at.away = any(is_within(at.path, part.path) for part in away.get(at.source, ()))

    def mark_images(self, images: Iterable[pb.Image]) -> None:
        """Mark the locations that are away, and put them last."""
        if any(source.away for source in self._folders()):
            for image in images:
                self.mark_away(image.locations)
                image.locations.sort(key=lambda location: location.away)

    def conditions_of(self, given: pb.Filter) -> Conditions:
        """A filter, whose folder may be named by any path that leads there."""
        if not given.prefix.startswith("/"):
            return facts.conditions_of(given)
        folder = given.prefix.rstrip("/").encode() or b"/"
        names = (joined(s.root, path) for s in self._folders() for path in scopes_under(s, folder))
        aliases = {shown(name) for name in names if not is_within(name, folder)}
        return facts.conditions_of(given, sorted(aliases))

    def _folders(self) -> list[pb.Source]:
        when, folders = self._remembered
        if time.monotonic() - when < _REMEMBERED_SECONDS:
            return folders
        return [source for source in self.all() if source.kind == FOLDER]
