"""Decides what of a write enters the collection: nothing that was removed or excluded."""

import functools
from collections.abc import Callable, Sequence

from intarsia.domain.locations import place_of
from intarsia.domain.removals import Bars
from intarsia.matching.collection.removals import Removals, removed_file
from intarsia.matching.stores import ledger
from intarsia.matching.stores.base import Change, Store, Stored
from intarsia.v1.collection_pb2 import SkippedFile
from intarsia.v1.matching_pb2 import WriteResponse


class Intake:
    """Callers hold the store's transaction."""

    def __init__(self, store: Store, removals: Removals) -> None:
        self._store, self._removals = store, removals

    def write(
        self, entries: Sequence[Stored | SkippedFile], bars_of: Callable[[str], Bars] | None = None
    ) -> WriteResponse:
        """Store images and skipped files. `bars_of` stands in for each source's own removals."""
        bars_of = functools.cache(bars_of or self._removals.bars)
        response, change = WriteResponse(), Change()
        puts = [entry for entry in entries if isinstance(entry, Stored)]
        removed = self._removals.removed_images(put.image.id for put in puts)
        # Images that turned up in a removed folder, with the id of its removal.
        strays: dict[str, str] = {}
        for index, entry in enumerate(entries):
            if isinstance(entry, SkippedFile):
                written, at = ledger.of_skipped(entry), entry.location
                if not bars_of(at.source).on(at.path):
                    change.entries.append(written)
                    # Without a stamp it could not be read, which says nothing against its image.
                    change.unlink += [place_of(at)] if at.stamp else []
                continue
            image = entry.image
            bars = [bars_of(at.source).on(at.path) for at in image.locations]
            for position in reversed([position for position, bar in enumerate(bars) if bar]):
                del image.locations[position]
            if bars and all(bars):
                response.barred.append(index)
                strays.update((image.id, bar.id) for bar in bars if bar and not bar.pattern)
            elif image.id in removed:
                response.removed.append(image.id)
                # An item keeps the picture that it has.
                files = [at for at in image.locations if not at.item]
                change.unlink += map(place_of, files)
                change.entries += (removed_file(at, image.id) for at in files)
            else:
                change.puts.append(entry)
        places = [place_of(at) for put in change.puts for at in put.image.locations]
        change.drop_entries += self._store.get_entries(list(map(ledger.skipped_key, places)))
        applied = self._store.apply(change)
        response.missing.extend(applied.missing)
        response.added.extend(applied.added)
        if strays:
            self._removals.keep_out(strays)
        if not self._store.isolates:
            self._undo_overtaken(change.puts)
        return response

    def _undo_overtaken(self, puts: list[Stored]) -> None:
        """A removal is recorded and then sweeps, so either it saw this write or this sees it."""
        for source in {at.source for put in puts for at in put.image.locations}:
            bars = self._removals.bars(source)
            paths = (at.path for put in puts for at in put.image.locations if at.source == source)
            for removal in {id(bar): bar for path in paths if (bar := bars.on(path))}.values():
                self._removals.sweep(removal)
        if removed := self._removals.removed_images(put.image.id for put in puts):
            self._store.apply(Change(delete=list(removed)))
