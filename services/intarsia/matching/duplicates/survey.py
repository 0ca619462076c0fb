"""One look through a collection for duplicates: what it reads, and how far it has come."""

import threading
from collections.abc import Collection

from intarsia.domain import dates
from intarsia.domain.batches import batched
from intarsia.errors import Unavailable
from intarsia.matching.collection.sources import Sources
from intarsia.matching.duplicates.files import Files, PathOf
from intarsia.matching.stores.base import Store
from intarsia.v1.collection_pb2 import Image, Progress


class Survey:
    def __init__(
        self, store: Store, sources: Sources, path_of: PathOf, stop: threading.Event
    ) -> None:
        self._store, self._sources, self._stop = store, sources, stop
        self.files = Files(path_of, sources.all())
        self._lock = threading.Lock()
        self._activity, self._done, self._total = "Starting", 0, 0

    @property
    def progress(self) -> Progress:
        with self._lock:
            return Progress(activity=self._activity, done=self._done, total=self._total)

    def begin(self, activity: str, total: int = 0) -> None:
        with self._lock:
            self._activity, self._done, self._total = activity, 0, total

    def step(self, count: int = 1) -> None:
        if self._stop.is_set():
            raise Unavailable("the service is stopping")
        with self._lock:
            self._done += count

    def images(self, ids: Collection[str]) -> dict[str, Image]:
        """Those of the images that have files, each with only its real ones."""
        found: dict[str, Image] = {}
        for some in batched(ids):
            self.step(0)
            images = [s.image for s in self._store.read(some).values()]
            self._sources.mark_images(images)
            for image in images:
                dates.keep_own(image)
            found |= {image.id: image for image in images if self.files.keep_real(image)}
        return found
