"""Lists the files under a folder. Paths are bytes, relative to the root, with `/` between parts."""

import contextlib
import os
import stat
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from intarsia.domain.locations import is_within, joined, lineage, relative
from intarsia.domain.removals import Bars
from intarsia.domain.stamps import mark_of, stamp_of
from intarsia.imaging.formats import DECODER
from intarsia.sources.folders import drives
from intarsia.workflows.glancing import is_clutter, is_hidden

_READING = f"r{DECODER}"


@dataclass
class Listing:
    """What a walk found."""

    stamps: dict[bytes, str] = field(default_factory=dict)
    # The mark of each folder.
    folders: dict[bytes, str] = field(default_factory=dict)
    # Paths that could not be looked at, and why. Nothing is known of what lies under them.
    problems: dict[bytes, str] = field(default_factory=dict)
    # Links, to files or to folders.
    links: set[bytes] = field(default_factory=set)
    # Mount points, and links to folders.
    mounts: set[bytes] = field(default_factory=set)
    # Files that were taken out of `stamps`, being sidecars or what a removal holds for.
    barred: set[bytes] = field(default_factory=set)


class Walker:
    """Walks one root, following links but entering each folder once."""

    def __init__(
        self, root: bytes, bars: Bars | None = None, own_folders: Iterable[bytes] = ()
    ) -> None:
        self._root, self._bars = root.rstrip(b"/") + b"/", bars or None
        self._entered: set[tuple[int, int]] = set()
        self._own = [os.path.realpath(folder) for folder in own_folders]
        self._links: deque[bytes] = deque()
        self._mount_points = drives.mount_points()
        self.listing = Listing()

    def leaves_out(self, path: bytes) -> bool:
        """Whether a walk from the root would pass over this path or a folder above it."""
        return is_hidden(path) or bool(self._bars and self._bars.on(path))

    def would_list(self, path: bytes) -> bool:
        """Whether a file is there now, under its real name, for another walk to find."""
        if (
            path in self.listing.barred
            or self.leaves_out(path)
            or not os.path.isfile(self._root + path)
        ):
            return False
        real = os.path.realpath(self._root + path)
        return real == joined(os.path.realpath(self._root), path) and not self._is_own(real)

    def walk(self, scope: bytes) -> None:
        """Add the file or folder at `scope` to the listing, if it is there."""
        whole = self._root + scope
        if self._is_own(os.path.realpath(whole)):
            return None
        for folder in self._own:
            with contextlib.suppress(OSError):
                self._enter(os.stat(folder))
        try:
            marks = self._marks_to(os.path.dirname(scope))
            status = os.stat(whole)
        except OSError as error:
            return self._missed(scope, error)
        self.listing.links.update(p for p in lineage(scope) if p and os.path.islink(self._root + p))
        if not stat.S_ISDIR(status.st_mode):
            return self._add(scope, status, marks)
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

    def _is_own(self, real: bytes) -> bool:
        return any(is_within(real, own) for own in self._own)

    def _marks_to(self, folder: bytes) -> str:
        """Note each folder from the root down to this one, and return their marks."""
        marks, device = "", os.stat(self._root).st_dev
        for path in reversed(list(lineage(folder))[:-1]):
            status = os.stat(self._root + path)
            marks += self._note(path, os.path.realpath(self._root + path), status, device)
            if os.path.islink(self._root + path):
                self.listing.mounts.add(path)
            device = status.st_dev
        return marks

    def _note(self, folder: bytes, real: bytes, status: os.stat_result, outer_device: int) -> str:
        if status.st_dev != outer_device or real in self._mount_points:
            self.listing.mounts.add(folder)
        mark = self.listing.folders[folder] = mark_of(status)
        return mark

    def _descend(self, top: bytes) -> None:
        links, stamps, bars = [], self.listing.stamps, self._bars
        real_top = os.path.realpath(self._root + top)
        try:
            folders = [(top, self._marks_to(top), os.stat(self._root + top).st_dev)]
        except OSError as error:
            return self._missed(top, error)
        while folders:
            folder, marks, device = folders.pop()
            prefix, ending = folder + b"/" if folder else b"", marks + _READING
            try:
                with os.scandir(self._root + folder) as scan:
                    entries = list(scan)
            except OSError as error:
                self._missed(folder, error)
                continue
            for entry in entries:
                name = entry.name
                path = prefix + name
                if is_clutter(name) or (bars and bars.on_name(path)):
                    continue
                try:
                    status = entry.stat()
                except OSError as error:
                    self._missed(path, error)
                    continue
                if stat.S_ISREG(status.st_mode):
                    stamps[path] = stamp_of(status, ending)
                    if entry.is_symlink():
                        self.listing.links.add(path)
                elif not stat.S_ISDIR(status.st_mode):
                    self._add(path, status, marks)
                elif entry.is_symlink():
                    links.append(path)
                elif self._enter(status):
                    mark = self._note(path, joined(real_top, relative(path, top)), status, device)
                    folders.append((path, marks + mark, status.st_dev))
        self._links += sorted(links)
        self.listing.links.update(links)
        return None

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

    def _add(self, path: bytes, status: os.stat_result, marks: str) -> None:
        if stat.S_ISREG(status.st_mode):
            self.listing.stamps[path] = stamp_of(status, marks + _READING)
        else:
            self.listing.problems[path] = "a pipe, socket or device, not a file"

    def _missed(self, path: bytes, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self.listing.problems[path] = f"cannot be read: {error.strerror}"
        elif os.path.islink(self._root + path):
            self.listing.problems[path] = "a link to something that is not there"
