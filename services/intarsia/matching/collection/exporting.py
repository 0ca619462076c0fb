"""A whole collection as a stream of backup items."""

import contextlib
import struct
import zlib
from collections.abc import Iterator

from google.protobuf.message import DecodeError

from intarsia.domain.codes import Layout, layout_of
from intarsia.domain.limits import MAX_PAGE
from intarsia.errors import Damaged, FailedPrecondition, InvalidArgument, RecipeChanged
from intarsia.imaging import formats
from intarsia.matching.stores import ledger, records
from intarsia.matching.stores.base import Store, Stored, StoreDamaged, all_locations
from intarsia.v1.collection_pb2 import BackupItem, Image, Record, SkippedFile, Source

# SQLite notices damage to its own structure, but not to a value.
_DAMAGE = (
    StoreDamaged,
    DecodeError,
    InvalidArgument,
    ValueError,
    TypeError,
    zlib.error,
    struct.error,
)
_END_OF_JPEG = b"\xff\xd9"
_REMOVALS = ledger.REMOVALS, ledger.REMOVED_IMAGES, ledger.RESTORED_IMAGES


def export_items(store: Store) -> Iterator[BackupItem]:
    """The recipe, the ledger, and then the images, oldest first. Damage ends it with an error."""
    layout, lost = layout_of(store.recipes().current), list[str]()
    yield BackupItem(recipe=layout.recipe)
    yield from _ledger_items(store, lost)
    for image_ids in store.all_ids(lost.append):
        for record in _records(store, layout, image_ids, lost):
            yield BackupItem(record=record)
    if layout_of(store.recipes().current).required_keys != layout.required_keys:
        raise _reindexed()
    if lost:
        yield from (BackupItem(unreadable=name) for name in lost)
        raise Damaged(f"the store is damaged; all but {len(lost):,} of its items were exported")


def _ledger_items(store: Store, lost: list[str]) -> Iterator[BackupItem]:
    for group in (ledger.SOURCES, *_REMOVALS, *ledger.SKIPPED.values(), ledger.LOST):
        try:
            for entry in ledger.entries(store, group):
                if group == ledger.SOURCES:
                    source = Source.FromString(entry.value)
                    source.imported = False
                    yield BackupItem(source=source)
                elif group in _REMOVALS:
                    yield BackupItem(removal=ledger.removal_in(entry))
                elif group == ledger.LOST:
                    lost.append(f"the list of “{entry.value.decode()}” records")
                else:
                    yield BackupItem(skipped=SkippedFile.FromString(entry.value))
        except _DAMAGE:
            lost.append(f"the list of “{group}” records")


def _records(store: Store, layout: Layout, image_ids: list[str], lost: list[str]) -> list[Record]:
    try:
        found = store.read(image_ids, layout.keys, thumbnail=True)
        return [r for i in image_ids if i in found for r in _records_of(store, layout, found[i])]
    except RecipeChanged:
        raise _reindexed() from None
    except _DAMAGE:
        if len(image_ids) > 1:
            return [record for i in image_ids for record in _records(store, layout, [i], lost)]
    names = [f"image {image_ids[0]}"]
    with contextlib.suppress(*_DAMAGE):
        names = [
            at.address or names[0] for at in store.locations(image_ids[0], None, MAX_PAGE)
        ] or names
    lost += names
    return []


def _records_of(store: Store, layout: Layout, stored: Stored) -> list[Record]:
    """The image with its analysis, and then any further locations."""
    jpeg = stored.thumbnail
    is_jpeg = formats.sniff(jpeg[: formats.HEAD_BYTES]) == "jpeg" and _END_OF_JPEG in jpeg
    if not is_jpeg or not all(key in stored.parts for key in layout.required_keys):
        raise StoreDamaged
    record, places = records.to_record(stored, layout), all_locations(store, stored.image)
    records.to_stored(Record.FromString(record.SerializeToString()), [layout], "record")
    if record.analysis.description.recipe == layout.recipe:
        record.analysis.description.ClearField("recipe")
    shown = len(record.image.locations)
    further = (places[at : at + MAX_PAGE // 2] for at in range(shown, len(places), MAX_PAGE // 2))
    return [record, *(Record(image=Image(id=stored.image.id, locations=p)) for p in further)]


def _reindexed() -> FailedPrecondition:
    return FailedPrecondition("a reindex ended during the export; export again")
