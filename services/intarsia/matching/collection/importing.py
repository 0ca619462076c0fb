"""Adds a backup to the collection. Wherever the two disagree, the collection wins."""

import itertools
import secrets
from collections.abc import Callable, Iterable

from intarsia.domain import stamps
from intarsia.domain.codes import Layout, layout_of
from intarsia.domain.locations import Place, is_within, joined, place_of, relative, shown
from intarsia.domain.removals import Bars
from intarsia.domain.sources import DISPLACED, FOLDER
from intarsia.errors import InvalidArgument, require
from intarsia.matching.collection.intake import Intake
from intarsia.matching.collection.moving import Mover
from intarsia.matching.collection.removals import Removals
from intarsia.matching.collection.sources import Sources
from intarsia.matching.stores import ledger, records
from intarsia.matching.stores.base import Change, Store, Stored
from intarsia.v1.analysis_pb2 import Recipe
from intarsia.v1.collection_pb2 import BackupItem, Image, Record, Removal, SkippedFile, Source

_BATCH = 250


class Import:
    """One import."""

    def __init__(self, store: Store, sources: Sources, removals: Removals) -> None:
        self._store, self._sources, self._removals = store, sources, removals
        self._live = [source for source in sources.all() if not source.imported]
        self._folders = {source.id: source for source in sources.all() if source.kind == FOLDER}
        self._added: set[str] = set()
        self._brought: dict[str, Source] = {}
        self._images: set[str] = set()
        # The record before, in case its own locations are all taken and later ones are not.
        self._last: Stored | None = None

    def run(self, items: Iterable[BackupItem], adopt: Callable[[Recipe], Recipe]) -> int:
        """Returns how many of the backup's images are now held. `adopt` sets its recipe."""
        items = iter(items)
        first = next(items, BackupItem())
        require(first.HasField("recipe"), "backup", "must start with its recipe")
        layout = layout_of(adopt(first.recipe))
        while batch := list(itertools.islice(items, _BATCH)):
            with self._store.transaction():
                self._add(batch, layout)
        for source in self._brought.values():
            with self._store.transaction():
                self._join_twin(source)
        return len(self._images)

    def _add(self, batch: list[BackupItem], layout: Layout) -> None:
        puts, skipped, removals = list[Stored](), list[SkippedFile](), list[Removal]()
        for item in batch:
            match item.WhichOneof("item"):
                case "record":
                    puts.append(self._stored(item.record, layout))
                case "source":
                    self._add_source(source := item.source)
                    removals += (ledger.folder_removal(source.id, p) for p in source.removed_paths)
                case "skipped":
                    ledger.of_skipped(item.skipped)  # Checks it.
                    skipped.append(item.skipped)
                case "removed_image_id":
                    removals.append(Removal(image_id=item.removed_image_id))
                case "removal":
                    removals.append(item.removal)
                case "unreadable":
                    pass
                case _:
                    raise InvalidArgument("backup: holds an item that this version cannot read")
        self._add_removals(removals)
        self._add_files(puts, skipped)
        self._images |= self._store.having({put.image.id for put in puts})

    def _stored(self, record: Record, layout: Layout) -> Stored:
        require(record.image.locations, "record", "needs a location")
        if not record.HasField("analysis"):
            last = self._last
            require(last and last.image.id == record.image.id, "record", "needs an analysis")
            assert last is not None
            places = records.to_stored(record, [], "record").image.locations
            more = Stored(Image(), last.parts, last.thumbnail)
            more.image.CopyFrom(last.image)
            more.image.ClearField("locations")
            more.image.locations.extend(places)
            return more
        recipe = record.analysis.description.recipe
        if not recipe.extractors:
            # A record that lists no extractors has all of the backup's.
            recipe.CopyFrom(layout.recipe)
        self._last = records.to_stored(record, [layout], "record")
        return self._last

    def _add_source(self, source: Source) -> None:
        if not (stored := self._sources.find(source.id)):
            source.imported = source.kind == FOLDER
            self._sources.save(stored := source)
        if stored.imported:
            self._brought[stored.id] = stored

    def _add_removals(self, removals: list[Removal]) -> None:
        entries = {entry.key: (entry, r) for r in removals for entry in [ledger.of_removal(r)]}
        recorded = self._store.get_entries(entries)
        held = self._store.having([removal.image_id for removal in removals if removal.image_id])
        new = [
            entry
            for key, (entry, removal) in entries.items()
            if key not in recorded
            and removal.image_id not in held
            and (removal.image_id or not self._removals.would_take_images(removal))
        ]
        self._store.apply(Change(entries=new))

    def _add_files(self, puts: list[Stored], skipped: list[SkippedFile]) -> None:
        every = [
            *(at for put in puts for at in put.image.locations),
            *(f.location for f in skipped),
        ]
        places = list(map(place_of, every))
        taken = set(self._store.holders(places))
        for entry in self._store.get_entries(list(map(ledger.skipped_key, places))).values():
            at = SkippedFile.FromString(entry.value).location
            taken |= {place_of(at)} if at.stamp else set()
        held = self._store.having({put.image.id for put in puts}) - self._added
        for put in puts:
            free = [at for at in put.image.locations if place_of(at) not in taken]
            # The collection knows better where its pictures are, and which drive is in a folder.
            free = [at for at in free if at.source not in self._folders or put.image.id not in held]
            for at in (at for at in free if at.source in self._folders):
                if not self._folders[at.source].imported:
                    at.stamp = stamps.unvouched(at.stamp)
            put.image.ClearField("locations")
            put.image.locations.extend(free)
        removed = {"", *self._removals.removed_images(f.image_id for f in skipped if f.image_id)}
        entries: list[Stored | SkippedFile] = [
            *(f for f in skipped if place_of(f.location) not in taken and f.image_id in removed),
            *(put for put in puts if put.image.locations),
        ]
        self._added.update(Intake(self._store, self._removals).write(entries, self._bars).added)

    def _bars(self, source_id: str) -> Bars:
        """A source's own, and those of live sources at its root, which it may turn out to be."""
        brought = self._brought.get(source_id)
        twins = [source.id for source in self._live if brought and source.root == brought.root]
        return Bars(r for name in (source_id, *twins) for r in self._removals.of_source(name))

    def _join_twin(self, brought: Source) -> None:
        """Make one source of a folder that both the backup and the collection have."""
        mover = Mover(self._store, self._sources, self._removals)
        for live in (self._sources.find(s.id) for s in self._live if s.kind == FOLDER):
            if not live:
                continue
            is_outer = live.root != brought.root and is_within(live.root, brought.root)
            inner, outer = (live, brought) if is_outer else (brought, live)
            folder = relative(inner.root, outer.root) if is_within(inner.root, outer.root) else b""
            if self._is_same_folder(inner, outer, folder):
                self._split_off_other_drives(brought, live, mover)
                mover.move(Place(inner.id, b""), outer, folder, wins=live.id)
                if not is_outer:
                    return

    def _split_off_other_drives(self, brought: Source, live: Source, mover: Mover) -> None:
        """Where the live folder has another drive now, the backup's files are away."""
        now = {joined(live.root, mount.path): mount.identity for mount in live.mounts}
        for mount in [mount for mount in brought.mounts if mount.path]:
            root = joined(brought.root, mount.path)
            files = sum(map(len, self._sources.files_under(brought.id, mount.path)))
            if files and now.get(root, mount.identity) != mount.identity:
                own = Source(
                    id=secrets.token_hex(8),
                    kind=FOLDER,
                    root=root,
                    address=shown(root),
                    imported=True,
                )
                own.away.add(reason=DISPLACED, files=files)
                self._sources.save(own)
                mover.move(Place(brought.id, mount.path), own, b"")

    def _is_same_folder(self, inner: Source, outer: Source, folder: bytes) -> bool:
        """Whether they share a very file, or the outer one holds a copy of all the inner's."""
        lacks_any = has_files = False
        for batch in self._sources.files_under(inner.id, b""):
            places = [Place(outer.id, joined(folder, path)) for path, _, _ in batch]
            held, has_files = self._store.holders(places), True
            for place, (_, stamp, image_id) in zip(places, batch, strict=True):
                other_id, location = held.get(place, ("", None))
                if location and stamps.is_very_file(stamp, location.stamp):
                    return True
                lacks_any |= other_id != image_id
            if lacks_any and not next(self._sources.files_under(outer.id, folder), None):
                # All of it may have been removed or excluded since.
                return (
                    inner.root == outer.root
                    and inner.machine == outer.machine
                    and bool(self._removals.bars(outer.id))
                )
        return not lacks_any if has_files else inner.root == outer.root
