"""The rules for a Location."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from intarsia.domain import dates, fields
from intarsia.domain.limits import MAX_LOCATION_BYTES, MAX_PATH_BYTES, MAX_TEXT
from intarsia.errors import require
from intarsia.v1.collection_pb2 import Location

API_SOURCE, ITEMS_SOURCE = "api", "intarsia:items"
_SOURCE_ID = re.compile(r"[^\x00]{1,200}")
_WEB_URL = re.compile(r"https?://[^\s/]", re.IGNORECASE)
# Browsers allow any slashes after the scheme, and an `@` within the password. People also leave a
# `/`, `?` or `#` in one, which shows in that no port follows the colon.
_LOGIN = re.compile(
    r"(?<![a-z0-9+.-])([a-z][a-z0-9+.-]+:[/\\]++)"
    r"(?:[^/?#:@\[\s]*+:(?!\d*+(?:[/?#]|$))[^@]{0,200}@(?:[^/?#]*@)?|[^/?#]*@)",
    re.IGNORECASE,
)


class Place(NamedTuple):
    """What identifies a location."""

    source: str
    path: bytes


def place_of(location: Location) -> Place:
    return Place(location.source, location.path)


def place_of_item(item_id: str, field: str = "id") -> Place:
    fits = item_id.strip() and len(item_id) <= MAX_TEXT and item_id.isprintable()
    require(fits, field, f"must be 1 to {MAX_TEXT:,} printable characters")
    return Place(ITEMS_SOURCE, item_id.encode())


def twin_of(location: Location) -> Place:
    """Where the other file of its shot is."""
    return Place(location.source, joined(os.path.dirname(location.path), location.twin))


def complete(location: Location, image_id: str, field: str) -> None:
    """Check a location, and fill in the source and path that it leaves out."""
    location.away = False
    location.ClearField("filtered_out")
    if location.HasField("item"):
        location.source, location.path = place_of_item(location.item, f"{field}.item")
    if location.HasField("facts"):
        fields.tidy(location.facts.fields, f"{field}.facts.fields")
        dates.require_valid(location.facts, f"{field}.facts")
    location.source = location.source or API_SOURCE
    location.path = location.path or (location.address or image_id).encode()
    require_source_id(location.source, f"{field}.source")
    longest = max(len(location.path), len(location.address.encode()))
    require(
        longest <= MAX_PATH_BYTES, field, f"path and address hold {MAX_PATH_BYTES} bytes at most"
    )
    fits = location.ByteSize() <= MAX_LOCATION_BYTES
    require(fits, field, f"holds {MAX_LOCATION_BYTES} bytes at most")


def require_source_id(source: str, field: str) -> None:
    """Raise InvalidArgument unless this can be a source's id."""
    require(_SOURCE_ID.fullmatch(source), field, "must be 1 to 200 characters, none of them NUL")


def is_within(path: bytes, folder: bytes) -> bool:
    """Whether a path is the folder or lies under it. The empty folder is the root."""
    return not folder or path == folder or path.startswith(folder.rstrip(b"/") + b"/")


def shown(path: bytes) -> str:
    """A path as text; bytes that are not UTF-8 appear as \\xNN."""
    return path.decode("utf-8", "backslashreplace")


def relative(path: bytes, folder: bytes) -> bytes:
    """A path that is within the folder, from there."""
    return path[len(folder) :].lstrip(b"/")


def joined(folder: bytes, path: bytes) -> bytes:
    """A path under a folder. Either may be empty."""
    return os.path.join(folder, path) if path else folder


def lineage(path: bytes) -> Iterator[bytes]:
    """The path, then each folder above it, ending with the root."""
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def is_web_url(text: str) -> bool:
    """Only these ever become links."""
    return bool(_WEB_URL.match(text))


def without_login(address: str) -> str:
    """An address, or a text that holds some, less any `user:password@`."""
    return _LOGIN.sub(r"\1", address) if "@" in address else address
