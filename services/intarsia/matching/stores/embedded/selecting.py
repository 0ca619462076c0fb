"""SQL for images and the conditions on them."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from intarsia.domain.features import Array
from intarsia.domain.limits import MAX_LOCATIONS_SHOWN
from intarsia.domain.locations import place_of
from intarsia.matching.stores import facts
from intarsia.matching.stores.embedded.sql import LIST, marks
from intarsia.matching.stores.facts import UNKNOWN_DATE, Conditions
from intarsia.v1.collection_pb2 import Image

_FEW = 2000
_OWN = "FROM locations WHERE image = images.number"
# The columns that `image_in` reads. Only an image with too many locations pays for sorting them.
IMAGE = (
    f'id, format, width, height, file_size, taken, "indexed", (SELECT count(*) {_OWN}), '
    f"CASE WHEN (SELECT 1 {_OWN} LIMIT 1 OFFSET {MAX_LOCATIONS_SHOWN}) "
    "THEN (SELECT group_concat(hex(message)) FROM "
    f"(SELECT message {_OWN} ORDER BY +source, path LIMIT {MAX_LOCATIONS_SHOWN})) "
    f"ELSE (SELECT group_concat(hex(message)) {_OWN}) END, "
    "(SELECT hex(message) FROM facts WHERE image = images.number)"
)
IMAGE_COLUMNS = 10
# The SQL for each name that a range can have.
NUMBERS = {name: f'"{name}"' for name in (*facts.NUMBERS, *facts.DATES)} | {
    facts.ASPECT: "width * 1000 / max(height, 1)"
}


def image_in(row: Sequence[Any]) -> Image:
    """The image of a row that starts with the IMAGE columns."""
    image_id, format_name, width, height, file_size, taken, indexed, count, messages, rest = row[
        :IMAGE_COLUMNS
    ]
    image = Image.FromString(bytes.fromhex(rest or ""))
    image.id, image.format, image.location_count = image_id, format_name, count
    image.width, image.height, image.file_size = width, height, file_size
    for text in (messages or "").split(","):
        image.locations.add().MergeFromString(bytes.fromhex(text))
    if count > 1:
        image.locations.sort(key=place_of)
    image.indexed.FromMicroseconds(indexed)
    if taken != UNKNOWN_DATE:
        image.taken.FromMicroseconds(taken)
    return image


def where(conditions: Conditions) -> tuple[str, list[Any]]:
    """SQL on `images` for the conditions, and its values."""
    clauses, values = ["1"], list[Any]()
    for name, low, high in conditions.ranges:
        clauses.append(f"{NUMBERS[name]} BETWEEN ? AND ?")
        values += low, high
    if conditions.formats:
        clauses.append(f"format IN ({marks(conditions.formats)})")
        values += conditions.formats
    local, own = on_texts(conditions)
    for clause in conditions.clauses:
        local.append(
            "locations.number IN (SELECT location FROM json_each(?) AS span CROSS JOIN terms "
            "ON name = json_extract(span.value, '$[0]') AND terms.key "
            "BETWEEN json_extract(span.value, '$[1]') AND json_extract(span.value, '$[2]'))"
        )
        own.append(json.dumps(clause.spans))
    if local:
        clauses.append(
            f"images.number IN (SELECT image FROM locations WHERE {' AND '.join(local)})"
        )
    return " AND ".join(clauses), values + own


def among(meets: Array) -> tuple[str, list[Any]]:
    """The same, given whether each number meets them. Few are sorted; many are soon come upon."""
    if np.count_nonzero(meets) <= _FEW:
        return f"number IN {LIST}", [str(np.flatnonzero(meets).tolist())]
    return "substr(?, number + 1, 1) = x'01'", [meets.tobytes()]


def on_texts(conditions: Conditions, after: int = 0) -> tuple[list[str], list[Any]]:
    """Clauses on `locations` for the conditions on addresses, words and ids, and their values.

    With `after` they suit the few locations that have come since that number.
    """
    clauses, values, unindexed = list[str](), list[Any](), "+" if after else ""
    if spans := conditions.address_spans:
        clauses.append(f"({' OR '.join([f'{unindexed}address BETWEEN ? AND ?'] * len(spans))})")
        values += [end for span in spans for end in span]
    if conditions.host:
        clauses.append(f"{unindexed}host = ?")
        values.append(conditions.host)
    if conditions.ids:
        clauses.append(f"image IN (SELECT number FROM images WHERE id IN {LIST})")
        values.append(json.dumps(conditions.ids))
    if conditions.words and after:
        # The index would gather all the locations with a word's start, however few are new.
        for sought in conditions.words:
            tests = " OR ".join(["instr(' ' || text || ' ', ?)"] * len(sought.tokens))
            clauses.append(f"(SELECT {tests} FROM words WHERE words.rowid = locations.number)")
            values += (f" {token}{'' if sought.is_start else ' '}" for token in sought.tokens)
    elif conditions.words:
        clauses.append("locations.number IN (SELECT rowid FROM words WHERE words MATCH ?)")
        each = (
            " OR ".join(f'"{token}"{"*" * sought.is_start}' for token in sought.tokens)
            for sought in conditions.words
        )
        values.append(" AND ".join(f"({either})" for either in each))
    return clauses, values
