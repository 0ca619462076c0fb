"""Connections and transactions on the embedded store's file."""

import contextlib
import queue
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from intarsia.errors import FailedPrecondition, Unavailable
from intarsia.matching.stores.base import RecipeBook, StoreDamaged
from intarsia.matching.stores.embedded import sql
from intarsia.matching.stores.embedded.opening import LOCK_WAIT_SECONDS, StoreFile

_ERASE_WAIT_MS = 200


class Database:
    """One SQLite file that any number of threads and processes may share."""

    def __init__(self, folder: Path, book: RecipeBook, may_create: bool) -> None:
        self._file = StoreFile(folder)
        self._idle: queue.LifoQueue[sqlite3.Connection] = queue.LifoQueue()
        self._write_lock = threading.Lock()
        self._writing_thread = 0
        # Set when an image leaves: the log holds its pages until that is emptied.
        self.has_erased = False
        with self._faults():
            self._file.prepare(book, may_create)
            self._writer = self._file.connect()
            self._writer.execute("PRAGMA cache_size = -32768")

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection that sees one moment of the store, or this thread's open transaction."""
        if self._writing_thread == threading.get_ident():
            yield self._writer
            return
        with self._faults():
            try:
                connection = self._idle.get_nowait()
            except queue.Empty:
                connection = self._file.connect()
            try:
                connection.execute("BEGIN")
                yield connection
            finally:
                connection.rollback()
                self._idle.put(connection)

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction that is on disk when the outermost block ends, or not there at all."""
        if self._writing_thread == threading.get_ident():
            yield self._writer
            return
        if cause := self._file.read_only:
            raise FailedPrecondition(f"the store {self._file.path} cannot be changed, as {cause}")
        with self._write_lock, self._faults():
            with self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                self._writing_thread = threading.get_ident()
                try:
                    yield self._writer
                finally:
                    self._writing_thread = 0
            if self.has_erased:
                self._empty_log()

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()
        with self._write_lock, self._file:
            self._writer.close()

    def _empty_log(self) -> None:
        """If a reader is in the way, the next write tries again."""
        self._writer.execute(f"PRAGMA busy_timeout = {_ERASE_WAIT_MS}")
        with contextlib.suppress(sqlite3.OperationalError):
            self.has_erased = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        self._writer.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}")

    @contextlib.contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            kind = StoreDamaged if sql.is_damage(error) else Unavailable
            raise kind(f"the store {self._file.path} cannot be used: {error}") from error
