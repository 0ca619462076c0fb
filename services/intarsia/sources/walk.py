"""Lists the files under a folder. Paths are bytes, relative to the root, with `/` between parts."""

import contextlib
import fnmatch
import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from intarsia.locations import is_within

# What file servers and desktops keep beside people's pictures. Names with a leading dot go too.
_CLUTTER = {
    b"@eadir", b"@recycle", b"@recently-snapshot", b"#recycle", b"#snapshot", b"$recycle.bin",
    b"recycler", b"system volume information", b"lost+found", b"__macosx", b"thumbs.db",
    b"desktop.ini",
}  # fmt: skip


def lineage(path: bytes) -> Iterator[bytes]:
    """The path, then each folder above it, ending with the root."""
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def is_hidden(path: bytes) -> bool:
    """Whether any part of a relative path is one that scans pass over."""
    return any(name.startswith(b".") or name.lower() in _CLUTTER for name in path.split(b"/"))


def stamp_of(status: os.stat_result) -> str:
    """The change time catches an edit by a tool that restores the modification time."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@dataclass
class Listing:
    """What a walk found."""

    stamps: dict[bytes, str] = field(default_factory=dict)
    # Paths that could not be looked at, and why. Nothing is known of what lies under them.
    problems: dict[bytes, str] = field(default_factory=dict)
    # Links, to files or to folders.
    links: set[bytes] = field(default_factory=set)
    # Names that a pattern or a removal left out.
    excluded: int = 0


class Walker:
    """Walks one root, following links but entering each folder once."""

    def __init__(
        self,
        root: bytes,
        patterns: Sequence[str] = (),
        removed: Iterable[bytes] = (),
        own_folders: Iterable[bytes] = (),
    ) -> None:
        self._root = root.rstrip(b"/") + b"/"
        self._removed = set(removed)
        globs = "|".join(fnmatch.translate(pattern.rstrip("/")) for pattern in patterns)
        self._excluded = re.compile(globs, re.IGNORECASE).match if patterns else None
        self._entered: set[tuple[int, int]] = set()
        self._own = [os.path.realpath(folder) for folder in own_folders]
        self._links: deque[bytes] = deque()
        self.listing = Listing()

    def leaves_out(self, path: bytes) -> bool:
        """Whether a walk from the root would pass over this path or a folder above it."""
        parts = path.split(b"/") if path else []
        return any(self._skips(b"/".join(parts[: i + 1]), name) for i, name in enumerate(parts))

    def walk(self, scope: bytes) -> None:
        """Add the file or folder at `scope` to the listing, if it is there."""
        whole = self._root + scope
        if not self._removed.isdisjoint(lineage(scope)):
            return None
        if any(is_within(os.path.realpath(whole), own) for own in self._own):
            return None
        for folder in self._own:
            with contextlib.suppress(OSError):
                self._enter(os.stat(folder))
        try:
            status = os.stat(whole)
        except OSError as error:
            return self._missed(scope, error)
        self.listing.links.update(p for p in lineage(scope) if p and os.path.islink(self._root + p))
        if not stat.S_ISDIR(status.st_mode):
            return self._add(scope, status)
        if self._enter(status):
            self._descend(scope)
        # Linked folders come last, so that a file is known by its real path where it has one.
        while self._links:
            link = self._links.popleft()
            try:
                if not self._leads_back(link) and self._enter(os.stat(self._root + link)):
                    self._descend(link)
            except OSError as error:
                self._missed(link, error)
        return None

    def _descend(self, top: bytes) -> None:
        folders, links, stamps = [top], [], self.listing.stamps
        while folders:
            folder = folders.pop()
            prefix = folder + b"/" if folder else b""
            try:
                with os.scandir(self._root + folder) as scan:
                    entries = list(scan)
            except OSError as error:
                self._missed(folder, error)
                continue
            for entry in entries:
                name = entry.name
                path = prefix + name
                if self._skips(path, name):
                    continue
                try:
                    status = entry.stat()
                except OSError as error:
                    self._missed(path, error)
                    continue
                if stat.S_ISREG(status.st_mode):
                    stamps[path] = stamp_of(status)
                    if entry.is_symlink():
                        self.listing.links.add(path)
                elif not stat.S_ISDIR(status.st_mode):
                    self._add(path, status)
                elif entry.is_symlink():
                    links.append(path)
                elif self._enter(status):
                    folders.append(path)
        self._links += sorted(links)
        self.listing.links.update(links)

    def _skips(self, path: bytes, name: bytes) -> bool:
        if name[0] == ord(".") or name.lower() in _CLUTTER:
            return True
        if path not in self._removed and not (self._excluded and self._matches(path, name)):
            return False
        self.listing.excluded += 1
        return True

    def _matches(self, path: bytes, name: bytes) -> bool:
        assert self._excluded is not None
        return any(map(self._excluded, map(os.fsdecode, (name, path, self._root + path))))

    def _leads_back(self, link: bytes) -> bool:
        """Whether a link points above the root, or to a part of it that the walk covers anyway."""
        target, root = os.path.realpath(self._root + link), os.path.realpath(self._root)
        if is_within(target, root):
            return not is_hidden(target[len(root) :].lstrip(b"/"))
        return is_within(root, target)

    def _enter(self, status: os.stat_result) -> bool:
        identity = status.st_dev, status.st_ino
        # Some network file systems give every folder the inode 0.
        is_new = identity not in self._entered or not status.st_ino
        self._entered.add(identity)
        return is_new

    def _add(self, path: bytes, status: os.stat_result) -> None:
        if stat.S_ISREG(status.st_mode):
            self.listing.stamps[path] = stamp_of(status)
        else:
            self.listing.problems[path] = "a pipe, socket or device, not a file"

    def _missed(self, path: bytes, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self.listing.problems[path] = f"cannot be read: {error.strerror}"
        elif os.path.islink(self._root + path):
            self.listing.problems[path] = "a link to something that is not there"
