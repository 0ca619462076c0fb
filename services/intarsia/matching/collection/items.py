"""Reads, changes and deletes items. They come in as any other location does."""

from collections.abc import Sequence

from intarsia.domain import fields, locations
from intarsia.domain.items import RowStamp, item_at
from intarsia.errors import FailedPrecondition, NotFound
from intarsia.matching.stores.base import Change, Store, all_locations
from intarsia.v1.collection_pb2 import Item, Location, PatchItemRequest

_MOST_NAMED = 20


def get(store: Store, item_id: str) -> Item:
    for image_id, location in store.holders([locations.place_of_item(item_id)]).values():
        return item_at(location, image_id)
    raise NotFound(f"id: there is no item {item_id[:100]!r}")


def patch(store: Store, request: PatchItemRequest) -> Item:
    fields.tidy(request.fields, "fields", keeps_nulls=True)

    def change(location: Location) -> None:
        if request.replace:
            location.facts.fields.Clear()
        for name, value in request.fields.fields.items():
            location.facts.fields.fields[name].CopyFrom(value)
        # Its table's next run must see that the item is no longer as the row has it.
        location.stamp = str(RowStamp.of(location.stamp)._replace(fields=""))
        locations.complete(location, "", "item")

    store.apply(Change(patches={locations.place_of_item(request.id): change}))
    return get(store, request.id)


def delete(store: Store, item_id: str) -> None:
    get(store, item_id)
    store.apply(Change(unlink=[locations.place_of_item(item_id)]))


def require_none_on(store: Store, image_ids: Sequence[str]) -> None:
    """Undoing a removal brings files back, but nothing would bring back an item's fields."""
    for stored in store.read(image_ids).values():
        if held := [repr(at.item) for at in all_locations(store, stored.image) if at.item]:
            raise FailedPrecondition(
                f"items have this picture: {', '.join(held[:_MOST_NAMED])}; "
                "delete them first, as with `intarsia remove --item ID`"
            )
