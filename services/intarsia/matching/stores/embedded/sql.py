"""Pieces of SQL that the embedded store's files share."""

import sqlite3
from collections.abc import Iterator, Sequence, Sized
from importlib import resources
from typing import Any

from intarsia.v1.matching_pb2 import Recipes

# Stands for a list that is bound as JSON, so that a statement is the same for any length.
LIST = "(SELECT value FROM json_each(?))"
_ROWS_A_STATEMENT = 500


def marks(values: Sized) -> str:
    """A placeholder for each value."""
    return ", ".join("?" * len(values))


def in_batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """As many at a time as one statement takes."""
    return (items[at : at + _ROWS_A_STATEMENT] for at in range(0, len(items), _ROWS_A_STATEMENT))


def insert(db: sqlite3.Connection, start: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """Many rows a statement, since each step of SQLite hands over the GIL."""
    for batch in in_batches(rows):
        values = ", ".join([f"({marks(batch[0])})"] * len(batch))
        db.execute(f"{start} VALUES {values}", [value for row in batch for value in row])


def setting(db: sqlite3.Connection, name: str) -> Any:
    """`recipes`; `last_image`, the greatest number given; or a count of `writes` or `switches`."""
    return db.execute("SELECT max(value) FROM settings WHERE name = ?", (name,)).fetchone()[0] or 0


def save_setting(db: sqlite3.Connection, name: str, value: bytes | int) -> None:
    db.execute("REPLACE INTO settings VALUES (?, ?)", (name, value))


def recipes_in(db: sqlite3.Connection) -> Recipes:
    return Recipes.FromString(setting(db, "recipes"))


def create_tables(db: sqlite3.Connection, *names: str) -> None:
    """Run schema.sql within the open transaction: all of it, or only for the tables named."""
    statement = ""
    for line in resources.files(__package__).joinpath("schema.sql").read_text("utf-8").splitlines():
        statement += f"{line}\n"
        if sqlite3.complete_statement(statement):
            if not names or any(f" {name} (" in statement for name in names):
                db.execute(statement)
            statement = ""


def is_damage(error: Exception) -> bool:
    """Whether SQLite has met a page that makes no sense, or that the disk cannot give."""
    name = getattr(error, "sqlite_errorname", "")
    is_garbled = "decode" in str(error)
    return is_garbled or name.startswith(("SQLITE_CORRUPT", "SQLITE_IOERR_READ", "SQLITE_IOERR_C"))
