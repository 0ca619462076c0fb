"""Shows a running job in the collection's status, and to whoever is watching."""

import contextlib
import secrets
import threading
from typing import TYPE_CHECKING, Self

from intarsia.errors import IntarsiaError
from intarsia.v1.catalog_pb2 import IndexResponse
from intarsia.v1.collection_pb2 import Location, Progress, ReportProgressRequest

if TYPE_CHECKING:
    from intarsia.catalog.service import CatalogService

_HEARTBEAT_SECONDS = 0.5


class Observer:
    """Hears of a job's progress. Subclass it to show any of that."""

    def expect(self, files: int) -> None:
        """So many more files are to come."""

    def answered(self, location: Location, response: IndexResponse) -> None:
        """One file is settled."""


class Job:
    """While open, reports to the Catalog twice a second."""

    def __init__(
        self, catalog: "CatalogService", activity: str, observer: Observer | None = None
    ) -> None:
        self._catalog, self._observer = catalog, observer or Observer()
        self._id, self._activity = secrets.token_hex(8), activity
        self._done = self._total = 0
        self._ended = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._report()
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._heart.join()
        self._report(finished=True)

    def expect(self, files: int) -> None:
        self._total += files
        self._observer.expect(files)

    def answered(self, location: Location, response: IndexResponse) -> None:
        self._done += 1
        self._observer.answered(location, response)

    def _beat(self) -> None:
        while not self._ended.wait(_HEARTBEAT_SECONDS):
            self._report()

    def _report(self, finished: bool = False) -> None:
        progress = Progress(
            id=self._id, activity=self._activity, done=self._done, total=self._total
        )
        # The job's own calls raise any fault that matters.
        with contextlib.suppress(IntarsiaError):
            self._catalog.report_progress(
                ReportProgressRequest(progress=progress, finished=finished)
            )
