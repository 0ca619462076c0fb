"""Follows changes to folders for as long as a server runs."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence

import watchfiles

from intarsia.errors import IntarsiaError
from intarsia.sources.roots import relative
from intarsia.sources.walk import is_hidden, lineage

# Network shares and linked folders send no events, so everything is also rescanned now and then.
_RESCAN_SECONDS = 600
_UNWATCHED_RESCAN_SECONDS = 10
_RETRY_SECONDS = 5
_MOST_PATHS = 200
_log = logging.getLogger(__name__)

Changed = Sequence[bytes] | None


def follow(
    paths: Sequence[bytes], data: bytes, scan: Callable[[Changed], None], stop: threading.Event
) -> None:
    """Call `scan` with the paths that changed, or with None for everything, until stopped.

    Changes in `data`, which every scan makes, count for nothing.
    """
    while not stop.is_set():
        try:
            for changed in _changes(paths, data, stop):
                scan(changed)
        except (IntarsiaError, OSError) as error:
            _log.error("Indexing failed, and will be tried again: %s", error)
            stop.wait(_RETRY_SECONDS)


def _changes(paths: Sequence[bytes], data: bytes, stop: threading.Event) -> Iterator[Changed]:
    """Ends when the watch must be set up anew. The first scan comes once the watch is on."""
    identities, next_full, started = _identities(paths), 0.0, time.monotonic()
    roots, own = set(paths), {data, os.path.realpath(data)}

    def matters(path: bytes) -> bool:
        root = next((folder for folder in lineage(path) if folder in roots), path)
        return own.isdisjoint(lineage(path)) and not is_hidden(relative(path, root))

    try:
        for events in watchfiles.watch(
            *(os.fsdecode(path) for path in paths if os.path.exists(path)),
            watch_filter=None,
            debounce=2000,
            step=200,
            stop_event=stop,
            rust_timeout=200,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            changed = [p for p in {os.fsencode(path) for _, path in events} if matters(p)]
            if time.monotonic() >= next_full or len(changed) > _MOST_PATHS:
                yield None
                next_full = time.monotonic() + _RESCAN_SECONDS
            elif changed:
                yield changed
            if _identities(paths) != identities:
                return
    except (OSError, RuntimeError, UnicodeError) as error:
        # The system is out of watches, or a name is not UTF-8.
        _log.info("Cannot watch for changes, so rescanning instead: %s", error)
        if not next_full:
            yield None
            stop.wait(max(_UNWATCHED_RESCAN_SECONDS, min(10 * (time.monotonic() - started), 600)))


def _identities(paths: Sequence[bytes]) -> list[tuple[int, int] | None]:
    """These change when a drive is mounted or unmounted."""
    found: list[tuple[int, int] | None] = []
    for path in paths:
        try:
            status = os.stat(path)
            found.append((status.st_dev, status.st_ino))
        except OSError:
            found.append(None)
    return found
