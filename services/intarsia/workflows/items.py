"""Puts items whose pictures are sent in chunks."""

from intarsia.domain.items import is_stored
from intarsia.errors import require
from intarsia.rpc.protocols import Catalog
from intarsia.v1.collection_pb2 import Item, ItemRequest
from intarsia.workflows.feeding import File, feed


def put_with_picture(catalog: Catalog, file: File) -> Item:
    """If the picture is refused, the item stays as it was."""
    ((_, answer),) = feed(catalog, [file])
    require(is_stored(answer), "image", answer.reason)
    return catalog.get_item(ItemRequest(id=file.location.item))
