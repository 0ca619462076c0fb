"""The store that scales out. Everything lives in the cluster, so any number of replicas may run."""

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Concatenate

from intarsia.domain import context
from intarsia.domain.codes import Layout
from intarsia.errors import NotFound, RecipeChanged, Unavailable
from intarsia.matching.stores import base
from intarsia.matching.stores.base import Applied, Change, RecipeBook
from intarsia.matching.stores.edits import Edit
from intarsia.matching.stores.elastic import documents, indices
from intarsia.matching.stores.elastic.cluster import Cluster, Json
from intarsia.matching.stores.elastic.documents import decoded, encoded
from intarsia.matching.stores.elastic.indices import RECIPES_ID
from intarsia.matching.stores.elastic.migration import Migration, has_swapped, old_reader
from intarsia.matching.stores.elastic.reading import Reader
from intarsia.matching.stores.elastic.schema import NeedsMigration, Schema
from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.matching.stores.elastic.vectors import vectors_of
from intarsia.matching.stores.elastic.writing import ImageWriter, unless_changed
from intarsia.matching.stores.facts import Conditions
from intarsia.v1.matching_pb2 import Recipes

_BATCH = 200


def _of_any_format[**Given, Answer](
    call: Callable[Concatenate[Reader, Given], Answer],
) -> Callable[Concatenate[ElasticStore, Given], Answer]:
    """A call that the old indices answer while they are being migrated."""

    @functools.wraps(call)
    def method(store: ElasticStore, /, *args: Given.args, **named: Given.kwargs) -> Answer:
        if old := store._old_reader():
            try:
                return call(old, *args, **named)
            except NeedsMigration:
                pass
            except Unavailable:
                if not has_swapped(store._unchecked, store._settings):
                    raise
        return call(store._reader, *args, **named)

    return method


def _once_migrated[**Given, Answer](
    call: Callable[Concatenate[Reader, Given], Answer],
) -> Callable[Concatenate[ElasticStore, Given], Answer]:
    return lambda store, /, *args, **named: call(store._reader, *args, **named)


class ElasticStore:
    """Implements `base.Store`. It connects at first use, so it can start before the cluster."""

    kind, isolates = "elasticsearch", False

    def __init__(
        self, settings: ElasticSettings, book: RecipeBook, may_create: bool = True
    ) -> None:
        self._settings, self._unchecked = settings, Cluster(settings)
        self._book, self._may_create = book, may_create
        self._images, self._ledger = indices.aliases(settings)
        self._is_prepared, self._preparing = False, threading.Lock()
        self._migration: Migration | None = None
        self._old: Reader | None = None
        self._is_serving = False

    recipes = _of_any_format(Reader.recipes)
    having = _of_any_format(Reader.having)
    read = _of_any_format(Reader.read)
    nearest = _of_any_format(Reader.nearest)
    listing = _of_any_format(Reader.listing)
    revision = _of_any_format(Reader.revision)
    first_ids = _of_any_format(Reader.first_ids)
    count = _of_any_format(Reader.count)
    count_meeting = _of_any_format(Reader.count_meeting)
    term_names = _of_any_format(Reader.term_names)
    common_texts = _of_any_format(Reader.common_texts)
    locations = _of_any_format(Reader.locations)
    holders = _of_any_format(Reader.holders)
    get_entries = _of_any_format(Reader.get_entries)
    list_entries = _of_any_format(Reader.list_entries)
    count_entries = _of_any_format(Reader.count_entries)
    decoders = _once_migrated(Reader.decoders)
    all_ids = _once_migrated(Reader.all_ids)
    files = _once_migrated(Reader.files)
    all_parts = _once_migrated(Reader.all_parts)
    with_copies = _once_migrated(Reader.with_copies)

    def transaction(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def set_recipes(self, expected: Recipes, wanted: Recipes) -> None:
        found, layouts = self._recipes_document(), base.layouts_of(wanted)
        base.require_unchanged(expected, _recipes_in(found))
        before = base.layouts_of(expected)
        lacks_vectors = Schema().lacking_any([vectors_of(layouts[0]).key])
        if self.listing(Conditions(), "indexed", None, 1, layouts[0].required_keys):
            raise base.outdated_images()
        indices.add_fields(self._cluster, self._images, layouts)
        # A recipe that only drops an extractor needs no new codes, but does need new vectors.
        self._rewrite(lacks_vectors, lambda: [*before, *layouts])
        if not self._save_recipes(wanted, found):
            raise RecipeChanged("recipe: it was changed meanwhile; try again")
        dropped = {"terms": {"keys": list(_held_keys(before) - _held_keys(layouts))}}
        stale = {"bool": {"should": [dropped, lacks_vectors]}}
        self._rewrite(stale, lambda: base.layouts_of(self.recipes()))

    def apply(self, change: Change) -> Applied:
        applied, cluster = Applied(set(), set()), self._cluster
        # A removal is recorded before its image goes; a skipped file, only after its old image has.
        if change.delete:
            self._write_entries(change)
        if change.puts or change.unlink or change.delete or change.patches:
            before = self.recipes()
            applied = ImageWriter(cluster, self._images, base.layouts_of(before), change).run()
            # Either a reindex that is ending sees these images, or this sees that it has ended.
            if change.puts and self.recipes().current != before.current:
                raise RecipeChanged("recipe: it was changed during this write; analyse again")
        if not change.delete:
            self._write_entries(change)
        return applied

    def warm_up(self) -> None:
        self._is_serving = True
        self.count()

    def close(self) -> None:
        """A command finishes a migration that it began. A server leaves it to the next."""
        if self._migration:
            self._migration.end(at_once=self._is_serving)
        self._unchecked.close()

    @property
    def _cluster(self) -> Cluster:
        """With indices of today's format."""
        if not self._is_prepared:
            self._old_reader()
            if self._migration:
                self._migration.wait()
                with self._preparing:
                    self._prepare()
        return self._unchecked

    @property
    def _reader(self) -> Reader:
        names = self._images, self._ledger
        return Reader(self._cluster, names, Schema(), lambda: _recipes_in(self._recipes_document()))

    def _old_reader(self) -> Reader | None:
        """Prepares the indices or begins to migrate them, once each name is free or ours."""
        if self._is_prepared:
            return None
        cluster, settings, names = self._unchecked, self._settings, (self._images, self._ledger)
        with self._preparing:
            if not self._migration:
                every = *names, *map(indices.concrete, names)
                version, *_ = [indices.version_of(cluster, name) for name in every]
                if not version and not self._may_create:
                    problem = f"there is no collection named {self._images}"
                    raise NotFound(f"--elasticsearch-index: {problem}")
                if not 0 < version < base.FORMAT_VERSION:
                    self._prepare()
                    return None
                # Another process may end the migration at this moment.
                with contextlib.suppress(Unavailable):
                    self._old = old_reader(cluster, settings, self._book)
                self._migration = Migration(cluster, settings, self._book)
        return None if self._migration.is_done else self._old

    def _prepare(self) -> None:
        """Create what is missing. No caller's deadline applies to that."""
        if self._is_prepared:
            return
        cluster, settings = self._unchecked, self._settings
        with context.request(context.request_id.get(), None):
            indices.create(cluster, settings, indices.shape_of(settings), with_aliases=True)
            while not (found := cluster.get(self._ledger, [RECIPES_ID])):
                self._save_recipes(Recipes(current=self._book.first()), None)
            layouts = base.layouts_of(_recipes_in(found[RECIPES_ID]))
            indices.add_fields(cluster, self._images, layouts)
        self._is_prepared = True

    def _recipes_document(self) -> Json:
        found = self._cluster.get(self._ledger, [RECIPES_ID])
        if not found:
            self._is_prepared = False
            raise self._unchecked.fault(f"the index {self._ledger} has lost its recipe")
        return found[RECIPES_ID]

    def _save_recipes(self, both: Recipes, replaces: Json | None) -> bool:
        """False if someone else has changed them."""
        source = {"value": encoded(both.SerializeToString())}
        action = {"_id": RECIPES_ID, "_source": source, **unless_changed(replaces)}
        return not self._unchecked.write(self._ledger, [action])

    def _rewrite(self, query: Json, layouts: Callable[[], list[Layout]]) -> None:
        body = {"query": query, "stored_fields": "_none_", "size": _BATCH}
        for hits in self._cluster.scroll(self._images, body):
            writer = ImageWriter(self._cluster, self._images, layouts(), Change())
            writer.rewrite([hit["sort"][0] for hit in hits], Edit())

    def _write_entries(self, change: Change) -> None:
        drops = [{"_op_type": "delete", "_id": documents.entry_id(k)} for k in change.drop_entries]
        self._cluster.write(self._ledger, [*drops, *map(documents.entry_action, change.entries)])


def _recipes_in(found: Json) -> Recipes:
    return Recipes.FromString(decoded(found["_source"]["value"]))


def _held_keys(layouts: Sequence[Layout]) -> set[str]:
    return {*base.keys_of(layouts), *(vectors_of(layout).key for layout in layouts)}
