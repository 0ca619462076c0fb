"""The embedded store's codes in memory. SQLite holds the truth; this only follows it."""

import sqlite3
import threading
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from intarsia.layout import Array, Layout
from intarsia.matching.plan import REGIONS
from intarsia.matching.tables import Batch, Rows, Table

_BATCH = 2048
# Room to reserve per image; memory is only used as it fills.
_EXPECTED_REGIONS = 24


class Mirror:
    """Tables for one recipe, each loaded when a search first needs it."""

    def __init__(self, layout: Layout, connection: sqlite3.Connection) -> None:
        self.layout = layout
        self._lock = threading.Lock()
        self._tables: dict[str, Table] = {}
        self._loaded: dict[str, int] = {}
        self._counts: Counter[str] = Counter()
        self._last_dropped: int = _greatest(connection, "sequence", "dropped")
        self._dropped = 0
        # By slot: 0 for an analysis that is there, infinity for one that has been dropped.
        self._priors: Array = np.zeros(0, np.float32)
        self._id_ranks: Array = np.zeros(0, np.int64)

    @property
    def is_wasteful(self) -> bool:
        """Whether so many rows are dead that loading afresh pays."""
        return self._dropped > 1000 + max(list(self._counts.values()), default=0) // 3

    def catch_up(
        self, connection: sqlite3.Connection, names: Iterable[str]
    ) -> tuple[dict[str, Rows], Array, Array]:
        """The tables' rows, priors and id ranks, at least as new as what the connection sees."""
        with self._lock:
            last_slot = _greatest(connection, "slot", "analyses")
            if last_slot >= len(self._priors):
                more = (0, last_slot * 5 // 4 + 1024 - len(self._priors))
                self._priors, self._id_ranks = (
                    np.pad(self._priors, more),
                    np.pad(self._id_ranks, more),
                )
            names = list(names)
            for name in names:
                if name not in self._tables:
                    rows = last_slot * (_EXPECTED_REGIONS if name == REGIONS else 2)
                    self._tables[name], self._loaded[name] = Table(self.layout, name, rows), 0
            # Tables that are equally far behind share one pass over the store.
            for loaded in {self._loaded[name] for name in names if self._loaded[name] < last_slot}:
                behind = [name for name in names if self._loaded[name] == loaded]
                self._load(connection, behind, loaded)
                self._loaded.update(dict.fromkeys(behind, last_slot))
            dropped = connection.execute(
                "SELECT sequence, slot FROM dropped WHERE sequence > ? ORDER BY sequence",
                (self._last_dropped,),
            ).fetchall()
            if dropped:
                slots = np.array(dropped)[:, 1]
                self._priors[slots[slots < len(self._priors)]] = np.inf
                self._last_dropped, self._dropped = dropped[-1][0], self._dropped + len(dropped)
            return {n: self._tables[n].rows for n in names}, self._priors, self._id_ranks

    def _load(self, connection: sqlite3.Connection, names: list[str], after: int) -> None:
        cursor = connection.execute(
            "SELECT slot, id_rank, codes FROM analyses WHERE slot > ? AND recipe = ? ORDER BY slot",
            (after, self.layout.fingerprint),
        )

        def append(batch: Batch) -> None:
            for name in names:
                self._tables[name].append(batch)
                self._loaded[name] = int(batch.slots[-1])
                self._counts[name] += len(batch.slots)

        # One thread lays a batch out while this one reads the next.
        with ThreadPoolExecutor(1) as helper:
            appending: Future[None] | None = None
            while rows := cursor.fetchmany(_BATCH):
                slots, id_ranks, packed = zip(*rows, strict=True)
                batch = Batch(slots, packed)
                self._id_ranks[batch.slots] = id_ranks
                if appending:
                    appending.result()
                appending = helper.submit(append, batch)
            if appending:
                appending.result()


def _greatest(connection: sqlite3.Connection, column: str, table: str) -> int:
    return connection.execute(f"SELECT max({column}) FROM {table}").fetchone()[0] or 0
