"""Page sizes and tokens. A token is opaque to callers, and holds no state on the server."""

import base64
import binascii

from google.protobuf.message import DecodeError

from intarsia.domain.ids import is_image_id
from intarsia.domain.limits import MAX_DEPTH, MAX_PAGE
from intarsia.domain.locations import Place
from intarsia.errors import InvalidArgument, require_range
from intarsia.matching.stores import facts
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.matching_pb2 import Cursor

_DEFAULT_SIZE = 100
_WRONG = "page_token: is not one that this call gave out"


def size_of(page_size: int) -> int:
    require_range(page_size, "page_size", 0, MAX_PAGE)
    return page_size or _DEFAULT_SIZE


def token_for(position: bytes) -> str:
    return base64.urlsafe_b64encode(position).decode()


def position_in(token: str) -> bytes:
    try:
        return base64.b64decode(token, b"-_", validate=True)
    except binascii.Error, ValueError:
        raise InvalidArgument(_WRONG) from None


def token_after(image: Image) -> str:
    """The token for the images that follow this one by date."""
    taken = image.taken if image.HasField("taken") else None
    return token_for(Image(id=image.id, taken=taken, indexed=image.indexed).SerializeToString())


def image_in(token: str) -> Image | None:
    """The image that a page by date starts after."""
    if not token:
        return None
    try:
        image = Image.FromString(position_in(token))
        facts.numbers_of(image)
    except DecodeError, ValueError:
        raise InvalidArgument(_WRONG) from None
    if not is_image_id(image.id):
        raise InvalidArgument(_WRONG)
    return image


def token_at(place: Place) -> str:
    """The token for the locations that follow this one."""
    return token_for(place.source.encode() + b"\0" + place.path)


def place_in(token: str) -> Place | None:
    source, _, path = position_in(token).partition(b"\0")
    return Place(source.decode(errors="replace"), path) if token else None


def cursor_in(token: str) -> Cursor:
    """Where a page of a ranking starts."""
    try:
        cursor = Cursor.FromString(position_in(token))
    except DecodeError:
        raise InvalidArgument(_WRONG) from None
    if token and not (0 < cursor.depth < MAX_DEPTH and is_image_id(cursor.image_id)):
        raise InvalidArgument(_WRONG)
    return cursor
