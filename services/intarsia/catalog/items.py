"""Puts one item, by way of indexing."""

from intarsia.catalog.indexing import Indexer
from intarsia.catalog.uploads import assembled
from intarsia.domain.items import is_stored, location_of, tidy_item
from intarsia.errors import InvalidArgument, NotFound, require
from intarsia.rpc.protocols import Matching
from intarsia.v1.catalog_pb2 import IndexRequest, PutItemRequest
from intarsia.v1.collection_pb2 import Item, ItemRequest, PatchItemRequest


def put_item(request: PutItemRequest, indexer: Indexer, matching: Matching) -> Item:
    """If the picture is refused, the item stays as it was."""
    item = request.item
    tidy_item(item)
    require(not (request.image and item.image_id), "image", "is given, and so is image_id")
    if not (request.image or item.image_id):
        try:
            return matching.patch_item(
                PatchItemRequest(id=item.id, fields=item.fields, replace=True)
            )
        except NotFound:
            raise InvalidArgument("image: a new item needs a picture") from None
    file = IndexRequest(location=location_of(item), data=request.image, image_id=item.image_id)
    (answer,) = indexer.process(list(assembled([file])))
    require(is_stored(answer), "image", answer.reason)
    return matching.get_item(ItemRequest(id=item.id))
