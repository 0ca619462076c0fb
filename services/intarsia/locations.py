"""The rules for a Location."""

import re

from intarsia.errors import require
from intarsia.limits import MAX_LOCATION_BYTES, MAX_PATH_BYTES
from intarsia.v1.collection_pb2 import Location

API_SOURCE = "api"
_SOURCE_ID = re.compile(r"[^\x00]{1,200}")


def complete(location: Location, image_id: str, field: str) -> None:
    """Check a location, and fill in the source and path that it leaves out."""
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
