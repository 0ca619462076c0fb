"""A whole collection as a stream of backup items, and back."""

import itertools
from collections.abc import Callable, Iterable, Iterator

from intarsia import locations
from intarsia.errors import FailedPrecondition, InvalidArgument, require
from intarsia.layout import layout_of
from intarsia.matching import notes, records
from intarsia.matching.facts import Conditions
from intarsia.matching.stores.base import Change, Store, Stored
from intarsia.v1.collection_pb2 import BackupItem, Location, SetRecipeRequest, SkippedFile, Source

_BATCH = 250


def export_items(store: Store) -> Iterator[BackupItem]:
    """The recipe, the notes, and then the images, oldest first."""
    layout, after = layout_of(store.recipes().current), None
    yield BackupItem(recipe=layout.recipe)
    for value in notes.values(store, notes.SOURCES):
        yield BackupItem(source=Source.FromString(value))
    for value in notes.values(store, notes.REMOVED):
        yield BackupItem(removed_image_id=value.decode())
    for group in notes.SKIPPED.values():
        for value in notes.values(store, group):
            yield BackupItem(skipped=SkippedFile.FromString(value))
    while images := store.listing(Conditions(), "indexed", after, _BATCH):
        found = store.read([image.id for image in images], layout.fingerprint, thumbnail=True)
        for stored in (found[image.id] for image in images if image.id in found):
            if not stored.codes:
                raise FailedPrecondition("a reindex ended during the export; export again")
            record = records.to_record(stored, layout, label_map=True, description=False)
            record.analysis.description.CopyFrom(layout.wrap(stored.codes))
            yield BackupItem(record=record)
        after = images[-1]


def import_items(
    store: Store, items: Iterable[BackupItem], set_recipe: Callable[[SetRecipeRequest], object]
) -> int:
    """Add the items, and count the images. What the collection has removed stays out."""
    items = iter(items)
    first = next(items, BackupItem())
    require(first.HasField("recipe"), "backup", "must start with its recipe")
    set_recipe(SetRecipeRequest(recipe=first.recipe))
    sources = {s.id: s for s in map(Source.FromString, notes.values(store, notes.SOURCES))}
    images = 0
    while batch := list(itertools.islice(items, _BATCH)):
        change, puts = Change(), []
        for item in batch:
            match item.WhichOneof("item"):
                case "record":
                    whole = item.record.HasField("analysis") and item.record.image.locations
                    require(whole, "record", "needs an analysis and a location")
                    puts.append(records.to_stored(item.record, "record"))
                case "source":
                    locations.require_source_id(item.source.id, "source.id")
                    # One that is here already knows better where it is, and what was removed.
                    source = sources.setdefault(item.source.id, item.source)
                    change.notes.append(notes.of_source(source))
                case "skipped":
                    change.notes.append(notes.of_skipped(item.skipped))
                case "removed_image_id":
                    change.notes.append(notes.of_removal(item.removed_image_id))
                case _:
                    raise InvalidArgument("backup: holds an item that this version cannot read")
        change.puts = _not_removed(store, puts, sources)
        store.apply(change)
        images += len(change.puts)
    return images


def _not_removed(store: Store, puts: list[Stored], sources: dict[str, Source]) -> list[Stored]:
    def is_removed(at: Location) -> bool:
        folders = sources[at.source].removed_paths if at.source in sources else ()
        return any(locations.is_within(at.path, folder) for folder in folders)

    for places in (put.image.locations for put in puts):
        for index in reversed([i for i, at in enumerate(places) if is_removed(at)]):
            del places[index]
    keys = [notes.key(notes.REMOVED, put.image.id) for put in puts]
    removed = store.get_notes(keys)
    return [
        p for p, key in zip(puts, keys, strict=True) if p.image.locations and key not in removed
    ]
