"""A crawl's state on disk: what is left of this round, and what earlier rounds learnt."""

import contextlib
import dataclasses
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import orjson

from intarsia.errors import FailedPrecondition, Unavailable
from intarsia.sources.web.pages import Contents

SITEMAP, PAGE, IMAGE = "sitemap", "page", "image"
# Pictures that are settled once all pages are read: those that only a sitemap lists, and those
# that a page forbids.
LISTED, SHUNNED = "listed", "shunned"

_SCHEMA = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS queue (
        kind, url, source, depth, page, title, alt, done DEFAULT 0, PRIMARY KEY (kind, url)
    );
    CREATE INDEX IF NOT EXISTS pending ON queue (kind, done, depth, url);
    CREATE TABLE IF NOT EXISTS memory (kind, url, validators, contents, PRIMARY KEY (kind, url));
    COMMIT;
"""


class Target(NamedTuple):
    """Something to fetch, and the page that led to it."""

    kind: str
    url: str
    source: str
    depth: int = 0
    page: str = ""
    title: str = ""
    alt: str = ""


class Frontier:
    """One SQLite file, which one process holds at a time. Losing it loses no image."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path = path
        self._db = sqlite3.connect(path, timeout=1)
        with self.step():
            self._db.executescript(_SCHEMA)

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """Changes that are kept together or not at all."""
        try:
            with self._db:
                yield
        except sqlite3.DatabaseError as error:
            if "locked" in str(error):
                raise FailedPrecondition("this crawl is running in another process") from None
            raise Unavailable(f"the frontier {self._path} cannot be used: {error}") from error

    def add(self, targets: Iterable[Target]) -> None:
        """Queue what is new in this round. A waiting picture gains a text if it had none."""
        self._db.executemany(
            "INSERT INTO queue VALUES (?, ?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE SET "
            "page = excluded.page, title = excluded.title, alt = excluded.alt "
            "WHERE NOT done AND alt = '' AND excluded.alt != ''",
            targets,
        )

    def pending(self, kind: str, most: int) -> list[Target]:
        """In an order that does not depend on timing, so that a resumed crawl ends the same."""
        sql = "SELECT * FROM queue WHERE kind = ? AND done = 0 ORDER BY depth, url LIMIT ?"
        return [Target(*row[:-1]) for row in self._db.execute(sql, (kind, max(0, most)))]

    def finish(self, targets: Iterable[Target]) -> None:
        sql = "UPDATE queue SET done = 1 WHERE kind = ? AND url = ?"
        self._db.executemany(sql, (target[:2] for target in targets))

    def finished(self, kind: str) -> int:
        sql = "SELECT count(*) FROM queue WHERE kind = ? AND done = 1"
        return int(self._db.execute(sql, (kind,)).fetchone()[0])

    def has(self, kind: str, url: str) -> bool:
        sql = "SELECT 1 FROM queue WHERE kind = ? AND url = ?"
        return bool(self._db.execute(sql, (kind, url)).fetchone())

    def remember(self, kind: str, url: str, validators: list[str], contents: Contents) -> None:
        values = orjson.dumps(validators), orjson.dumps(dataclasses.asdict(contents))
        self._db.execute("REPLACE INTO memory VALUES (?, ?, ?, ?)", (kind, url, *values))

    def recall(self, kind: str, url: str) -> tuple[list[str], Contents] | None:
        """The validators and contents that a URL last had."""
        sql = "SELECT validators, contents FROM memory WHERE kind = ? AND url = ?"
        row = self._db.execute(sql, (kind, url)).fetchone()
        return (orjson.loads(row[0]), Contents(**orjson.loads(row[1]))) if row else None

    def end_round(self) -> None:
        """Empty the queue, and forget pages that this round did not meet."""
        with self.step():
            self._db.execute(
                "DELETE FROM memory WHERE kind IN (?, ?) "
                "AND (kind, url) NOT IN (SELECT kind, url FROM queue)",
                (PAGE, SITEMAP),
            )
            self._db.execute("DELETE FROM queue")

    def close(self) -> None:
        self._db.close()
