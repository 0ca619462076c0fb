"""How indexing shares the cores, among its streams and with searches."""

import contextlib
import threading
import time
from collections.abc import Iterator

_SPARED_SECONDS = 1


class Cores:
    """Indexing keeps `workers` cores busy, or one fewer while someone is searching."""

    def __init__(self, workers: int) -> None:
        self._all = threading.Semaphore(workers)
        self._all_but_one = threading.Semaphore(max(1, workers - 1))
        self._spared_until = 0.0

    def spare_one(self) -> None:
        """A search has come, and more are likely."""
        self._spared_until = time.monotonic() + _SPARED_SECONDS

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        """One core, for a step of indexing."""
        is_sparing = time.monotonic() < self._spared_until
        with self._all_but_one if is_sparing else contextlib.nullcontext(), self._all:
            yield
