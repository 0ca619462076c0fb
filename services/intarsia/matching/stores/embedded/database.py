"""The embedded store's SQLite file: creating it, connections, and transactions."""

import contextlib
import queue
import sqlite3
import threading
import time
from collections.abc import Iterator, Sized
from importlib import resources
from pathlib import Path

from intarsia import recipes
from intarsia.errors import FailedPrecondition, Unavailable
from intarsia.matching.stores.base import FORMAT_VERSION
from intarsia.v1.matching_pb2 import Recipes

FILE_NAME = "intarsia.sqlite"
_APPLICATION_ID = int.from_bytes(b"INTA")
_LOCK_WAIT_SECONDS = 120
_PRAGMAS = """
    PRAGMA foreign_keys = ON;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = FAST;
    PRAGMA temp_store = MEMORY;
    PRAGMA journal_size_limit = 67108864;
"""
# Stands for a list that is bound as JSON, so that a statement is the same for any length.
LIST = "(SELECT value FROM json_each(?))"


def marks(values: Sized) -> str:
    """A placeholder for each value."""
    return ", ".join("?" * len(values))


class Database:
    """One SQLite file that any number of threads and processes may share."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._idle: queue.LifoQueue[sqlite3.Connection] = queue.LifoQueue()
        self._write_lock = threading.Lock()
        with self._faults():
            # Thumbnails and paths are private.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._writer = self._connect()
            self._writer.execute("PRAGMA cache_size = -32768")
            self._check_or_create()

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection that sees one moment of the store."""
        with self._faults():
            try:
                connection = self._idle.get_nowait()
            except queue.Empty:
                connection = self._connect()
            try:
                connection.execute("BEGIN")
                yield connection
            finally:
                connection.rollback()
                self._idle.put(connection)

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction that is on disk when the block ends, or not there at all."""
        with self._write_lock, self._faults(), self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()
        with self._write_lock:
            self._writer.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path,
            _LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            # A cached statement keeps what was last bound to it, thumbnails included.
            cached_statements=32,
        )
        connection.executescript(_PRAGMAS)
        return connection

    def _check_or_create(self) -> None:
        if not self._writer.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0]:
            self._create()
        (application,) = self._writer.execute("PRAGMA application_id").fetchone()
        (version,) = self._writer.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID:
            raise FailedPrecondition(f"{self._path} is not an Intarsia store")
        if version != FORMAT_VERSION:
            raise FailedPrecondition(
                f"{self._path} has format version {version}, and this Intarsia reads "
                f"{FORMAT_VERSION}; upgrade Intarsia"
            )

    def _create(self) -> None:
        schema = resources.files(__package__).joinpath("schema.sql").read_text("utf-8")
        first = Recipes(current=recipes.named()).SerializeToString().hex()
        script = f"""
            PRAGMA page_size = 8192;
            PRAGMA journal_mode = WAL;
            BEGIN IMMEDIATE;
            {schema}
            INSERT INTO settings VALUES ('recipes', x'{first}');
            PRAGMA application_id = {_APPLICATION_ID};
            PRAGMA user_version = {FORMAT_VERSION};
            COMMIT;
        """
        # Another process may be creating it too, and SQLite does not wait to change the journal.
        for attempts_left in reversed(range(50)):
            try:
                self._writer.executescript(script)
                return
            except sqlite3.OperationalError as error:
                self._writer.rollback()
                if "already exists" in str(error):
                    return
                if "locked" not in str(error) or not attempts_left:
                    raise
                time.sleep(0.05)

    @contextlib.contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            raise Unavailable(f"the store {self._path} cannot be used: {error}") from error
