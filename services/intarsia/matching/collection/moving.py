"""Hands files, with the removals that bear on them, from one source to another."""

from intarsia.domain import stamps
from intarsia.domain.locations import Place, joined, place_of, relative, shown
from intarsia.domain.removals import removal_from
from intarsia.matching.collection.removals import Removals
from intarsia.matching.collection.sources import Sources
from intarsia.matching.stores import ledger
from intarsia.matching.stores.base import Change, Store, Stored
from intarsia.v1.collection_pb2 import Image, Location, Source


class Mover:
    """Callers hold the store's transaction. Without one, a move that is repeated is completed."""

    def __init__(self, store: Store, sources: Sources, removals: Removals) -> None:
        self._store, self._sources, self._removals = store, sources, removals

    def readdress(self, source: Source) -> None:
        """Give a folder's files the addresses of its new root."""
        self._move_files(Place(source.id, b""), source, b"", replaces=True)

    def move(
        self, start: Place, target: Source, folder: bytes, *, marks: str = "", wins: str = ""
    ) -> None:
        """Move what is at `start` to a folder of the target, which keeps its own files.

        `wins` names a source whose files and removals stand against all of the other's.
        """
        source = self._sources.get(start.source, "source")
        self._copy_removals(start, target, folder, wins)
        self._move_files(start, target, folder, replaces=wins == source.id, marks=marks)
        if not start.path:
            for part in (part for part in source.away if part.path and wins != target.id):
                target.away.add(
                    path=joined(folder, part.path), reason=part.reason, files=part.files
                )
            known = {mount.path for mount in target.mounts}
            for mount in (mount for mount in source.mounts if mount.path):
                mount.path = joined(folder, mount.path)
                target.mounts.extend([] if mount.path in known else [mount])
            self._sources.save(target)
            self._sources.delete(source.id)
        for removal in self._removals.bars(target.id).removals:
            self._removals.sweep(removal)

    def _copy_removals(self, start: Place, target: Source, folder: bytes, wins: str) -> None:
        own = {ledger.of_removal(r).key: r for r in self._removals.of_source(target.id)}
        change = Change()
        given = self._removals.of_source(start.source)
        for removal in filter(None, (removal_from(each, start.path) for each in given)):
            removal.source, removal.path = target.id, joined(folder, removal.path)
            entry = ledger.of_removal(removal)
            if wins == target.id:
                stands = entry.key not in own and not self._removals.would_take_images(removal)
            else:
                stands = bool(wins) or entry.key not in own or not removal.lifted
            change.entries += [entry] if stands else []
        self._store.apply(change)

    def _move_files(
        self, start: Place, target: Source, folder: bytes, replaces: bool, marks: str = ""
    ) -> None:
        def relocate(location: Location) -> Place:
            location.source = target.id
            location.path = joined(folder, relative(location.path, start.path))
            location.address = shown(joined(target.root, location.path))
            if folder != start.path:
                location.stamp = stamps.rerooted(location.stamp, start.path, folder, marks)
            return place_of(location)

        for batch in self._sources.files_under(*start):
            held = self._store.holders([Place(start.source, path) for path, _, _ in batch])
            moved = {relocate(location): (i, location) for i, location in held.values()}
            taken = {} if replaces else self._store.holders(list(moved))
            puts = [
                Stored(Image(id=image_id, locations=[location]))
                for place, (image_id, location) in moved.items()
                if place not in taken
            ]
            self._store.apply(Change(puts, unlink=[place for place in held if place not in moved]))
        files = list(ledger.skipped_under(self._store, *start))
        old_keys = [ledger.skipped_key(place_of(file.location)) for file in files]
        taken = self._store.holders([relocate(file.location) for file in files])
        entries = [ledger.of_skipped(f) for f in files if place_of(f.location) not in taken]
        self._store.apply(Change(entries=entries, drop_entries=old_keys))
