"""A crawl's state on disk: what is left of this sweep, and what earlier ones learnt.

A sweep goes through the whole site. It takes several rounds if one may not read all its pages.
"""

import contextlib
import dataclasses
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import orjson
from yarl import URL

from intarsia.errors import FailedPrecondition, Unavailable
from intarsia.sources.web import urls
from intarsia.sources.web.pages import Contents

SITEMAP, PAGE, STYLE, IMAGE = "sitemap", "page", "style", "image"
# Pictures that are settled once all pages are read: those that only a sitemap lists, and those
# that a page forbids.
LISTED, SHUNNED = "listed", "shunned"
# Pictures that leave if their site is up; and the sources that have shown that they are.
GONE, ALIVE = "gone", "alive"

_VERSION = 2
# Pages are taken from each family in turn, this many at a time.
_TURN = 8
# What was fetched this many rounds ago is worth another look.
_STALE_ROUNDS = 5

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS queue (
        kind, url, source, depth, page, title, alt, turn, done DEFAULT 0, PRIMARY KEY (kind, url)
    );
    CREATE INDEX IF NOT EXISTS pending ON queue (kind, done, turn, depth, url);
    CREATE TABLE IF NOT EXISTS families (name PRIMARY KEY, pages);
    CREATE TABLE IF NOT EXISTS rounds (number INTEGER PRIMARY KEY);
    INSERT OR IGNORE INTO rounds VALUES (1);
    CREATE TABLE IF NOT EXISTS memory (kind, url, validators, contents, PRIMARY KEY (kind, url));
    COMMIT;
"""
_NEARER = "DO UPDATE SET depth = excluded.depth, done = 0 WHERE excluded.depth < depth"
_DESCRIBED = (
    "DO UPDATE SET page = excluded.page, title = excluded.title, alt = excluded.alt "
    "WHERE NOT done AND alt = '' AND excluded.alt != ''"
)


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
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            if self._db.execute("PRAGMA user_version").fetchone()[0] != _VERSION:
                self._db.executescript("DROP TABLE IF EXISTS queue; DROP TABLE IF EXISTS memory;")
            self._db.executescript(f"{_SCHEMA} PRAGMA user_version = {_VERSION};")
            (self.round,) = self._db.execute("SELECT max(number) FROM rounds").fetchone()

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
        """Queue what is new in this sweep, and a page again if a shorter way leads to it.

        A waiting picture gains a text if it had none.
        """
        for target in targets:
            is_page = target.kind == PAGE
            self._db.execute(
                "INSERT INTO queue VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0) ON CONFLICT (kind, url) "
                + (_NEARER if is_page else _DESCRIBED),
                (*target, self._turn(target) if is_page and not self.has(*target[:2]) else 0),
            )

    def pending(self, kind: str, most: int) -> list[Target]:
        """In an order that does not depend on timing, so that a resumed crawl ends the same."""
        sql = "SELECT * FROM queue WHERE kind = ? AND done = 0 ORDER BY turn, depth, url LIMIT ?"
        return [Target(*row[:-2]) for row in self._db.execute(sql, (kind, max(0, most)))]

    def listed_on_read_pages(self, most: int) -> list[Target]:
        """The waiting pictures of sitemaps, less those whose pages are waiting too."""
        sql = (
            "SELECT * FROM queue AS own WHERE kind = ? AND done = 0 AND NOT EXISTS "
            "(SELECT 1 FROM queue WHERE kind = ? AND url = own.page AND +done = 0) LIMIT ?"
        )
        return [Target(*row[:-2]) for row in self._db.execute(sql, (LISTED, PAGE, most))]

    def finish(self, targets: Iterable[Target]) -> None:
        sql = "UPDATE queue SET done = ? WHERE kind = ? AND url = ?"
        self._db.executemany(sql, ((self.round, *target[:2]) for target in targets))

    def discard(self, targets: Iterable[Target]) -> None:
        sql = "DELETE FROM queue WHERE kind = ? AND url = ?"
        self._db.executemany(sql, (target[:2] for target in targets))

    def finished(self, kind: str) -> int:
        """In this round."""
        return self._count(kind, self.round)

    def waiting(self, kind: str) -> int:
        return self._count(kind, 0)

    def has(self, kind: str, url: str) -> bool:
        sql = "SELECT 1 FROM queue WHERE kind = ? AND url = ?"
        return bool(self._db.execute(sql, (kind, url)).fetchone())

    def is_fresh(self, kind: str, url: str) -> bool:
        """Whether it was read in this round."""
        sql = "SELECT 1 FROM queue WHERE kind = ? AND url = ? AND done = ?"
        return bool(self._db.execute(sql, (kind, url, self.round)).fetchone())

    def has_any(self, kind: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM queue WHERE kind = ?", (kind,)).fetchone())

    def remember(self, kind: str, url: str, validators: list[str], contents: Contents) -> None:
        values = orjson.dumps(validators), orjson.dumps(dataclasses.asdict(contents))
        self._db.execute("REPLACE INTO memory VALUES (?, ?, ?, ?)", (kind, url, *values))

    def recall(self, kind: str, url: str) -> tuple[list[str], Contents] | None:
        """The validators and contents that a URL last had."""
        sql = "SELECT validators, contents FROM memory WHERE kind = ? AND url = ?"
        row = self._db.execute(sql, (kind, url)).fetchone()
        return (orjson.loads(row[0]), Contents(**orjson.loads(row[1]))) if row else None

    def end_round(self, revisits: int) -> None:
        """Leave the rest for the next, and the stalest few too, since a site may be endless."""
        with self.step():
            self._db.execute("INSERT INTO rounds VALUES (?)", (self.round + 1,))
            self._db.execute("DELETE FROM queue WHERE kind = ?", (ALIVE,))
            for kind in (PAGE, IMAGE, SITEMAP):
                self._db.execute(
                    "UPDATE queue SET done = 0, turn = 0 WHERE rowid IN (SELECT rowid FROM queue "
                    "WHERE kind = ? AND done BETWEEN 1 AND ? ORDER BY done, depth LIMIT ?)",
                    (kind, self.round + 1 - _STALE_ROUNDS, revisits),
                )

    def end_sweep(self) -> None:
        """Forget the pages that it did not meet."""
        with self.step():
            self._db.execute(
                "DELETE FROM memory WHERE kind IN (?, ?, ?) "
                "AND (kind, url) NOT IN (SELECT kind, url FROM queue)",
                (PAGE, SITEMAP, STYLE),
            )
        self.restart()

    def restart(self) -> None:
        with self.step():
            for table in ("queue", "families", "rounds WHERE number > 1"):
                self._db.execute(f"DELETE FROM {table}")
        self.round = 1

    def close(self) -> None:
        self._db.close()

    def _count(self, kind: str, done: int) -> int:
        sql = "SELECT count(*) FROM queue WHERE kind = ? AND done = ?"
        return int(self._db.execute(sql, (kind, done)).fetchone()[0])

    def _turn(self, page: Target) -> int:
        """Later for each page of its family before it, so that no endless one starves the rest."""
        family = page.source + urls.family_of(URL(page.url, encoded=True))
        found = self._db.execute("SELECT pages FROM families WHERE name = ?", (family,)).fetchone()
        (before,) = found or (0,)
        self._db.execute("REPLACE INTO families VALUES (?, ?)", (family, before + 1))
        return int(before) // _TURN
