"""The embedded store's codes in memory. SQLite holds the truth; this only follows it."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from intarsia.domain.batches import batched
from intarsia.domain.codes import REGIONS, Layout, Run
from intarsia.domain.features import Array
from intarsia.matching.ranking.sketched import Held
from intarsia.matching.ranking.sketches import Sketch, shape_of
from intarsia.matching.ranking.tables import RANKED_DIGITS, Rows, Table, id_ranks_in
from intarsia.matching.stores.embedded import parts, sealing
from intarsia.matching.stores.embedded.sql import LIST, numbers_in

_READ = 8192
# Fewer batches than this are searched by their exact codes, which is as quick.
FEWEST_SKETCHED = 96
# From then on, new sketches are taken up this many at a time.
_FEWEST_MORE = 8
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
    sketches: tuple[Sketch, ...] = ()
    # The batches that those hold.
    sealed: Array = field(default_factory=lambda: np.zeros(0, np.int64))


class Mirror:
    """Tables for one recipe, each loaded when first needed. A slot is an image's number."""

    def __init__(self, layout: Layout, db: sqlite3.Connection) -> None:
        self.layout = layout
        self._lock = threading.Lock()
        self._followed: dict[str, _Followed] = {}
        self._at = Moment(0, _moment(db).change)
        self._came = self._left = 0
        # By slot: 0 for an image that is there, and infinity for any other.
        self._priors: Array = np.zeros(0, np.float32)
        self._id_ranks: Array = np.zeros(0, np.int64)

    @property
    def is_wasteful(self) -> bool:
        """Whether so many rows are dead that loading afresh pays."""
        return self._left > 1000 + self._came // 3

    def catch_up(
        self, db: sqlite3.Connection, names: Iterable[str]
    ) -> tuple[dict[str, Held], Array, Array]:
        """The tables, priors and id ranks, with no image that the connection cannot see."""
        now = _moment(db)
        with self._lock:
            if now > self._at:
                self._follow_images(db, now)
            rows, priors = {name: self._held(db, name, now) for name in names}, self._priors
            if now.image < self._at.image:
                # Another search has brought the mirror past this one's moment.
                priors = priors.copy()
                priors[now.image + 1 :] = np.inf
            return rows, priors, self._id_ranks

    def _follow_images(self, db: sqlite3.Connection, now: Moment) -> None:
        if now.image >= len(self._priors):
            more = (0, now.image * 5 // 4 + 1024 - len(self._priors))
            self._priors = np.pad(self._priors, more, constant_values=np.inf)
            self._id_ranks = np.pad(self._id_ranks, more)
        numbers, digits = db.execute(
            f"SELECT group_concat(number), group_concat(substr(id, 1, {RANKED_DIGITS}), '') "
            "FROM images WHERE number > ?",
            (self._at.image,),
        ).fetchone()
        came = numbers_in(numbers)
        self._priors[came], self._id_ranks[came] = 0, id_ranks_in(digits or "")
        gone = "SELECT group_concat(image) FROM changes WHERE sequence > ? AND part IS NULL"
        left = numbers_in(db.execute(gone, (self._at.change,)).fetchone()[0])
        self._priors[left] = np.inf
        self._came, self._left = self._came + len(came), self._left + len(left)
        self._at = now

    def _held(self, db: sqlite3.Connection, name: str, now: Moment) -> Held:
        followed = self._followed.get(name) or _Followed(Table(self.layout, name), Moment(0, -1))
        if now > followed.at:
            # If loading fails halfway, the table is started again.
            self._followed.pop(name, None)
            self._take_sketches(db, name, followed)
            if not followed.at.image:
                images = now.image - len(followed.sealed) * sealing.BATCH
                rows = images * (_EXPECTED_REGIONS if name == REGIONS else 2)
                followed.table = Table(self.layout, name, rows)
            # One thread lays a batch out while this one reads the next.
            with ThreadPoolExecutor(1) as helper:
                appending: Future[None] | None = None
                for batch in self._batches(db, name, followed, now):
                    if appending:
                        appending.result()
                    appending = helper.submit(followed.table.append, *batch)
                if appending:
                    appending.result()
            followed.at, self._followed[name] = now, followed
        return Held(followed.table.rows, followed.sketches)

    def _take_sketches(self, db: sqlite3.Connection, name: str, followed: _Followed) -> None:
        """Once there are enough new ones. The exact rows then start again, without those."""
        if shape := shape_of(self.layout, name):
            stored = sealing.name_of(self.layout, name)
            fresh = np.setdiff1d(sealing.sealed_batches(db, stored), followed.sealed, True)
            if len(fresh) >= (_FEWEST_MORE if followed.sketches else FEWEST_SKETCHED):
                followed.sketches += (sealing.load(db, stored, shape, fresh),)
                followed.sealed, followed.at = np.append(followed.sealed, fresh), Moment(0, -1)

    def _batches(
        self, db: sqlite3.Connection, name: str, followed: _Followed, now: Moment
    ) -> Iterator[tuple[Array, list[Run]]]:
        """Unsketched images that are new to the table, or whose codes came late."""
        keys, since = [piece.key for piece in self.layout.pieces[name]], followed.at
        batches = np.arange(since.image // sealing.BATCH, -(-now.image // sealing.BATCH))
        batches = np.setdiff1d(batches, followed.sealed, True)
        for stretch in np.split(batches, np.flatnonzero(np.diff(batches) > 1) + 1):
            for some in batched(stretch.tolist(), _READ // sealing.BATCH):
                first = max(since.image + 1, sealing.span_of(some[0])[0])
                yield parts.read(db, keys, "BETWEEN ? AND ?", first, sealing.span_of(some[-1])[1])
        if keys[0] in self.layout.deferred_keys and since.image:
            late = (
                "IN (SELECT image FROM changes "
                "WHERE sequence BETWEEN ? AND ? AND part = ? AND image <= ?)"
            )
            for first in range(since.change + 1, now.change + 1, _READ):
                yield parts.read(db, keys, late, first, first + _READ - 1, keys[0], since.image)


def exact_rows(db: sqlite3.Connection, layout: Layout, name: str, numbers: list[int]) -> Rows:
    """One table of some images. Slots are indexes into `numbers`."""
    keys = [piece.key for piece in layout.pieces[name]]
    found, runs = parts.read(db, keys, f"IN {LIST}", str(numbers))
    order, table = np.argsort(numbers), Table(layout, name)
    table.append(order[np.searchsorted(numbers, found, sorter=order)], runs)
    return table.rows


def _moment(db: sqlite3.Connection) -> Moment:
    image, change = db.execute(
        "SELECT (SELECT value FROM settings WHERE name = 'last_image'), "
        "(SELECT max(sequence) FROM changes)"
    ).fetchone()
    return Moment(image or 0, change or 0)
