"""Takes images, folders and what patterns match out of the collection, and lets them back in."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from intarsia.domain.batches import batched
from intarsia.domain.limits import MAX_LOCATION_BYTES
from intarsia.domain.locations import Place, is_within, place_of, relative
from intarsia.domain.removals import LANDMARKS, Bars
from intarsia.errors import NotFound, require_range
from intarsia.matching.collection.sources import Sources
from intarsia.matching.stores import ledger
from intarsia.matching.stores.base import Change, Entry, Store, all_locations
from intarsia.v1.collection_pb2 import Location, Removal, Removed, SkippedFile

_REMOVED_FILES = ledger.SKIPPED[SkippedFile.KIND_REMOVED]


class Removals:
    """Callers hold the store's transaction around a change."""

    def __init__(self, store: Store, sources: Sources) -> None:
        self._store, self._sources = store, sources

    def of_source(self, source: str | None) -> list[Removal]:
        """A source's removals of folders and patterns, lifted ones too; for None, all sources'."""
        prefix = b"" if source is None else ledger.removals_prefix(source)
        return list(map(ledger.removal_in, ledger.entries(self._store, ledger.REMOVALS, prefix)))

    def bars(self, source: str) -> Bars:
        return Bars(self.of_source(source))

    def removed_images(self, image_ids: Iterable[str]) -> set[str]:
        found = self._store.get_entries({ledger.key(ledger.REMOVED_IMAGES, i) for i in image_ids})
        return {r.image_id for r in map(ledger.removal_in, found.values()) if not r.lifted}

    def is_recorded(self, removal: Removal) -> bool:
        """Whether it was ever made here, even if it was lifted since."""
        return bool(self._store.get_entries([ledger.of_removal(removal).key]))

    def _is_lifted(self, removal: Removal) -> bool:
        found = self._store.get_entries([ledger.of_removal(removal).key])
        return any(ledger.removal_in(entry).lifted for entry in found.values())

    def would_take_images(self, removal: Removal) -> bool:
        if removal.image_id:
            return bool(self._store.having([removal.image_id]))
        bars, batches = Bars([removal]), self._sources.files_under(removal.source, removal.path)
        return any(bars.on(path) for batch in batches for path, _, _ in batch)

    def remove_images(self, image_ids: Sequence[str], folder_id: str = "") -> Removed:
        """Take images out under every name. `folder_id` is that of a removal that they go with."""
        removed, change = Removed(), Change(delete=list(image_ids))
        change.entries += (ledger.of_removal(Removal(image_id=i, id=folder_id)) for i in image_ids)
        for stored in self._store.read(image_ids).values():
            for location in all_locations(self._store, stored.image):
                removed.addresses.append(location.address or location.item or stored.image.id)
                change.entries += [] if location.item else [removed_file(location, stored.image.id)]
        self._store.apply(change)
        return removed

    def keep_out(self, folder_ids: Mapping[str, str]) -> None:
        """Keep out images of removed folders, each given with its removal's id, unless held."""
        unheld = (
            folder_ids.keys() - self.removed_images(folder_ids) - self._store.having(folder_ids)
        )
        entries = [ledger.of_removal(Removal(image_id=i, id=folder_ids[i])) for i in unheld]
        self._store.apply(Change(entries=entries))

    def restore_images(self, image_ids: Collection[str]) -> None:
        files = [
            entry.key
            for entry in ledger.entries(self._store, _REMOVED_FILES)
            if SkippedFile.FromString(entry.value).image_id in image_ids
        ]
        lifted = [ledger.of_removal(Removal(image_id=i, lifted=True)) for i in image_ids]
        self._store.apply(Change(entries=lifted, drop_entries=files))

    def remove_files(self, removal: Removal) -> Removed:
        """Record a removal of a folder or pattern, and take out what it bars."""
        require_range(removal.ByteSize(), "size of removal", 1, 4 * MAX_LOCATION_BYTES)
        # A scan gives an exclusion its landmarks, and must not revive one that was lifted.
        if removal.pattern and removal.landmarks and self._is_lifted(removal):
            return Removed()
        if not removal.pattern:
            removal.id = removal.id or ledger.folder_removal(removal.source, removal.path).id
        if not removal.pattern and not removal.landmarks:
            known = next(self._sources.files_under(removal.source, removal.path), [])
            for path, stamp, _ in known[:LANDMARKS]:
                removal.landmarks.add(path=relative(path, removal.path), stamp=stamp)
        self._store.apply(Change(entries=[ledger.of_removal(removal)]))
        return self.sweep(removal)

    def sweep(self, removal: Removal) -> Removed:
        """Take out what a removal bars. A folder's pictures stay out, unless they lie elsewhere."""
        bars, source, removed = Bars([removal]), removal.source, Removed()
        barred = {
            path: image_id
            for batch in self._sources.files_under(source, removal.path)
            for path, _, image_id in batch
            if bars.on(path)
        }
        image_ids = [] if removal.pattern else list(set(barred.values()))
        for some in batched(image_ids):
            leaving = []
            for image_id, stored in self._store.read(some).items():
                others = [
                    at.address
                    for at in all_locations(self._store, stored.image)
                    if not at.is_link and not (at.source == source and at.path in barred)
                ]
                removed.still_at.extend(others)
                leaving += [] if others else [image_id]
            removed.MergeFrom(self.remove_images(leaving, removal.id))
        for places in batched(Place(source, path) for path in barred):
            held = self._store.holders(places)
            removed.addresses.extend(location.address for _, location in held.values())
            self._store.apply(Change(unlink=list(held)))
        skipped = ledger.skipped_under(self._store, source, removal.path)
        stale = [f.location for f in skipped if not f.image_id and bars.on(f.location.path)]
        self._store.apply(Change(drop_entries=[ledger.skipped_key(place_of(at)) for at in stale]))
        return removed

    def lift(self, given: Removal) -> None:
        """Undo the removals of folders at or under a path, or there the exclusions of a pattern."""
        in_force = Bars(self.of_source(None)).removals
        named = [
            removal
            for removal in in_force
            if (removal.source, removal.pattern) == (given.source, given.pattern)
            and is_within(removal.path, given.path)
        ]
        if not named:
            raise NotFound("there is no such removal")
        ids = {removal.id for removal in named if removal.id}
        images = map(ledger.removal_in, ledger.entries(self._store, ledger.REMOVED_IMAGES))
        self.restore_images({removal.image_id for removal in images if removal.id in ids})
        lifted = [removal for removal in in_force if removal in named or removal.id in ids]
        for removal in lifted:
            removal.lifted = True
            removal.ClearField("landmarks")
        self._store.apply(Change(entries=list(map(ledger.of_removal, lifted))))


def removed_file(location: Location, image_id: str) -> Entry:
    """An entry that spares later scans from reading the file of a removed image."""
    kind, reason = SkippedFile.KIND_REMOVED, "removed from the collection"
    file = SkippedFile(location=location, kind=kind, reason=reason, image_id=image_id)
    return ledger.of_skipped(file)
