"""Filters in memory, so that one costs little more than marking what passes it.

All is kept by location. Those rows never change, so after a write only the new ones are read.
"""

import sqlite3
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from intarsia.compute.kernels import Array, generic
from intarsia.imaging.formats import FORMATS
from intarsia.matching.stores.embedded import selecting, sql
from intarsia.matching.stores.facts import Conditions
from intarsia.matching.stores.terms import HIGHEST, LOWEST

_COLUMNS_KEPT = 24
_FORMAT_NAMES = f",{','.join(FORMATS)},"
_FORMAT_KEY = f"instr('{_FORMAT_NAMES}', ',' || format || ',')"

Spans = list[tuple[int, int]]


class _Select(NamedTuple):
    """Where a column comes from: a term's name, an expression on `images`, or texts to match."""

    term: str = ""
    expression: str = ""
    texts: Conditions = Conditions()


@dataclass
class _Column:
    """Locations in order of their keys, in runs of shrinking length; and the last looked at."""

    runs: list[tuple[Array, Array]] = field(default_factory=list)
    last: int = 0

    def append(self, locations: Array, keys: Array) -> None:
        while self.runs and len(self.runs[-1][0]) <= 2 * len(locations):
            earlier = self.runs.pop()
            locations, keys = np.append(earlier[0], locations), np.append(earlier[1], keys)
        order = keys.argsort(kind="stable")
        self.runs.append((locations[order], keys[order]))


class Sieve:
    """Each column is loaded when it is first needed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._columns: dict[_Select, _Column] = {}
        # By location: its image, or 0 once it has left.
        self._images: Array = np.zeros(1, np.int32)
        self._last = self._unlinked = self._left = 0

    @property
    def is_wasteful(self) -> bool:
        return self._left > 1000 + self._last // 2

    def priors(self, db: sqlite3.Connection, conditions: Conditions, priors: Array) -> Array:
        """The priors of the images that meet the conditions, and infinity for the rest."""
        with self._lock:
            last = self._follow_locations(db)
            tests = [
                [(run, spans) for s, spans in either.items() for run in self._runs(db, s, last)]
                for either in _tests(conditions)
            ]
            images = self._images[: self._last + 1]
        passed = np.zeros(len(images), np.uint8)
        for number, test in enumerate(tests):
            for (locations, keys), spans in test:
                for low, high in spans:
                    within = slice(keys.searchsorted(low), keys.searchsorted(high, "right"))
                    _promote(passed, number, locations[within])
        return _admitted(np.flatnonzero(passed == len(tests)), images, priors)

    def meeting(self, db: sqlite3.Connection, conditions: Conditions) -> Array:
        """By image number, whether it meets the conditions."""
        everything = np.zeros(sql.setting(db, "last_image") + 1, np.float32)
        meets: Array = self.priors(db, conditions, everything) == 0
        return meets

    def warm_up(self, db: sqlite3.Connection) -> None:
        with self._lock:
            self._follow_locations(db)
        compile_kernels()

    def _follow_locations(self, db: sqlite3.Connection) -> int:
        """Returns the last location that the connection can see."""
        last: int = sql.setting(db, "last_location")
        if last >= len(self._images):
            self._images = np.pad(self._images, (0, last * 5 // 4 + 1024 - len(self._images)))
        (unlinked,) = db.execute("SELECT coalesce(max(sequence), 0) FROM unlinked").fetchone()
        if self._last and unlinked > self._unlinked:
            gone = "SELECT group_concat(location) FROM unlinked WHERE sequence > ?"
            left = sql.numbers_in(db.execute(gone, (self._unlinked,)).fetchone()[0])
            self._images[left], self._left = 0, self._left + len(left)
        if last > self._last:
            came, images = _read(db, _Select(expression="image"), self._last)
            self._images[came] = images
        self._last, self._unlinked = max(last, self._last), max(unlinked, self._unlinked)
        return last

    def _runs(
        self, db: sqlite3.Connection, select: _Select, last: int
    ) -> list[tuple[Array, Array]]:
        column = self._columns.pop(select, None) or _Column()
        if last > column.last:
            column.append(*_read(db, select, column.last))
            column.last = last
        self._columns = dict([*self._columns.items(), (select, column)][-_COLUMNS_KEPT:])
        return list(column.runs)


def compile_kernels() -> None:
    _promote(np.zeros(1, np.uint8), 0, numbers := np.zeros(1, np.int32))
    _admitted(np.zeros(1, np.intp), numbers, np.zeros(1, np.float32))


def _tests(conditions: Conditions) -> Iterator[dict[_Select, Spans]]:
    """A location must pass each, by having a key within a span in one of its columns."""
    for name, low, high in conditions.ranges:
        yield {_Select(expression=selecting.NUMBERS[name]): [(low, high)]}
    if keys := [_FORMAT_NAMES.index(f",{name},") + 1 for name in conditions.formats]:
        yield {_Select(expression=_FORMAT_KEY): [(key, key) for key in keys]}
    for clause in conditions.clauses:
        either: dict[_Select, Spans] = {}
        for name, low, high in clause.spans:
            either.setdefault(_Select(term=name), []).append((low, high))
        yield either
    spans, host, words = conditions.address_spans, conditions.host, conditions.words
    if texts := Conditions(address_spans=spans, host=host, words=words, ids=conditions.ids):
        yield {_Select(texts=texts): [(LOWEST, HIGHEST)]}


def _read(db: sqlite3.Connection, select: _Select, after: int) -> tuple[Array, Array]:
    """A plus keeps SQLite from an index: for all rows another is better than for the newest."""
    first, later = ("+", "") if after else ("", "+")
    values: list[Any] = []
    if select.term:
        number, key, source = "location", "key", f"terms WHERE {first}name = ?"
        values = [select.term]
    elif select.texts:
        clauses, values = selecting.on_texts(select.texts, after)
        number, key, source = "number", "0", f"locations WHERE {' AND '.join(clauses)}"
    else:
        number, key = "locations.number", select.expression
        join = "" if key == "image" else "CROSS JOIN images ON images.number = image"
        source = f"locations {join} WHERE 1"
    numbers, keys = db.execute(
        f"SELECT group_concat({number}), group_concat({key}) FROM {source} AND {later}{number} > ?",
        (*values, after),
    ).fetchone()
    return sql.numbers_in(numbers).astype(np.int32), sql.numbers_in(keys)


@generic
def _promote(passed: Array, number: int, locations: Array) -> None:
    """Those of the locations that have passed `number` tests pass one more."""
    for at in locations:
        passed[np.uint32(at)] += passed[np.uint32(at)] == number


@generic
def _admitted(locations: Array, images: Array, priors: Array) -> Array:
    admitted = np.full(len(priors), np.inf, np.float32)
    for location in locations:
        image = images[location]
        if image and image < len(priors):
            admitted[image] = priors[image]
    return admitted
