"""A crawl's settings."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class CrawlRules:
    """How far a crawl goes, what it takes, and how gently."""

    # Links from a start page; a sitemap's pages are one link away.
    depth: int = 25
    max_pages: int = 10_000
    # Glob patterns on a URL, its path or its last part. `include` is for pages only.
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    # Least width and height of a picture, in pixels.
    min_side: int = 64
    # Seconds between requests to one host. With none, `connections` requests run at once.
    delay: float = 1
    connections: int = 4
    # Seconds that one request may take in all.
    timeout: float = 60
    # Further `HOST:PORT`s that may have private addresses.
    allow_private: Sequence[str] = ()
    # How many of the first start URLs the operator named; None is all. Their hosts may be private.
    trusted_seeds: int | None = None

    def __post_init__(self) -> None:
        # A string is a sequence too, and its `*` alone would match everything.
        for name in ("include", "exclude", "allow_private"):
            if isinstance(given := getattr(self, name), str):
                object.__setattr__(self, name, [given])
