"""Brings an embedded store from format 1 to 2. Images, thumbnails and locations stay in place."""

import contextlib
import itertools
import sqlite3

from google.protobuf.message import DecodeError

from intarsia.matching.stores import base, facts, format_1, ledger
from intarsia.matching.stores.base import Entry, RecipeBook
from intarsia.matching.stores.embedded import linking, parts, sealing, sql
from intarsia.matching.stores.format_1 import Analysis1, Upgrade
from intarsia.v1.collection_pb2 import Image, Location

_BATCH = 2000


def in_place(db: sqlite3.Connection, book: RecipeBook) -> None:
    """Within one transaction, so that a store has either format whole."""
    db.execute("DROP TABLE words")
    _add_format_2(db, book, passes_damage=False)
    for table in ("label_maps", "analyses", "dropped"):
        db.execute(f"DROP TABLE {table}")
    db.execute("DROP TRIGGER location_dropped")
    sql.create_tables(db, "location_dropped", "term_dropped", "tally_emptied")
    sql.keep_count(db, "images")
    sealing.seal_all(db, base.layouts_of(sql.recipes_in(db)))


def beside(db: sqlite3.Connection, book: RecipeBook) -> None:
    """Into a scratch file, whose tables then stand in front of those of the attached `old` one."""
    sql.create_tables(db, "settings", "notes")
    db.execute("INSERT INTO main.settings SELECT * FROM old.settings")
    groups = ledger.SOURCES, ledger.REMOVED_IMAGES, *ledger.SKIPPED.values()
    for group in groups:
        try:
            rows = db.execute('SELECT * FROM old.notes WHERE "group" = ?', (group,)).fetchall()
        except sqlite3.DatabaseError as error:
            if not sql.is_damage(error):
                raise
            rows = [(ledger.key(ledger.LOST, group), ledger.LOST, group.encode())]
        sql.insert(db, "INSERT INTO main.notes", rows)
    _add_format_2(db, book, passes_damage=True)


def _add_format_2(db: sqlite3.Connection, book: RecipeBook, passes_damage: bool) -> None:
    upgrade = Upgrade(sql.recipes_in(db), book)
    sql.create_tables(db, "changes", "facts", "words", "terms", "tallies", "unlinked", "sketches")
    parts.create(db, base.layouts_of(upgrade.recipes))
    last = db.execute("SELECT max(image) FROM locations").fetchone()[0] or 0
    for first in range(1, last + 1, _BATCH):
        _copy_parts(db, upgrade, range(first, first + _BATCH), passes_damage)
    (last_location,) = db.execute("SELECT coalesce(max(number), 0) FROM locations").fetchone()
    sql.save_setting(db, "last_location", last_location)
    for first in range(1, last_location + 1, _BATCH):
        _index_locations(db, range(first, first + _BATCH), is_read_only=passes_damage)
    sources = db.execute('SELECT * FROM notes WHERE "group" = ?', (ledger.SOURCES,)).fetchall()
    entries = [entry for row in sources for entry in format_1.entries_for(Entry(*row))]
    sql.insert(db, "REPLACE INTO notes", entries)
    sql.save_setting(db, "recipes", upgrade.recipes.SerializeToString())
    sql.save_setting(db, "last_image", last)
    db.execute(f"PRAGMA main.user_version = {base.FORMAT_VERSION}")


def _index_locations(db: sqlite3.Connection, numbers: range, is_read_only: bool) -> None:
    try:
        rows = db.execute(
            "SELECT number, address, message FROM locations WHERE number BETWEEN ? AND ?",
            (numbers[0], numbers[-1]),
        ).fetchall()
    except sqlite3.DatabaseError as error:
        if is_read_only and sql.is_damage(error):
            return
        raise
    found = {}
    for number, _, message in rows:
        # A damaged location has no words, and an export names it.
        with contextlib.suppress(DecodeError, TypeError):
            found[number] = facts.searchable(Location.FromString(message), Image())
    linking.index(db, found)
    changed = [
        (found[n].address, n)
        for n, address, _ in rows
        if n in found and address != found[n].address
    ]
    if not is_read_only:
        db.executemany("UPDATE locations SET address = ? WHERE number = ?", changed)


def _copy_parts(
    db: sqlite3.Connection, upgrade: Upgrade, numbers: range, passes_damage: bool
) -> None:
    try:
        rows = db.execute(
            "SELECT image, recipe, codes, labels, from_thumbnail FROM analyses "
            "JOIN label_maps USING (slot) WHERE image BETWEEN ? AND ? ORDER BY image",
            (numbers[0], numbers[-1]),
        ).fetchall()
    except sqlite3.DatabaseError as error:
        if not (passes_damage and sql.is_damage(error)):
            raise
        # An image that is left without its parts is one that an export names.
        middle = len(numbers) // 2
        for half in (numbers[:middle], numbers[middle:]) if middle else ():
            _copy_parts(db, upgrade, half, passes_damage)
        return
    by_image = itertools.groupby(rows, lambda row: row[0])
    parts.insert(db, {n: upgrade.parts(Analysis1(*row[1:]) for row in own) for n, own in by_image})
