"""What an XMP sidecar, or a JSON file from Google Takeout, says of a picture."""

import contextlib
from collections.abc import Iterable
from datetime import UTC, datetime

import orjson

from intarsia.imaging.facts import xmp
from intarsia.imaging.facts.notes import CAPTION, Notes
from intarsia.v1.collection_pb2 import Facts


def facts_in(sidecars: Iterable[bytes]) -> Facts | None:
    """Of their contents, the most trusted first. One that is neither kind says nothing."""
    notes = Notes()
    for data in sidecars:
        if (text := data.removeprefix(b"\xef\xbb\xbf")).lstrip().startswith(b"{"):
            _read_takeout(text, notes)
        else:
            xmp.read(data, notes, "sidecar")
    return notes.facts()


def _read_takeout(data: bytes, notes: Notes) -> None:
    """Its `title` is only the file's name."""
    with contextlib.suppress(ValueError, LookupError, TypeError, OverflowError, OSError):
        document = orjson.loads(data)
        seconds = int(document["photoTakenTime"]["timestamp"])
        notes.text(CAPTION, document.get("description"))
        notes.date(seconds and datetime.fromtimestamp(seconds, UTC).isoformat(), "takeout")
        for key in ("people", "tags"):
            notes.keywords(t["name"] if isinstance(t, dict) else t for t in document.get(key, ()))
