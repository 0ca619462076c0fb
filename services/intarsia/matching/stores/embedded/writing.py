"""Applies a change with one statement a table, since each step of SQLite hands over the GIL."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from intarsia.matching import facts
from intarsia.matching.records import place_of
from intarsia.matching.stores import base
from intarsia.matching.stores.base import Change, Place, Stored
from intarsia.matching.stores.embedded.database import LIST, marks
from intarsia.v1.collection_pb2 import Location

_ROWS_A_STATEMENT = 500


def apply(db: sqlite3.Connection, change: Change, accepted: list[str]) -> set[str]:
    """Within a transaction. Returns the ids of puts that found no image."""
    missing, placed = _put(db, change.puts, accepted) if change.puts else (set(), {})
    bereft = _unlink(db, [*placed, *change.unlink])
    for place in change.unlink:
        placed.pop(place, None)
    _link(db, placed.values())
    if change.delete or bereft:
        db.execute(
            f"DELETE FROM images WHERE id IN {LIST} OR (number IN {LIST} "
            "AND NOT EXISTS (SELECT 1 FROM locations WHERE image = images.number))",
            (json.dumps(change.delete), json.dumps(bereft)),
        )
    for keys in _parts(change.drop_notes):
        db.execute(f"DELETE FROM notes WHERE key IN ({marks(keys)})", keys)
    _insert(db, "REPLACE INTO notes", change.notes)
    if change.puts or change.unlink:
        db.execute(
            "INSERT INTO settings VALUES ('writes', 1) "
            "ON CONFLICT (name) DO UPDATE SET value = value + 1"
        )
    return missing


def _put(
    db: sqlite3.Connection, puts: list[Stored], accepted: list[str]
) -> tuple[set[str], dict[Place, tuple[int, Location]]]:
    """Add images and analyses. Returns the ids that are missing, and each place's image."""
    found = db.execute(
        f"SELECT id, number, recipe FROM images JOIN analyses ON image = number WHERE id IN {LIST}",
        (json.dumps([put.image.id for put in puts]),),
    ).fetchall()
    numbers = {image_id: number for image_id, number, _ in found}
    analysed = {(image_id, recipe) for image_id, _, recipe in found}
    number, slot = db.execute(
        "SELECT (SELECT coalesce(max(number), 0) FROM images), "
        "(SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'analyses')"
    ).fetchone()
    rows: dict[str, list[tuple[Any, ...]]] = {
        table: [] for table in ("images", "thumbnails", "analyses", "label_maps")
    }
    missing = set()
    placed: dict[Place, tuple[int, Location]] = {}
    for put in puts:
        image, is_new = put.image, put.image.id not in numbers
        if is_new and not (put.codes and image.locations):
            missing.add(image.id)
            continue
        if put.codes:
            base.require_accepted(put.recipe, accepted[:1] if is_new else accepted)
        if is_new:
            number = numbers[image.id] = number + 1
            rows["images"].append((number, image.id, image.format, *facts.facts_of(image).values()))
            rows["thumbnails"].append((number, put.thumbnail))
        if put.codes and (image.id, put.recipe) not in analysed:
            analysed.add((image.id, put.recipe))
            slot, rank = slot + 1, facts.id_rank(image.id)
            rows["analyses"].append(
                (slot, numbers[image.id], put.recipe, rank, put.from_thumbnail, put.codes)
            )
            rows["label_maps"].append((slot, put.labels))
        placed |= {place_of(at): (numbers[image.id], at) for at in image.locations}
    for table, values in rows.items():
        _insert(db, f"INSERT INTO {table}", values)
    # A new image whose only place a later put took.
    orphans = {row[0] for row in rows["images"]} - {owner for owner, _ in placed.values()}
    db.executemany("DELETE FROM images WHERE number = ?", [(orphan,) for orphan in orphans])
    return missing, placed


def _unlink(db: sqlite3.Connection, places: list[Place]) -> list[int]:
    """Drop the locations at these places, and return the images that had them."""
    bereft = []
    for source in {place.source for place in places}:
        for paths in _parts([place.path for place in places if place.source == source]):
            where = f"source = ? AND path IN ({marks(paths)})"
            rows = db.execute(
                f"DELETE FROM locations WHERE {where} RETURNING image", (source, *paths)
            )
            bereft += [number for (number,) in rows]
    return bereft


def _link(db: sqlite3.Connection, placed: Collection[tuple[int, Location]]) -> None:
    (last,) = db.execute("SELECT coalesce(max(number), 0) FROM locations").fetchone()
    rows, texts = [], []
    for number, (image, at) in enumerate(placed, start=last + 1):
        (host, words), message = facts.host_and_words(at), at.SerializeToString()
        rows.append((number, *place_of(at), image, at.stamp, at.address, host, message, at.is_link))
        texts.append((number, " ".join(words)))
    _insert(db, "INSERT INTO locations", rows)
    _insert(db, "INSERT INTO words (rowid, text)", texts)


def _insert(db: sqlite3.Connection, start: str, rows: Sequence[tuple[Any, ...]]) -> None:
    for part in _parts(rows):
        values = ", ".join([f"({marks(part[0])})"] * len(part))
        db.execute(f"{start} VALUES {values}", [value for row in part for value in row])


def _parts(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[at : at + _ROWS_A_STATEMENT] for at in range(0, len(items), _ROWS_A_STATEMENT))
