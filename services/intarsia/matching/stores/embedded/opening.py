"""Opens the embedded store's file: creating it, migrating it, or only reading it."""

import contextlib
import logging
import os
import shutil
import sqlite3
import tempfile
import time
from pathlib import Path

from intarsia.errors import FailedPrecondition, NotFound
from intarsia.matching.stores import base
from intarsia.matching.stores.base import FORMAT_VERSION, RecipeBook
from intarsia.matching.stores.embedded import migration, parts, sql
from intarsia.v1.matching_pb2 import Recipes

FILE_NAME = "intarsia.sqlite"
LOCK_WAIT_SECONDS = 120
_APPLICATION_ID = int.from_bytes(b"INTA")
_PRAGMAS = """
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA journal_size_limit = 67108864;
"""
_log = logging.getLogger(__name__)


class StoreFile(contextlib.ExitStack):
    """The file in a data folder, at today's format once `prepare` has run."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.path = folder / FILE_NAME
        # Why nothing can be written, if so.
        self.read_only = ""
        # Holds what format 2 adds, for a store of format 1 that cannot be changed.
        self._scratch: Path | None = None

    def prepare(self, book: RecipeBook, may_create: bool) -> None:
        folder = self.path.parent
        if not self.path.exists():
            if not may_create:
                raise NotFound(
                    f"--data: there is no collection in {folder}; "
                    "check the path, or make one with `intarsia index`"
                )
            # Thumbnails and paths are private.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif not (os.access(folder, os.W_OK) and os.access(self.path, os.W_OK)):
            self.read_only = "it is read-only"
        try:
            self._bring_up_to_date(book)
        except sqlite3.DatabaseError as error:
            if self.read_only or error.sqlite_errorname == "SQLITE_NOTADB":
                raise
            self.read_only = f"it could not be prepared for writing: {error}"
            _log.warning("%s can only be read for now, as %s", self.path, self.read_only)
        if self.read_only:
            self._prepare_reading(book)

    def connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(
            self._scratch.as_uri() if self._scratch else self._uri(),
            timeout=LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            # A cached statement keeps what was last bound to it, thumbnails included.
            cached_statements=32,
            uri=True,
        )
        # Or plans depend on bound values, and a small LIMIT has SQLite sort a whole table.
        db.setconfig(sqlite3.SQLITE_DBCONFIG_ENABLE_QPSG)
        if self._is_unshared():
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
        if self._scratch:
            db.execute("ATTACH ? AS old", (self._uri(),))
        db.executescript(f"{_PRAGMAS} PRAGMA foreign_keys = {int(not self._scratch)};")
        return db

    def _uri(self) -> str:
        """A reader that may not make SQLite's files beside the store has to do without them."""
        uri = self.path.absolute().as_uri()
        if not self.read_only:
            return uri
        if not self._size_of("-wal") and not self._size_of("-shm"):
            return f"{uri}?immutable=1"
        return f"{uri}?mode=ro{'&vfs=unix-none' if self._is_unshared() else ''}"

    def _is_unshared(self) -> bool:
        """Whether there is a log to read, but no index of it to share with other processes."""
        return bool(self.read_only and self._size_of("-wal") and not self._size_of("-shm"))

    def _size_of(self, suffix: str) -> int:
        path = Path(f"{self.path}{suffix}")
        return path.stat().st_size if path.exists() else 0

    def _bring_up_to_date(self, book: RecipeBook) -> None:
        if self.read_only:
            return
        with contextlib.closing(self.connect()) as db:
            if not db.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0]:
                _create(db, book)
            if self._version(db) < FORMAT_VERSION:
                _log.warning(
                    "Upgrading %s to format %d. This happens once.", self.path, FORMAT_VERSION
                )
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    if self._version(db) < FORMAT_VERSION:
                        migration.in_place(db, book)
            if not db.execute("PRAGMA auto_vacuum").fetchone()[0]:
                self._rewrite(db)

    def _rewrite(self, db: sqlite3.Connection) -> None:
        """A file of format 1 keeps what was deleted from it, and cannot shrink until rewritten."""
        folders = self.path.parent, tempfile.gettempdir()
        if min(shutil.disk_usage(folder).free for folder in folders) > 2 * self._size_of(""):
            # Whatever stops it, the store is whole, and a later start tries again.
            with contextlib.suppress(sqlite3.DatabaseError):
                db.executescript(
                    "PRAGMA busy_timeout = 0; PRAGMA temp_store = FILE; PRAGMA auto_vacuum = FULL;"
                    "VACUUM; PRAGMA wal_checkpoint(TRUNCATE);"
                )

    def _prepare_reading(self, book: RecipeBook) -> None:
        with contextlib.closing(self.connect()) as db:
            if self._version(db) == FORMAT_VERSION:
                return
        self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory()), FILE_NAME)
        with contextlib.closing(self.connect()) as db:
            # No transaction: SQLite would fail one that has met a damaged page.
            db.executescript("PRAGMA main.synchronous = OFF; PRAGMA main.journal_mode = OFF;")
            migration.beside(db, book)

    def _version(self, db: sqlite3.Connection) -> int:
        (application,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID:
            raise FailedPrecondition(f"{self.path} is not an Intarsia store")
        if version > FORMAT_VERSION:
            raise FailedPrecondition(
                f"{self.path} has format version {version}, and this Intarsia reads up to "
                f"{FORMAT_VERSION}; upgrade Intarsia"
            )
        return int(version)


def _create(db: sqlite3.Connection, book: RecipeBook) -> None:
    # Another process may be creating it too, and SQLite does not wait to change the journal.
    for attempts_left in reversed(range(50)):
        try:
            db.executescript(
                "PRAGMA page_size = 8192; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL;"
            )
            break
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or not attempts_left:
                raise
            time.sleep(0.05)
    with db:
        db.execute("BEGIN IMMEDIATE")
        if not db.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0]:
            recipes = Recipes(current=book.first())
            sql.create_tables(db)
            sql.keep_count(db, "images")
            parts.create(db, base.layouts_of(recipes))
            sql.save_setting(db, "recipes", recipes.SerializeToString())
            db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
