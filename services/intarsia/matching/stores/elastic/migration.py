"""Brings a cluster from format 1 to 2: copies both indices, then swaps the aliases in one step.

Until that step the old indices are whole, and refuse writes so that the copy misses nothing. The
copy only ever creates documents, so it can be resumed, and any number of processes may make it.
"""

import concurrent.futures
import logging
import math
import threading
import time
from concurrent.futures import Future

from intarsia.domain import context
from intarsia.errors import FailedPrecondition, Unavailable
from intarsia.matching.stores import base, format_1
from intarsia.matching.stores.base import FORMAT_VERSION, RecipeBook
from intarsia.matching.stores.elastic import documents, indices
from intarsia.matching.stores.elastic.cluster import Action, Cluster, Json
from intarsia.matching.stores.elastic.documents import Document, decoded, encoded
from intarsia.matching.stores.elastic.reading import Reader
from intarsia.matching.stores.elastic.schema import Schema1
from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.matching.stores.format_1 import Analysis1, Upgrade
from intarsia.matching.stores.ledger import SOURCES
from intarsia.v1.matching_pb2 import Recipes

_BATCH = 200
_PAUSE_SECONDS, _PATIENCE_SECONDS = 30, 2
_SHAPE = ("number_of_shards", "number_of_replicas", "auto_expand_replicas")
_log = logging.getLogger(__name__)


class Migration:
    """Runs on a thread of its own, so that the old indices can be searched meanwhile."""

    def __init__(self, cluster: Cluster, settings: ElasticSettings, book: RecipeBook) -> None:
        self._cluster, self._settings, self._book = cluster, settings, book
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._begin()

    @property
    def is_done(self) -> bool:
        """Asking also makes it try again, some time after a fault."""
        return self._attempt(_PAUSE_SECONDS).done() and not self._outcome.exception()

    def wait(self) -> None:
        """Return once the aliases lead to format 2. A call that has a deadline is refused soon."""
        if has_swapped(self._cluster, self._settings):
            return
        has_deadline = context.seconds_left(math.inf) < math.inf
        try:
            self._attempt(0).result(_PATIENCE_SECONDS if has_deadline else None)
        except TimeoutError:
            raise self._cluster.fault(
                "the collection is being upgraded. Until that ends it can be searched, but not "
                "changed, exported, or filtered by words, fields, orientation or URL"
            ) from None

    def end(self, at_once: bool) -> None:
        if at_once:
            self._stopping.set()
        concurrent.futures.wait([self._outcome])

    def _attempt(self, pause: float) -> Future[None]:
        with self._lock:
            has_failed = self._outcome.done() and self._outcome.exception()
            if has_failed and time.monotonic() - self._begun >= pause:
                self._begin()
            return self._outcome

    def _begin(self) -> None:
        _log.warning(
            "Upgrading %s to format %d. This happens once.", self._settings.index, FORMAT_VERSION
        )
        self._outcome, self._begun = Future[None](), time.monotonic()
        threading.Thread(target=self._run, args=[self._outcome], daemon=True).start()

    def _run(self, outcome: Future[None]) -> None:
        try:
            try:
                _copy_and_swap(self._cluster, self._settings, self._book, self._stopping)
            except Unavailable:
                # Another process may have finished first, and deleted what this one was reading.
                if not has_swapped(self._cluster, self._settings):
                    raise
        except Exception as error:
            _log.warning("The upgrade is not finished: %s", error)
            outcome.set_exception(error)
        else:
            outcome.set_result(None)


def has_swapped(cluster: Cluster, settings: ElasticSettings) -> bool:
    """Whether this process or another has moved the aliases."""
    return indices.version_of(cluster, settings.index) == FORMAT_VERSION


def old_reader(cluster: Cluster, settings: ElasticSettings, book: RecipeBook) -> Reader | None:
    """Reads the old indices as if they had today's format."""
    if not (upgrade := _upgrade_of(cluster, settings, book)):
        return None
    names = [indices.concrete(alias, 1) for alias in indices.aliases(settings)]
    batches = cluster.scroll(names[1], {"query": {"term": {"group": SOURCES}}, "sort": ["key"]})
    sources = (documents.entry_in(hit) for hits in batches for hit in hits)
    return Reader(cluster, names, Schema1(upgrade, sources), lambda: upgrade.recipes)


def _upgrade_of(cluster: Cluster, settings: ElasticSettings, book: RecipeBook) -> Upgrade | None:
    """None if the old indices never had a recipe."""
    old_ledger = indices.concrete(indices.aliases(settings)[1], 1)
    found = cluster.get(old_ledger, [indices.RECIPES_ID]).get(indices.RECIPES_ID)
    return Upgrade(Recipes.FromString(decoded(found["_source"]["value"])), book) if found else None


def _copy_and_swap(
    cluster: Cluster, settings: ElasticSettings, book: RecipeBook, stopping: threading.Event
) -> None:
    aliases = indices.aliases(settings)
    old_images, old_ledger = old = [indices.concrete(alias, 1) for alias in aliases]
    images, ledger = new = list(map(indices.concrete, aliases))
    was_begun = indices.version_of(cluster, images)
    with cluster.client() as client:
        index_settings = client.indices.get_settings(index=old_images)[old_images]["settings"]
        if was_begun and index_settings["index"].get("blocks", {}).get("write") != "true":
            raise FailedPrecondition(
                f"{old_images} was opened for writing after its upgrade began; "
                f"delete the unfinished {images} and {ledger}, and run this again"
            )
        client.indices.add_block(index=",".join(old), block="write")
        client.indices.refresh(index=old)
    shape = {name: value for name, value in index_settings["index"].items() if name in _SHAPE}
    indices.create(cluster, settings, shape, with_aliases=False)
    if upgrade := _upgrade_of(cluster, settings, book):
        _copy_images(cluster, old_images, images, upgrade, stopping)
        source = {"value": encoded(upgrade.recipes.SerializeToString())}
        _create(cluster, ledger, [{"_id": indices.RECIPES_ID, "_source": source}])
    for hits in cluster.scroll(
        old_ledger, {"query": {"exists": {"field": "key"}}, "sort": ["key"]}
    ):
        entries = (entry for hit in hits for entry in format_1.entries_for(documents.entry_in(hit)))
        _create(cluster, ledger, list(map(documents.entry_action, entries)))
    swap: list[Json] = [
        {"add": {"index": i, "alias": a}} for i, a in zip(new, aliases, strict=True)
    ]
    with cluster.client() as client:
        client.indices.update_aliases(actions=swap + [{"remove_index": {"index": i}} for i in old])


def _copy_images(
    cluster: Cluster, old: str, new: str, upgrade: Upgrade, stopping: threading.Event
) -> None:
    layouts = base.layouts_of(upgrade.recipes)
    indices.add_fields(cluster, new, layouts)
    # Each page of ids is compared with the copy, so that a rerun reads only what that lacks.
    for hits in cluster.scroll(old, {"stored_fields": "_none_"}):
        ids = [hit["sort"][0] for hit in hits]
        body = {"query": {"terms": {"id": ids}}, "stored_fields": "_none_"}
        copied = {hit["sort"][0] for found in cluster.scroll(new, body) for hit in found}
        lacking = [image_id for image_id in ids if image_id not in copied]
        for start in range(0, len(lacking), _BATCH):
            if stopping.is_set():
                raise Unavailable("this process is stopping; the next one goes on with it")
            found = cluster.get(old, lacking[start : start + _BATCH])
            bodies = {
                i: _upgraded(hit["_source"], upgrade).body(layouts) for i, hit in found.items()
            }
            # After another process's swap, this could bring back a picture that was just removed.
            if not indices.version_of(cluster, old):
                raise Unavailable(f"{old} has gone")
            _create(cluster, new, [{"_id": i, "_source": body} for i, body in bodies.items()])


def _upgraded(source: Json, upgrade: Upgrade) -> Document:
    document = Document.of(source)
    document.parts = upgrade.parts(
        Analysis1(recipe, decoded(kept["codes"]), decoded(kept["labels"]), kept["from_thumbnail"])
        for recipe, kept in source["analyses"].items()
    )
    return document


def _create(cluster: Cluster, index: str, actions: list[Action]) -> None:
    cluster.write(index, [{**action, "_op_type": "create"} for action in actions], is_alias=False)
