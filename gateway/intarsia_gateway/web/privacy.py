"""What a visitor to a public site may not see or ask."""

import re
from typing import TypeVar

from google.protobuf.message import Message

from intarsia.errors import PermissionDenied
from intarsia.v1.collection_pb2 import Filter, Location, Status

Cleaned = TypeVar("Cleaned", bound=Message)
_WEB_URL = re.compile(r"https?://[^\s/]", re.IGNORECASE)


def is_web_url(text: str) -> bool:
    """Only these ever become links."""
    return bool(_WEB_URL.match(text))


def without_local_paths(message: Cleaned) -> Cleaned:
    """Clear, in place, everything at any depth that says where files lie on a machine."""
    if isinstance(message, Status):
        message.ClearField("sources")
    elif isinstance(message, Location):
        message.source, message.path, message.stamp = "", b"", ""
        message.address = message.address if is_web_url(message.address) else ""
    else:
        for field, value in message.ListFields():
            if field.message_type and not field.message_type.GetOptions().map_entry:
                for part in value if field.is_repeated else [value]:
                    without_local_paths(part)
    return message


def require_public_filter(given: Filter) -> None:
    """A folder filter would let a visitor find paths by trial."""
    if given.prefix and not is_web_url(given.prefix):
        raise PermissionDenied("filter.prefix: sign in to search by folder")
