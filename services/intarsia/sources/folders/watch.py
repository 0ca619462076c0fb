"""Follows changes to folders for as long as a server runs."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence

import watchfiles

from intarsia.domain.locations import is_within, lineage, relative, shown
from intarsia.errors import IntarsiaError
from intarsia.sources.folders import drives
from intarsia.workflows.glancing import is_clutter, is_hidden

# Network shares and linked folders send no events, so everything is also rescanned now and then.
_RESCAN_SECONDS = 600
_UNWATCHED_RESCAN_SECONDS = 10
_RETRY_SECONDS = 5
_MOUNTS_CHECK_SECONDS = 1
_MOST_PATHS = 200
_log = logging.getLogger(__name__)

Changed = Sequence[bytes] | None


class Watch:
    """Of some absolute paths. Changes in `data`, which every scan makes, count for nothing."""

    def __init__(self, paths: Sequence[bytes], data: bytes, stop: threading.Event) -> None:
        self._paths, self._stop = paths, stop
        self._names = {name for path in paths for name in (path, os.path.realpath(path))}
        self._own = {data, os.path.realpath(data)}
        self._has_complained = False

    def follow(self, scan: Callable[[Changed], None]) -> None:
        """Call `scan` with the paths that changed, or with None for everything, until stopped."""
        while not self._stop.is_set():
            try:
                for changed in self._changes():
                    scan(changed)
            except (IntarsiaError, OSError) as error:
                _log.error("Indexing failed, and will be tried again: %s", error)
                self._stop.wait(_RETRY_SECONDS)

    def _changes(self) -> Iterator[Changed]:
        """Ends when the watch must be set up anew."""
        present = list(filter(os.path.exists, self._paths))
        try:
            try:
                yield from self._events(present, recursive=True)
            except PermissionError:
                # One folder that cannot be read ends a recursive watch, so each gets its own.
                yield from self._events(list(self._readable(present)), recursive=False)
        except (OSError, RuntimeError, UnicodeError) as error:
            # A folder that went while the watch was set up is no lasting fault.
            if not isinstance(error, FileNotFoundError):
                self._complain(str(error))
            started = time.monotonic()
            yield None
            seconds = 10 * (time.monotonic() - started)
            self._stop.wait(min(max(_UNWATCHED_RESCAN_SECONDS, seconds), _RESCAN_SECONDS))

    def _events(self, folders: list[bytes], recursive: bool) -> Iterator[Changed]:
        """The first scan comes once the watch is on."""
        mounted, next_full, next_check = self._mounted(), 0.0, 0.0
        for events in self._watch(folders, recursive):
            changed = [p for p in {os.fsencode(path) for _, path in events} if self._matters(p)]
            added = (os.fsencode(path) for kind, path in events if kind is watchfiles.Change.added)
            if new := [path for path in added if path in changed and os.path.isdir(path)]:
                if not recursive:
                    return
                # The library does not say when it cannot add a new folder, so try it again.
                with contextlib.closing(self._watch(new, recursive, timeout_ms=1)) as trial:
                    try:
                        next(trial, None)
                    except OSError:
                        return
            if time.monotonic() >= next_full or len(changed) > _MOST_PATHS:
                yield None
                next_full = time.monotonic() + _RESCAN_SECONDS
            elif changed:
                yield changed
            if time.monotonic() >= next_check:
                if self._mounted() != mounted:
                    return
                next_check = time.monotonic() + _MOUNTS_CHECK_SECONDS

    def _watch(
        self, folders: list[bytes], recursive: bool, timeout_ms: int = 200
    ) -> Generator[set[tuple[watchfiles.Change, str]]]:
        return watchfiles.watch(
            *map(os.fsdecode, folders),
            watch_filter=None,
            debounce=2000,
            step=min(200, timeout_ms),
            stop_event=self._stop,
            rust_timeout=timeout_ms,
            yield_on_timeout=True,
            recursive=recursive,
            # It would pass over every fault, and leave the rest of the folder unwatched.
            ignore_permission_denied=False,
        )

    def _readable(self, paths: list[bytes]) -> Iterator[bytes]:
        for path in paths:
            yield from [path] if os.path.isfile(path) else []
            for folder, inner, _ in os.walk(path):
                inner[:] = [
                    n
                    for n in inner
                    if not is_clutter(n) and os.path.join(folder, n) not in self._own
                ]
                yield folder

    def _matters(self, path: bytes) -> bool:
        root = next((folder for folder in lineage(path) if folder in self._names), path)
        return self._own.isdisjoint(lineage(path)) and not is_hidden(relative(path, root))

    def _mounted(self) -> dict[bytes, str]:
        """Changes when a drive comes or goes, of which the system sends no event."""
        inner = (
            p for p in drives.mount_points() if any(is_within(p, name) for name in self._names)
        )
        return {path: drives.identity_of(path) for path in (*self._paths, *inner)}

    def _complain(self, cause: str) -> None:
        if not self._has_complained:
            self._has_complained = True
            _log.warning(
                "Cannot watch %s for changes (%s), so it is rescanned from time to time. "
                "If Linux is out of watches, raise the sysctl fs.inotify.max_user_watches.",
                ", ".join(map(shown, self._paths)),
                cause,
            )
