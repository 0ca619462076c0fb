"""SQL for images and the conditions on them."""

from collections.abc import Sequence
from typing import Any

from intarsia.domain.limits import MAX_LOCATIONS_SHOWN
from intarsia.domain.locations import place_of
from intarsia.matching.stores.embedded.sql import marks
from intarsia.matching.stores.facts import UNKNOWN_DATE, Conditions
from intarsia.v1.collection_pb2 import Image, Location

_OWN = "FROM locations WHERE image = images.number"
# The columns that `image_in` reads. Only an image with too many locations pays for sorting them.
IMAGE = (
    f'id, format, width, height, file_size, taken, "indexed", (SELECT count(*) {_OWN}), '
    f"CASE WHEN (SELECT 1 {_OWN} LIMIT 1 OFFSET {MAX_LOCATIONS_SHOWN}) "
    "THEN (SELECT group_concat(hex(message)) FROM "
    f"(SELECT message {_OWN} ORDER BY +source, path LIMIT {MAX_LOCATIONS_SHOWN})) "
    f"ELSE (SELECT group_concat(hex(message)) {_OWN}) END"
)
IMAGE_COLUMNS = 9


def image_in(row: Sequence[Any]) -> Image:
    """The image of a row that starts with the IMAGE columns."""
    image_id, format_name, width, height, file_size, taken, indexed, count, messages = row[
        :IMAGE_COLUMNS
    ]
    places = (Location.FromString(bytes.fromhex(text)) for text in (messages or "").split(","))
    image = Image(
        id=image_id,
        format=format_name,
        width=width,
        height=height,
        file_size=file_size,
        locations=sorted(places, key=place_of),
        location_count=count,
    )
    image.indexed.FromMicroseconds(indexed)
    if taken != UNKNOWN_DATE:
        image.taken.FromMicroseconds(taken)
    return image


def where(conditions: Conditions) -> tuple[str, list[Any]]:
    """SQL on `images` for the conditions, and its values."""
    clauses, values = ["1"], list[Any]()
    for name, low, high in conditions.ranges:
        clauses.append(f'"{name}" BETWEEN ? AND ?')
        values += low, high
    if conditions.formats:
        clauses.append(f"format IN ({marks(conditions.formats)})")
        values += conditions.formats
    local = []
    if spans := conditions.address_spans:
        local.append(f"({' OR '.join(['address BETWEEN ? AND ?'] * len(spans))})")
        values += [end for span in spans for end in span]
    if conditions.host:
        local.append("host = ?")
        values.append(conditions.host)
    if conditions.words:
        local.append("locations.number IN (SELECT rowid FROM words WHERE words MATCH ?)")
        values.append(" ".join(f'"{word}"' for word in conditions.words))
    if local:
        clauses.append(
            f"images.number IN (SELECT image FROM locations WHERE {' AND '.join(local)})"
        )
    return " AND ".join(clauses), values
