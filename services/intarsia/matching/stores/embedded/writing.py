"""Carries out a change, with one statement a table."""

import json
import sqlite3
from collections.abc import Collection, Mapping, Sequence

from intarsia.domain.codes import Parts
from intarsia.domain.locations import Place, place_of
from intarsia.matching.stores import base, facts
from intarsia.matching.stores.base import Applied, Change, Stored
from intarsia.matching.stores.edits import Edit, edit_for
from intarsia.matching.stores.embedded import parts, sql
from intarsia.matching.stores.embedded.sql import LIST, marks
from intarsia.v1.collection_pb2 import Location


def apply(db: sqlite3.Connection, change: Change) -> tuple[Applied, bool]:
    """Within a transaction. Also returns whether any image left."""
    for keys in sql.in_batches(change.drop_entries):
        db.execute(f"DELETE FROM notes WHERE key IN ({marks(keys)})", keys)
    sql.insert(db, "REPLACE INTO notes", change.entries)
    if not (change.puts or change.unlink or change.delete):
        return Applied(set(), set()), False
    layouts = base.layouts_of(sql.recipes_in(db))
    numbers, held = _held(db, change.puts, base.keys_of(layouts))
    edit = edit_for(change, held, layouts)
    _add_images(db, edit, numbers)
    bereft = _unlink(db, list(edit.places))
    _link(db, [(numbers[holder[0]], holder[1]) for holder in edit.places.values() if holder])
    left = _delete(db, change.delete, bereft) if change.delete or bereft else False
    db.execute(
        "INSERT INTO settings VALUES ('writes', 1) "
        "ON CONFLICT (name) DO UPDATE SET value = value + 1"
    )
    return Applied(edit.missing, set(edit.new)), left


def _held(
    db: sqlite3.Connection, puts: Sequence[Stored], keys: Sequence[str]
) -> tuple[dict[str, int], dict[str, Parts]]:
    """The numbers of the puts' images that exist, and their parts where a put brings any."""
    ids = json.dumps([put.image.id for put in puts])
    numbers = dict(db.execute(f"SELECT id, number FROM images WHERE id IN {LIST}", (ids,)))
    held: dict[str, Parts] = {image_id: {} for image_id in numbers}
    if growing := [put.image.id for put in puts if put.parts and put.image.id in numbers]:
        rows = db.execute(
            f"SELECT id, {', '.join(map(parts.column, keys))} FROM images WHERE id IN {LIST}",
            (json.dumps(growing),),
        )
        held |= {
            i: {k: data for k, data in zip(keys, row, strict=True) if data} for i, *row in rows
        }
    return numbers, held


def _add_images(db: sqlite3.Connection, edit: Edit, numbers: dict[str, int]) -> None:
    """Insert the new images and all gained parts, and add the new numbers to `numbers`."""
    late = [(numbers[i], key) for i, gained in edit.parts.items() if i in numbers for key in gained]
    sql.insert(db, "INSERT INTO changes (image, part)", late)
    if edit.new:
        last = sql.setting(db, "last_image")
        numbers |= {image_id: last + at for at, image_id in enumerate(edit.new, start=1)}
        sql.save_setting(db, "last_image", last + len(edit.new))
        rows = [
            (numbers[i], i, put.image.format, *facts.numbers_of(put.image).values())
            for i, put in edit.new.items()
        ]
        sql.insert(db, "INSERT INTO images", rows)
        thumbnails = [(numbers[i], put.thumbnail) for i, put in edit.new.items()]
        sql.insert(db, "INSERT INTO thumbnails", thumbnails)
    parts.insert(db, {numbers[image_id]: gained for image_id, gained in edit.parts.items()})


def by_source(places: Sequence[Place]) -> Mapping[str, list[bytes]]:
    paths: dict[str, list[bytes]] = {}
    for source, path in places:
        paths.setdefault(source, []).append(path)
    return paths


def _unlink(db: sqlite3.Connection, places: list[Place]) -> list[int]:
    """Drop the locations at these places, and return the images that had them."""
    bereft = []
    for source, all_paths in by_source(places).items():
        for paths in sql.in_batches(all_paths):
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
        (address, host, words), message = facts.searchable(at), at.SerializeToString()
        rows.append((number, *place_of(at), image, at.stamp, address, host, message, at.is_link))
        texts.append((number, " ".join(words)))
    sql.insert(db, "INSERT INTO locations", rows)
    sql.insert(db, "INSERT INTO words (rowid, text)", texts)


def _delete(db: sqlite3.Connection, image_ids: list[str], bereft: list[int]) -> bool:
    """Delete these images, and those of the bereft that have no location left."""
    left = db.execute(
        f"DELETE FROM images WHERE id IN {LIST} OR (number IN {LIST} "
        "AND NOT EXISTS (SELECT 1 FROM locations WHERE image = images.number)) RETURNING number",
        (json.dumps(image_ids), json.dumps(bereft)),
    ).fetchall()
    sql.insert(db, "INSERT INTO changes (image)", left)
    return bool(left)
