"""The embedded store's codes in memory. SQLite holds the truth; this only follows it."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from intarsia.domain.codes import REGIONS, Layout
from intarsia.domain.features import Array
from intarsia.errors import Unavailable
from intarsia.matching.ranking.tables import RANKED_DIGITS, Rows, Run, Table, id_ranks_in
from intarsia.matching.stores.embedded import parts
from intarsia.matching.stores.embedded.sql import numbers_in

_BATCH = 8192
# Room to reserve per image; memory is only used as it fills.
_EXPECTED_REGIONS = 24


class Moment(NamedTuple):
    """How far a store has come: its last image, and its last change to an earlier one."""

    image: int
    change: int


@dataclass
class _Followed:
    table: Table
    at: Moment


class Mirror:
    """Tables for one recipe, each loaded when first needed. A slot is an image's number."""

    def __init__(self, layout: Layout, db: sqlite3.Connection) -> None:
        self.layout = layout
        self._lock = threading.Lock()
        self._followed: dict[str, _Followed] = {}
        self._at = Moment(0, _moment(db).change)
        self._came = self._left = 0
        # By slot: 0 for an image that is there, and infinity for one that has left.
        self._priors: Array = np.zeros(0, np.float32)
        self._id_ranks: Array = np.zeros(0, np.int64)

    @property
    def is_wasteful(self) -> bool:
        """Whether so many rows are dead that loading afresh pays."""
        return self._left > 1000 + self._came // 3

    def catch_up(
        self, db: sqlite3.Connection, names: Iterable[str]
    ) -> tuple[dict[str, Rows], Array, Array]:
        """The tables' rows, priors and id ranks, with no image that the connection cannot see."""
        now = _moment(db)
        with self._lock:
            if now > self._at:
                self._follow_images(db, now)
            rows, priors = {name: self._rows(db, name, now) for name in names}, self._priors
            if now.image < self._at.image:
                # Another search has brought the mirror past this one's moment.
                priors = priors.copy()
                priors[now.image + 1 :] = np.inf
            return rows, priors, self._id_ranks

    def _follow_images(self, db: sqlite3.Connection, now: Moment) -> None:
        if now.image >= len(self._priors):
            more = (0, now.image * 5 // 4 + 1024 - len(self._priors))
            self._priors, self._id_ranks = np.pad(self._priors, more), np.pad(self._id_ranks, more)
        numbers, digits = db.execute(
            f"SELECT group_concat(number), group_concat(substr(id, 1, {RANKED_DIGITS}), '') "
            "FROM images WHERE number > ?",
            (self._at.image,),
        ).fetchone()
        came = numbers_in(numbers)
        self._id_ranks[came] = id_ranks_in(digits or "")
        gone = "SELECT group_concat(image) FROM changes WHERE sequence > ? AND part IS NULL"
        left = numbers_in(db.execute(gone, (self._at.change,)).fetchone()[0])
        self._priors[left] = np.inf
        self._came, self._left = self._came + len(came), self._left + len(left)
        self._at = now

    def _rows(self, db: sqlite3.Connection, name: str, now: Moment) -> Rows:
        if name not in self._followed:
            rows = now.image * (_EXPECTED_REGIONS if name == REGIONS else 2)
            self._followed[name] = _Followed(Table(self.layout, name, rows), Moment(0, now.change))
        followed = self._followed[name]
        if now > followed.at:
            # If loading fails halfway, the table is started again.
            del self._followed[name]
            # One thread lays a batch out while this one reads the next.
            with ThreadPoolExecutor(1) as helper:
                appending: Future[None] | None = None
                for batch in self._batches(db, name, followed.at, now):
                    if appending:
                        appending.result()
                    appending = helper.submit(followed.table.append, *batch)
                if appending:
                    appending.result()
            followed.at, self._followed[name] = now, followed
        return followed.table.rows

    def _batches(
        self, db: sqlite3.Connection, name: str, since: Moment, now: Moment
    ) -> Iterator[tuple[Array, list[Run]]]:
        """The images that came between two moments, and earlier ones whose codes came late."""
        keys = [piece.key for piece in self.layout.pieces[name]]
        for first in range(since.image + 1, now.image + 1, _BATCH):
            yield _read(db, keys, "BETWEEN ? AND ?", first, first + _BATCH - 1)
        if keys[0] in self.layout.deferred_keys:
            late = (
                "IN (SELECT image FROM changes "
                "WHERE sequence BETWEEN ? AND ? AND part = ? AND image <= ?)"
            )
            for first in range(since.change + 1, now.change + 1, _BATCH):
                yield _read(db, keys, late, first, first + _BATCH - 1, keys[0], since.image)


def _moment(db: sqlite3.Connection) -> Moment:
    image, change = db.execute(
        "SELECT (SELECT value FROM settings WHERE name = 'last_image'), "
        "(SELECT max(sequence) FROM changes)"
    ).fetchone()
    return Moment(image or 0, change or 0)


def _read(
    db: sqlite3.Connection, keys: list[str], which: str, *values: Any
) -> tuple[Array, list[Run]]:
    """Many images as one row, which SQLite puts together without the GIL."""
    first, *others = tables = list(map(parts.table, keys))
    columns = (
        f"CAST(group_concat({t}.data, '') AS BLOB), group_concat(length({t}.data))" for t in tables
    )
    joins = "".join(f" CROSS JOIN {table} USING (image)" for table in others)
    numbers, *row = db.execute(
        f"SELECT group_concat(image), {', '.join(columns)} FROM {first}{joins} WHERE image {which}",
        values,
    ).fetchone()
    runs = [
        Run(data or b"", numbers_in(sizes)) for data, sizes in zip(row[::2], row[1::2], strict=True)
    ]
    if any(len(run.data) != run.lengths.sum() for run in runs):
        raise Unavailable(f"the embedded store needs SQLite 3.37, not {sqlite3.sqlite_version}")
    return numbers_in(numbers), runs
