"""The thread in which a server fetches its models, gives pictures their words and finds copies."""

import contextlib
import logging
import threading

from intarsia.client import Client
from intarsia.errors import IntarsiaError
from intarsia.v1.collection_pb2 import FindDuplicatesRequest, ListImagesRequest
from intarsia.workflows.jobs import SCANNING
from intarsia.workflows.models import FOLLOWING_UP
from intarsia_gateway.forms.progress import ProgressBar, Stopped

_POLL_SECONDS = 0.5
_IDLE_POLLS = 4
_RETRY_SECONDS = 600
_FAULT_SECONDS = 5
_MOST_SURVEYED = 50_000
_log = logging.getLogger(__name__)


def start_upkeep(client: Client, stop: threading.Event) -> threading.Thread:
    thread = threading.Thread(target=_keep_up, args=[client, stop], daemon=True)
    thread.start()
    return thread


class _CopyFinder:
    """Searches fold the copies that are known, so those are looked for once all is quiet."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._last = self._surveyed = 0, list[str]()

    def look(self) -> None:
        status, catalog = self._client.status(), self._client.catalog
        if status.images > _MOST_SURVEYED:
            return
        # An edited file keeps the count, but is the newest image.
        newest = catalog.list_images(ListImagesRequest(page_size=1, order="-indexed")).images
        state = status.images, [image.id for image in newest]
        is_settled, self._last = state == self._last and not status.jobs, state
        if is_settled and self._surveyed != state:
            request = FindDuplicatesRequest(page_size=1, no_wait=True)
            if not catalog.find_duplicates(request).HasField("progress"):
                self._surveyed = state


def _keep_up(client: Client, stop: threading.Event) -> None:
    def await_scans() -> None:
        while any(job.activity == SCANNING for job in client.status().jobs):
            if stop.wait(_POLL_SECONDS):
                raise Stopped

    is_loaded, said, copies = False, "", _CopyFinder(client)
    with contextlib.suppress(Stopped):
        while not stop.is_set():
            try:
                with ProgressBar(FOLLOWING_UP, stop) as bar:
                    # Loaded now, a model answers the first search as quickly as the rest.
                    problem = "" if is_loaded else client.models.load_all(bar)
                    is_loaded = True
                    problem = problem or client.models.follow_up(bar, await_scans)
                copies.look()
                pause = _RETRY_SECONDS if problem else _POLL_SECONDS * _IDLE_POLLS
            except IntarsiaError as error:
                problem, pause = str(error), _FAULT_SECONDS
            if problem and problem != said:
                _log.warning("%s", problem)
            said = problem
            stop.wait(pause)
