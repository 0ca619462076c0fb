"""Fetches a collection's models, does without them while they are out of reach, and catches up."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable

from intarsia.domain.wording import CANNOT_FETCH, WITHOUT_MODELS
from intarsia.errors import FailedPrecondition, IntarsiaError
from intarsia.rpc.protocols import Catalog
from intarsia.v1.analysis_pb2 import Extractor, Recipe
from intarsia.v1.collection_pb2 import GetStatusRequest, SetRecipeRequest, Status
from intarsia.workflows import reindexing
from intarsia.workflows.feeding import Report
from intarsia.workflows.jobs import Job, Observer
from intarsia.workflows.originals import Originals

FOLLOWING_UP, REINDEXING = "Learning words", "Reindexing"
# A hub that was out of reach is not asked again within one run's first steps.
_UNREACHABLE_SECONDS = 60


class Models:
    """The models of one collection. Methods return what the user should be told, if anything."""

    def __init__(self, catalog: Catalog, originals: Originals) -> None:
        self._catalog, self._originals = catalog, originals
        self._lock = threading.Lock()
        self._is_prepared = self._is_prefetching = False
        self._failure: tuple[float, FailedPrecondition] | None = None

    def fetch(self, extractors: Iterable[Extractor], observer: Observer | None = None) -> None:
        """Fetch and load these extractors' models, showing the progress as a job."""
        if self._failure and time.monotonic() - self._failure[0] < _UNREACHABLE_SECONDS:
            raise self._failure[1]
        for model in (e.model for e in extractors if e.HasField("model")):
            with contextlib.ExitStack() as stack:
                job = None
                try:
                    for progress in self._catalog.fetch_model(model):
                        job = job or stack.enter_context(
                            Job(self._catalog, progress.activity, observer)
                        )
                        job.fetching(progress)
                except FailedPrecondition as error:
                    self._failure = (time.monotonic(), error) if _is_unreachable(error) else None
                    raise

    def prepare(self, observer: Observer | None = None) -> str:
        """Before the first picture. An empty collection does without a model out of reach."""
        with self._lock:
            if self._is_prepared:
                return ""
            status = self._status()
            first = [e for e in status.recipe.extractors if e.HasField("model") and not e.deferred]
            if first and not status.images:
                _meanwhile(self._catalog.warm_up)
            try:
                self.fetch(first, observer)
            except FailedPrecondition as error:
                if status.images or not _is_unreachable(error):
                    raise
                self._postpone(status.recipe)
                self._is_prepared = True
                return f"{WITHOUT_MODELS} The cause: {_cause(error)}"
            self._is_prepared = True
            return ""

    def prefetch(self) -> None:
        """Have the models that are needed only after a scan come while it runs."""
        if not self._is_prefetching:
            self._is_prefetching = True
            later = [e for e in self._status().recipe.extractors if e.deferred and e.model.name]
            _meanwhile(lambda: [list(self._catalog.fetch_model(e.model)) for e in later])

    def load_all(self, observer: Observer | None = None) -> str:
        """`prepare`, and then the models that words need."""
        if problem := self.prepare(observer):
            return problem
        try:
            self.fetch(self._status().recipe.extractors, observer)
        except FailedPrecondition as error:
            return _without_words(error)
        return ""

    def follow_up(
        self, observer: Observer | None = None, wait: Callable[[], None] = lambda: None
    ) -> str:
        """Change to a postponed recipe, and add deferred codes. `wait` comes before that work."""
        status = self._status()
        if any(job.activity in (FOLLOWING_UP, REINDEXING) for job in status.jobs):
            return ""
        if status.HasField("postponed_recipe"):
            try:
                self.fetch(
                    (e for e in status.postponed_recipe.extractors if not e.deferred), observer
                )
            except FailedPrecondition as error:
                return f"{WITHOUT_MODELS} The cause: {_cause(error)}"
            with Job(self._catalog, REINDEXING, observer) as job:
                wait()
                reindexing.reindex(self._catalog, status.postponed_recipe, self._originals, job)
            status = self._status()
        if not status.incomplete or status.HasField("next_recipe"):
            return ""
        try:
            self.fetch((e for e in status.recipe.extractors if e.deferred), observer)
        except FailedPrecondition as error:
            return _without_words(error)
        with Job(self._catalog, FOLLOWING_UP, observer) as job:
            wait()
            reindexing.complete(self._catalog, self._status(), None, job, Report())
        return ""

    def _postpone(self, recipe: Recipe) -> None:
        from intarsia import recipes

        without = recipes.with_models(recipe, "none")
        self._catalog.set_recipe(SetRecipeRequest(recipe=without, postponed=recipe))

    def _status(self) -> Status:
        return self._catalog.get_status(GetStatusRequest())


def _meanwhile(work: Callable[[], object]) -> None:
    def attempt() -> None:
        # Whoever needs the result asks again, and hears of any fault then.
        with contextlib.suppress(IntarsiaError):
            work()

    threading.Thread(target=attempt, daemon=True).start()


def _is_unreachable(error: FailedPrecondition) -> bool:
    return str(error).startswith(CANNOT_FETCH)


def _cause(error: FailedPrecondition) -> str:
    return str(error).removeprefix("model: ")


def _without_words(error: FailedPrecondition) -> str:
    return f"Searching by words has to wait for a later run: {_cause(error)}"
