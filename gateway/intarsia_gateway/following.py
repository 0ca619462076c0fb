"""The thread in which `serve` indexes its folders and follows them."""

import contextlib
import threading
from collections.abc import Sequence

from intarsia.client import Client
from intarsia.sources import watch
from intarsia.sources.jobs import Job
from intarsia.sources.roots import absolute
from intarsia.v1.catalog_pb2 import IndexResponse
from intarsia.v1.collection_pb2 import Location
from intarsia_gateway.cli.progress import ProgressBar, print_report


class _Stopped(Exception):
    pass


class _StoppableBar(ProgressBar):
    def __init__(self, stop: threading.Event) -> None:
        super().__init__("Indexing")
        self._stop = stop

    def answered(self, location: Location, response: IndexResponse) -> None:
        if self._stop.is_set():
            raise _Stopped
        super().answered(location, response)


def start_following(
    client: Client, paths: Sequence[str], exclude: Sequence[str], stop: threading.Event
) -> threading.Thread:
    """Start the thread. The status says `indexing` from now until the first scan has ended."""
    roots = [absolute(path) for path in paths]
    waiting = contextlib.ExitStack()
    waiting.enter_context(Job(client.catalog, "Looking for pictures"))
    warned: list[str] | None = None

    def scan(changed: watch.Changed) -> None:
        nonlocal warned
        with _StoppableBar(stop) as bar, Job(client.catalog, "Indexing", bar) as job:
            waiting.close()
            report = client.sync(roots, exclude, job, changed)
        if report.outcomes or report.gone or report.warnings != warned:
            print_report(report)
        warned = report.warnings

    def follow() -> None:
        with waiting, contextlib.suppress(_Stopped):
            watch.follow(roots, absolute(client.data), scan, stop)

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    return thread
