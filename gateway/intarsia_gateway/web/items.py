"""The HTTP API's items. Each docstring is a route's OpenAPI summary."""

from intarsia.client import File
from intarsia.domain.items import location_of, tidy_item
from intarsia.domain.locations import without_login
from intarsia.errors import require
from intarsia.v1.catalog_pb2 import PutItemRequest
from intarsia.v1.collection_pb2 import Done, Item, ItemRequest, PatchItemRequest
from intarsia.workflows.items import put_with_picture
from intarsia_gateway.forms import encoding
from intarsia_gateway.web import api
from intarsia_gateway.web.site import Audience, Call, Routes

routes = Routes()


@routes.add("PUT /api/v1/items/{id}", Audience.OWNER, Item, ("image", "url", "item", "fields"))
def put_item(call: Call) -> Item:
    """Add or replace an item. Without a picture or an `imageId`, it keeps the one that it has."""
    item = _given(call)
    tidy_item(item)
    if (picture := api.example_of(call)) is None:
        return call.catalog.put_item(PutItemRequest(item=item))
    require(not item.image_id, "image", "is given, and so is image_id")
    location = location_of(item, without_login(call.field("url")))
    return put_with_picture(call.catalog, File(location, stream=picture))


@routes.add("GET /api/v1/items/{id}", Audience.SEARCHERS, Item)
def get_item(call: Call) -> Item:
    """An item's picture and fields."""
    return call.catalog.get_item(ItemRequest(id=call.request.match_info["id"]))


@routes.add("PATCH /api/v1/items/{id}", Audience.OWNER, Item, ("item", "fields"))
def patch_item(call: Call) -> Item:
    """Set some of an item's fields, and drop those that are null."""
    item = _given(call)
    require(not item.image_id, "item.image_id", "is changed by PUT")
    require(not (call.upload or call.field("url")), "image", "is changed by PUT")
    return call.catalog.patch_item(PatchItemRequest(id=item.id, fields=item.fields))


@routes.add("DELETE /api/v1/items/{id}", Audience.OWNER, Done)
def delete_item(call: Call) -> Done:
    """Delete an item. Its picture leaves too, unless another item or a file has it."""
    return call.catalog.delete_item(ItemRequest(id=call.request.match_info["id"]))


def _given(call: Call) -> Item:
    item, item_id = (
        encoding.from_json(call.field("item") or "{}", Item(), "item"),
        call.request.match_info["id"],
    )
    require(item.id in ("", item_id), "item.id", "differs from the one in the address")
    if text := call.field("fields"):
        require(not item.fields, "fields", "is given, and so is item.fields")
        encoding.from_json(text, item.fields, "fields")
    item.id = item_id
    return item
