"""Which paths of a source its removals and exclusions keep out."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from urllib.parse import unquote, urlsplit

from intarsia.domain.locations import is_web_url, is_within, joined, lineage, relative, shown
from intarsia.v1.collection_pb2 import Removal

# How many of a removed folder's files its record names.
LANDMARKS = 8


class Bars:
    """The removals of one source that are in force."""

    def __init__(self, removals: Iterable[Removal]) -> None:
        self.removals = [removal for removal in removals if not removal.lifted]
        self._folders = {r.path: r for r in self.removals if not r.pattern}
        self._patterns = [
            (removal, re.compile(fnmatch.translate(removal.pattern.rstrip("/")), re.IGNORECASE))
            for removal in self.removals
            if removal.pattern
        ]

    def __bool__(self) -> bool:
        return bool(self.removals)

    def on(self, path: bytes) -> Removal | None:
        """What keeps out this path or a folder above it, if anything. Removals come first."""
        if not self.removals:
            return None
        if is_web_url(url := shown(path)):
            matching = (r for r, _ in self._patterns if url_matches(url, [r.pattern]))
            return self._folders.get(b"") or next(matching, None)
        found = [bar for part in lineage(path) if (bar := self.on_name(part))]
        return min(found, key=lambda bar: bool(bar.pattern), default=None)

    def on_name(self, path: bytes) -> Removal | None:
        """What keeps out this very path, whatever holds for the folders above it."""
        if removed := self._folders.get(path):
            return removed
        for removal, pattern in self._patterns:
            if path != removal.path and is_within(path, removal.path):
                inner = relative(path, removal.path)
                names = os.path.basename(path), inner, path, joined(removal.folder, inner)
                if any(pattern.match(os.fsdecode(name)) for name in names):
                    return removal
        return None


def url_matches(url: str, patterns: Sequence[str]) -> bool:
    """Whether a glob matches the URL, its path and query, or its last part."""
    if not patterns:
        return False
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    path = unquote(parts.path)
    texts = url, path + unquote(f"?{parts.query}" if parts.query else ""), posixpath.basename(path)
    return any(fnmatch.fnmatchcase(text, pattern) for pattern in patterns for text in texts)


def named_folder(removal: Removal) -> bytes:
    """The folder that a pattern spells out before its last part or first wildcard; else empty."""
    return os.path.dirname(os.fsencode(re.split(r"[*?\[]", removal.pattern.rstrip("/"))[0]))


def anchor_of(removal: Removal) -> bytes:
    """The folder of its source that a removal's landmarks are of."""
    named = named_folder(removal)
    if removal.folder and is_within(named, removal.folder):
        return joined(removal.path, relative(named, removal.folder))
    return removal.path if os.path.isabs(named) else joined(removal.path, named)


def removal_from(removal: Removal, folder: bytes) -> Removal | None:
    """A removal as it reads from one of its source's folders, if it bears on that."""
    own = Removal.FromString(removal.SerializeToString())
    if is_within(removal.path, folder):
        own.path = relative(removal.path, folder)
    elif is_within(folder, removal.path):
        own.path = b""
        own.folder = joined(own.folder, relative(folder, removal.path)) if own.pattern else b""
        own.ClearField("landmarks")
    else:
        return None
    return own
