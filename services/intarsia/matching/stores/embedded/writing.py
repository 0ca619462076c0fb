"""Carries out a change, with one statement a table."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import replace

from intarsia.domain import dates
from intarsia.domain.batches import batched
from intarsia.domain.codes import Parts
from intarsia.domain.locations import place_of
from intarsia.matching.stores import base, facts
from intarsia.matching.stores.base import Applied, Change, Stored
from intarsia.matching.stores.edits import Edit, edit_for, renew
from intarsia.matching.stores.embedded import linking, parts, sealing, selecting, sql
from intarsia.matching.stores.embedded.sql import LIST, marks
from intarsia.v1.collection_pb2 import Image, Location


def apply(db: sqlite3.Connection, change: Change) -> tuple[Applied, bool]:
    """Within a transaction. Also returns whether any image left."""
    for keys in batched(change.drop_entries, sql.ROWS_A_STATEMENT):
        db.execute(f"DELETE FROM notes WHERE key IN ({marks(keys)})", keys)
    sql.insert(db, "REPLACE INTO notes", change.entries)
    if not (change.puts or change.unlink or change.delete or change.patches):
        return Applied(set(), set()), False
    change = replace(change, puts=[*change.puts, *_patched(db, change)])
    layouts = base.layouts_of(sql.recipes_in(db))
    (last_change,) = db.execute("SELECT coalesce(max(sequence), 0) FROM changes").fetchone()
    numbers, held = _held(db, change.puts, base.keys_of(layouts))
    edit = edit_for(change, held, layouts)
    added, bereft = set(edit.new), linking.unlink(db, list(edit.places))
    gained: dict[str, list[Location]] = {}
    for image_id, location in filter(None, edit.places.values()):
        gained.setdefault(image_id, []).append(location)
    for image_id in added:
        dates.settle(edit.new[image_id].image, gained[image_id])
    images = {image_id: put.image for image_id, put in edit.new.items()}
    if touched := [*bereft, *(numbers[i] for i in (gained.keys() | edit.renewed) - added)]:
        images |= _revise(db, edit, touched, numbers, gained)
    _add_images(db, edit, numbers)
    linking.link(db, [(numbers[i], images[i], at) for i, own in gained.items() for at in own])
    if change.delete or bereft:
        _delete(db, change.delete, bereft)
    gone = "SELECT image FROM changes WHERE sequence > ? AND part IS NULL"
    left = [number for (number,) in db.execute(gone, (last_change,)).fetchall()]
    sealing.erase(db, left)
    sealing.seal(db, layouts, [*left, *(numbers[image_id] for image_id in edit.parts)])
    db.execute(
        "INSERT INTO settings VALUES ('writes', 1) "
        "ON CONFLICT (name) DO UPDATE SET value = value + 1"
    )
    return Applied(edit.missing, added), bool(left)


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
        rests = [(numbers[i], _rest_of(put.image)) for i, put in edit.new.items()]
        sql.insert(db, "INSERT INTO facts", rests)
    parts.insert(db, {numbers[image_id]: gained for image_id, gained in edit.parts.items()})


def _patched(db: sqlite3.Connection, change: Change) -> Iterator[Stored]:
    for place, (image_id, location) in linking.holders(db, list(change.patches)).items():
        change.patches[place](location)
        yield Stored(Image(id=image_id, locations=[location]))


def _revise(
    db: sqlite3.Connection,
    edit: Edit,
    touched: list[int],
    numbers: dict[str, int],
    gained: dict[str, list[Location]],
) -> dict[str, Image]:
    """Bring the facts of stored images up to date, and return the images.

    One whose facts change has all its locations added to `gained`, to be linked anew. One with
    another analysis leaves, and joins the edit's new ones.
    """
    images = {}
    rows = db.execute(
        f"SELECT {selecting.IMAGE}, number FROM images WHERE number IN {LIST}",
        (json.dumps(touched),),
    )
    for row in rows.fetchall():
        image, number = selecting.image_in(row), row[-1]
        images[image.id], coming = image, gained.get(image.id, [])
        fresh = edit.renewed.get(image.id)
        if not (fresh or dates.is_borrowed(image) or any(map(dates.date_at, coming))):
            continue
        before, kept = (image.taken.ToMicroseconds(), image.taken_from), linking.of(db, number)
        if fresh:
            renew(image, fresh.image)
        dates.settle(image, [*kept, *coming])
        if not (kept or coming) or (
            not fresh and before == (image.taken.ToMicroseconds(), image.taken_from)
        ):
            continue
        linking.unlink(db, list(map(place_of, kept)))
        gained[image.id], numbers[image.id] = [*kept, *coming], number
        if fresh and fresh.parts:
            _delete(db, [image.id], [])
            edit.new[image.id] = replace(fresh, image=image)
            del numbers[image.id]
        else:
            values = facts.numbers_of(image)
            columns = ", ".join(f'"{name}" = ?' for name in values)
            db.execute(f"UPDATE images SET {columns} WHERE number = ?", (*values.values(), number))
            db.execute("REPLACE INTO facts VALUES (?, ?)", (number, _rest_of(image)))
    return images


def _rest_of(image: Image) -> bytes:
    """What the columns of `images` lack."""
    rest = Image(taken_from=image.taken_from or None, decoder=image.decoder or None)
    if image.HasField("facts"):
        rest.facts.CopyFrom(image.facts)
    return rest.SerializeToString()


def _delete(db: sqlite3.Connection, image_ids: list[str], bereft: list[int]) -> None:
    """Delete these images, and those of the bereft that have no location left."""
    left = db.execute(
        f"DELETE FROM images WHERE id IN {LIST} OR (number IN {LIST} "
        "AND NOT EXISTS (SELECT 1 FROM locations WHERE image = images.number)) RETURNING number",
        (json.dumps(image_ids), json.dumps(bereft)),
    ).fetchall()
    sql.insert(db, "INSERT INTO changes (image)", left)
