"""A table for each part of the analyses, named after its key."""

import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any

from intarsia.domain.codes import Layout, Parts, Run
from intarsia.domain.features import Array
from intarsia.errors import Unavailable
from intarsia.matching.stores import base
from intarsia.matching.stores.embedded import sql


def table(key: str) -> str:
    return f"part_{key}"


def column(key: str) -> str:
    """SQL for that part of a row of `images`."""
    return f"(SELECT data FROM {table(key)} WHERE image = images.number)"


def lacks_any(keys: Sequence[str]) -> str:
    """SQL that holds for a row of `images` without one of these parts."""
    each = (f"NOT EXISTS (SELECT 1 FROM {table(k)} WHERE image = images.number)" for k in keys)
    return f"({' OR '.join(each)})"


def create(db: sqlite3.Connection, layouts: Sequence[Layout]) -> None:
    for name in map(table, base.keys_of(layouts)):
        owner = "image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE"
        db.execute(f"CREATE TABLE IF NOT EXISTS {name} ({owner}, data BLOB NOT NULL)")
    for name in (table(key) for layout in layouts for key in layout.deferred_keys):
        sql.keep_count(db, name)


def insert(db: sqlite3.Connection, by_image: Mapping[int, Parts]) -> None:
    rows: dict[str, list[tuple[int, bytes]]] = {}
    for number, parts in by_image.items():
        for key, data in parts.items():
            rows.setdefault(key, []).append((number, data))
    for key, values in rows.items():
        sql.insert(db, f"INSERT INTO {table(key)}", values)


def read(
    db: sqlite3.Connection, keys: list[str], which: str, *values: Any
) -> tuple[Array, list[Run]]:
    """Many images as one row, which SQLite puts together without the GIL."""
    first, *others = tables = list(map(table, keys))
    columns = (
        f"CAST(group_concat({t}.data, '') AS BLOB), group_concat(length({t}.data))" for t in tables
    )
    joins = "".join(f" CROSS JOIN {other} USING (image)" for other in others)
    numbers, *row = db.execute(
        f"SELECT group_concat(image), {', '.join(columns)} FROM {first}{joins} WHERE image {which}",
        values,
    ).fetchone()
    runs = [
        Run(data or b"", sql.numbers_in(sizes))
        for data, sizes in zip(row[::2], row[1::2], strict=True)
    ]
    if any(len(run.data) != run.lengths.sum() for run in runs):
        raise Unavailable(f"the embedded store needs SQLite 3.37, not {sqlite3.sqlite_version}")
    return sql.numbers_in(numbers), runs
