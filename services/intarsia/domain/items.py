"""An item is a location with the caller's own id. One from a table has the stamp of its row."""

from typing import NamedTuple

from intarsia.domain import fields
from intarsia.domain.locations import place_of_item
from intarsia.v1.catalog_pb2 import IndexResponse
from intarsia.v1.collection_pb2 import Item, Location


class RowStamp(NamedTuple):
    """Hashes of the table that an item came from, of its picture's state, and of its fields."""

    table: str = ""
    picture: str = ""
    fields: str = ""

    @classmethod
    def of(cls, stamp: str) -> RowStamp:
        return cls(*stamp.split(" ")[:3])

    def __str__(self) -> str:
        return " ".join(self).strip()


def item_at(location: Location, image_id: str) -> Item:
    return Item(id=location.item, image_id=image_id, fields=location.facts.fields)


def tidy_item(item: Item) -> None:
    """Check its id and fields, and put those in their stored form."""
    place_of_item(item.id)
    fields.tidy(item.fields, "fields")


def location_of(item: Item, address: str = "") -> Location:
    location = Location(item=item.id, address=address)
    location.facts.fields.CopyFrom(item.fields)
    return location


def is_stored(answer: IndexResponse) -> bool:
    return answer.outcome in (IndexResponse.OUTCOME_INDEXED, IndexResponse.OUTCOME_KNOWN)
