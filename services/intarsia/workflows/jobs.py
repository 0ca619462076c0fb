"""Shows a running job in the collection's status, and to whoever is watching."""

import contextlib
import secrets
import threading
from typing import Self

from intarsia.errors import IntarsiaError
from intarsia.rpc.protocols import Catalog
from intarsia.v1.catalog_pb2 import IndexResponse
from intarsia.v1.collection_pb2 import Location, Progress, ReportProgressRequest

SCANNING = "Indexing"
_HEARTBEAT_SECONDS = 0.5


class Observer:
    """Hears of a job's progress. Subclass it to show any of that."""

    def begun(self, activity: str) -> None:
        """The files that follow are those of this activity. One call may have several."""

    def fetching(self, progress: Progress) -> None:
        """A model is being downloaded or prepared."""

    def working(self, progress: Progress) -> None:
        """How far a service has come with work of its own."""

    def expect(self, files: int) -> None:
        """So many more files are to come."""

    def answered(self, location: Location, response: IndexResponse) -> None:
        """One file is settled."""


class Job:
    """While open, reports to the Catalog twice a second."""

    def __init__(self, catalog: Catalog, activity: str, observer: Observer | None = None) -> None:
        self._catalog, self.observer = catalog, observer or Observer()
        self._id, self._activity = secrets.token_hex(8), activity
        self._done = self._total = 0
        self._unit = ""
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

    def fetching(self, progress: Progress) -> None:
        self._activity, self._unit = progress.activity, progress.unit
        self._done, self._total = progress.done, progress.total
        self.observer.fetching(progress)

    def expect(self, files: int) -> None:
        self.observer.begun(self._activity)
        self._total += files
        self.observer.expect(files)

    def step(self) -> None:
        """One file is settled, and the caller reports how."""
        self.answered(Location(), IndexResponse())

    def answered(self, location: Location, response: IndexResponse) -> None:
        self._done += 1
        self.observer.answered(location, response)

    def _beat(self) -> None:
        while not self._ended.wait(_HEARTBEAT_SECONDS):
            self._report()

    def _report(self, finished: bool = False) -> None:
        progress = Progress(
            id=self._id,
            activity=self._activity,
            done=self._done,
            total=self._total,
            unit=self._unit,
        )
        # The job's own calls raise any fault that matters.
        with contextlib.suppress(IntarsiaError):
            self._catalog.report_progress(
                ReportProgressRequest(progress=progress, finished=finished)
            )
