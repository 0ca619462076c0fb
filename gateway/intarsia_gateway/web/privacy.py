"""What a visitor to a public site may not see or ask."""

from collections.abc import Collection
from typing import IO

from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Struct

from intarsia.domain.locations import is_web_url, without_login
from intarsia.errors import PermissionDenied, require
from intarsia.imaging import formats
from intarsia.imaging.decode import claimed_size
from intarsia.v1.collection_pb2 import Filter, Location, Status, Visitor

# A JPEG is decoded at a fraction of its size; the other formats take up to 20 bytes a pixel.
_VISITOR_MEGAPIXELS, _VISITOR_JPEG_MEGAPIXELS = 25, 64


def for_visitors[Cleaned: Message](message: Cleaned, public: Collection[str]) -> Cleaned:
    """Clear, in place and at any depth: where files lie, how to log in, and fields not public."""
    if isinstance(message, Status):
        message.ClearField("sources")
    elif isinstance(message, Struct):
        for name in [name for name in message.fields if name not in public]:
            del message.fields[name]
    elif isinstance(message, Location):
        message.source, message.path, message.stamp = "", b"", ""
        message.address = "" if message.item else _public_url(message.address)
        message.labels.update({name: without_login(text) for name, text in message.labels.items()})
        message.ClearField("twin")
        if message.HasField("facts"):
            for_visitors(message.facts, public)
        if message.HasField("page"):
            message.page.url = _public_url(message.page.url)
    else:
        for field, value in message.ListFields():
            if field.message_type and not field.message_type.GetOptions().map_entry:
                for part in value if field.is_repeated else [value]:
                    for_visitors(part, public)
    return message


def restrict(given: Filter, visitor: Visitor | None) -> None:
    """Keep a visitor from finding paths or private fields by trial."""
    if visitor is None:
        return
    given.visitor.CopyFrom(visitor)
    if given.prefix and not is_web_url(given.prefix):
        raise PermissionDenied("filter.prefix: sign in to search by folder")


def require_modest(picture: IO[bytes], field: str) -> None:
    """Refuse a visitor's picture that would take much memory to decode."""
    is_jpeg = formats.sniff(picture.read(formats.HEAD_BYTES)) == "jpeg"
    picture.seek(0)
    width, height = claimed_size(picture) or (0, 0)
    most = _VISITOR_JPEG_MEGAPIXELS if is_jpeg else _VISITOR_MEGAPIXELS
    require(
        width * height <= most * 10**6, field, f"past the limit of {most} megapixels for visitors"
    )


def _public_url(address: str) -> str:
    return without_login(address) if is_web_url(address) else ""
