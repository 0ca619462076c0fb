"""Pieces of SQL that the embedded store's files share."""

import re
import sqlite3
from collections.abc import Sequence, Sized
from importlib import resources
from typing import Any

import numpy as np

from intarsia.domain.batches import batched
from intarsia.domain.features import Array
from intarsia.v1.matching_pb2 import Recipes

# Stands for a list that is bound as JSON, so that a statement is the same for any length.
LIST = "(SELECT value FROM json_each(?))"
ROWS_A_STATEMENT = 500


def marks(values: Sized) -> str:
    """A placeholder for each value."""
    return ", ".join("?" * len(values))


def insert(
    db: sqlite3.Connection, start: str, rows: Sequence[tuple[Any, ...]], end: str = ""
) -> None:
    """Many rows a statement, since each step of SQLite hands over the GIL."""
    for batch in batched(rows, ROWS_A_STATEMENT):
        values = ", ".join([f"({marks(batch[0])})"] * len(batch))
        db.execute(f"{start} VALUES {values} {end}", [value for row in batch for value in row])


def setting(db: sqlite3.Connection, name: str) -> Any:
    """`recipes`; the numbers `last_image` and `last_location`; a count: `writes` or `switches`."""
    return db.execute("SELECT max(value) FROM settings WHERE name = ?", (name,)).fetchone()[0] or 0


def save_setting(db: sqlite3.Connection, name: str, value: bytes | int) -> None:
    db.execute("REPLACE INTO settings VALUES (?, ?)", (name, value))


def keep_count(db: sqlite3.Connection, table: str) -> None:
    """For `count_of`, since SQLite's own count reads a whole index."""
    db.execute(f"REPLACE INTO settings SELECT 'rows of {table}', count(*) FROM {table}")
    for event, sign in (("INSERT", "+"), ("DELETE", "-")):
        db.execute(
            f"CREATE TRIGGER IF NOT EXISTS {table}_{event} AFTER {event} ON {table} BEGIN "
            f"UPDATE settings SET value = value {sign} 1 WHERE name = 'rows of {table}'; END"
        )


def count_of(table: str) -> str:
    """SQL for the number of a table's rows. A read-only store of format 1 keeps no count."""
    kept = f"SELECT value FROM settings WHERE name = 'rows of {table}'"
    return f"coalesce(({kept}), (SELECT count(*) FROM {table}))"


def numbers_in(text: str | None) -> Array:
    """What `group_concat` gave."""
    return np.fromstring(text or "", np.int64, sep=",")


def recipes_in(db: sqlite3.Connection) -> Recipes:
    return Recipes.FromString(setting(db, "recipes"))


def create_tables(db: sqlite3.Connection, *names: str) -> None:
    """Run schema.sql within the open transaction: all of it, or only for what is named."""
    statement, named = "", rf"(TABLE|TRIGGER|INDEX \w+ ON) ({'|'.join(names)}) "
    for line in resources.files(__package__).joinpath("schema.sql").read_text("utf-8").splitlines():
        statement += f"{line}\n"
        if sqlite3.complete_statement(statement):
            if not names or re.search(named, statement):
                db.execute(statement)
            statement = ""


def is_damage(error: Exception) -> bool:
    """Whether SQLite has met a page that makes no sense, or that the disk cannot give."""
    name = getattr(error, "sqlite_errorname", "")
    is_garbled = "decode" in str(error)
    return is_garbled or name.startswith(("SQLITE_CORRUPT", "SQLITE_IOERR_READ", "SQLITE_IOERR_C"))
