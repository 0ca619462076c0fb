"""The store that scales out. Everything lives in the cluster, so any number of replicas may run."""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator, Sequence

from intarsia.domain import context
from intarsia.domain.codes import Layout
from intarsia.domain.locations import Place, place_of
from intarsia.errors import NotFound, RecipeChanged
from intarsia.matching.ranking.explain import Found
from intarsia.matching.ranking.plan import Plan
from intarsia.matching.stores import base, facts
from intarsia.matching.stores.base import Applied, Change, Entry, RecipeBook, Stored
from intarsia.matching.stores.edits import Edit
from intarsia.matching.stores.elastic import documents, indices, migration
from intarsia.matching.stores.elastic.cluster import Cluster, Json
from intarsia.matching.stores.elastic.documents import decoded, encoded, entry_in, image_in
from intarsia.matching.stores.elastic.indices import RECIPES_ID
from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.matching.stores.elastic.writing import ImageWriter, holding, unless_changed
from intarsia.matching.stores.facts import UNKNOWN_DATE, Conditions
from intarsia.v1.collection_pb2 import Image, Location
from intarsia.v1.matching_pb2 import Recipes

_BATCH = 200
_RANKING_ATTEMPTS = 5
_ALL: Json = {"match_all": {}}
_WHOLE_IMAGE = ["image", "more_locations"]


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

    @property
    def _cluster(self) -> Cluster:
        if not self._is_prepared:
            # No caller's deadline applies to a migration.
            with self._preparing, context.request(context.request_id.get(), None):
                self._prepare()
        return self._unchecked

    def transaction(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def recipes(self) -> Recipes:
        return _recipes_in(self._recipes_document())

    def set_recipes(self, expected: Recipes, wanted: Recipes) -> None:
        found, layouts = self._recipes_document(), base.layouts_of(wanted)
        base.require_unchanged(expected, _recipes_in(found))
        before, lacks_regions = base.layouts_of(expected), [layouts[0].regions_key]
        if self.listing(Conditions(), "indexed", None, 1, layouts[0].required_keys):
            raise base.outdated_images()
        indices.add_fields(self._cluster, self._images, layouts)
        # A recipe that only drops an extractor needs no new codes, but does need new vectors.
        self._rewrite(documents.lacking_any(lacks_regions), lambda: [*before, *layouts])
        if not self._save_recipes(wanted, found):
            raise RecipeChanged("recipe: it was changed meanwhile; try again")
        dropped = {"terms": {"keys": list(_held_keys(before) - _held_keys(layouts))}}
        stale = {"bool": {"should": [dropped, documents.lacking_any(lacks_regions)]}}
        self._rewrite(stale, lambda: base.layouts_of(self.recipes()))

    def apply(self, change: Change) -> Applied:
        applied = Applied(set(), set())
        # A removal is recorded before its image goes; a skipped file, only after its old image has.
        if change.delete:
            self._write_entries(change)
        if change.puts or change.unlink or change.delete or change.patches:
            before = self.recipes()
            applied = ImageWriter(
                self._cluster, self._images, base.layouts_of(before), change
            ).run()
            # Either a reindex that is ending sees these images, or this sees that it has ended.
            if change.puts and self.recipes().current != before.current:
                raise RecipeChanged("recipe: it was changed during this write; analyse again")
        if not change.delete:
            self._write_entries(change)
        return applied

    def having(self, image_ids: Collection[str]) -> set[str]:
        return {hit["fields"]["id"][0] for hit in self._by_id(image_ids, ["id"])}

    def decoders(self, image_ids: Collection[str]) -> dict[str, int]:
        found = (hit["fields"] for hit in self._by_id(image_ids, ["id", "decoder"]))
        return {values["id"][0]: values["decoder"][0] for values in found}

    def read(
        self, image_ids: Sequence[str], keys: Sequence[str] = (), thumbnail: bool = False
    ) -> dict[str, Stored]:
        found = {}
        for hit in self._by_id(image_ids, ["image", *map(documents.part_field, keys)], thumbnail):
            jpeg = decoded(hit["_source"]["thumbnail"]) if thumbnail else b""
            image = image_in(hit)
            found[image.id] = Stored(image, documents.parts_in(hit["fields"], keys), jpeg)
        return found

    def nearest(self, plan: Plan, conditions: Conditions, start: int, stop: int) -> list[Found]:
        from intarsia.matching.stores.elastic.candidates import Ranking

        # A hit that is deleted meanwhile would make this page look like the last.
        for _ in range(_RANKING_ATTEMPTS):
            ranking = Ranking(self._cluster, self._images, plan, documents.filters(conditions))
            try:
                best = ranking.best(stop)[start:]
            finally:
                # Checked afterwards, since the end of a reindex removes the vectors being searched.
                base.require_current(plan, self.recipes())
            stored = self.read([image_id for image_id, _ in best])
            if len(stored) == len(best):
                return [
                    Found(stored[i].image, ranking.parts[i], r.cost, r.regions) for i, r in best
                ]
        raise self._cluster.fault("the hits keep being deleted during this search; try again")

    def listing(
        self,
        conditions: Conditions,
        order: str,
        after: Image | None,
        count: int,
        lacking: Sequence[str] = (),
    ) -> list[Image]:
        names = ["indexed", "id"] if order.endswith("indexed") else ["taken", "indexed", "id"]
        direction, last = ("desc", -(2**63)) if order.startswith("-") else ("asc", 2**63 - 1)
        lacks = [documents.lacking_any(lacking)] if lacking else []
        body = {
            "query": {"bool": {"filter": documents.filters(conditions) + lacks}},
            "sort": [{name: direction} for name in names],
            "size": count,
            "stored_fields": "_none_",
            "docvalue_fields": ["image"],
        }
        if after:
            known = {**facts.numbers_of(after), "id": after.id}
            body["search_after"] = [last if known[n] == UNKNOWN_DATE else known[n] for n in names]
        return list(map(image_in, self._cluster.search(self._images, body)))

    def all_ids(self, on_damage: Callable[[str], None]) -> Iterator[list[str]]:
        body = {"stored_fields": "_none_", "sort": ["indexed", "id"], "size": _BATCH}
        return (
            [hit["sort"][1] for hit in hits] for hits in self._cluster.scroll(self._images, body)
        )

    def revision(self) -> object:
        return self.count(), self._cluster.sum(self._images, "_seq_no")

    def first_ids(self, key: str, count: int) -> list[str]:
        body = {"query": {"term": {"keys": key}}, "sort": ["id"], "size": count}
        hits = self._cluster.search(self._images, body | {"stored_fields": "_none_"})
        return [hit["sort"][0] for hit in hits]

    def count(self, lacking: str = "") -> int:
        query = documents.lacking_any([lacking]) if lacking else _ALL
        return self._cluster.count(self._images, query)

    def count_meeting(self, conditions: Conditions) -> int:
        query = {"bool": {"filter": documents.filters(conditions)}}
        return self._cluster.count(self._images, query)

    def term_names(self, count: int) -> list[str]:
        terms = {"field": "locations.names", "size": count}
        return [name for name, _ in self._cluster.commonest(self._images, "locations", terms)]

    def common_texts(self, name: str, count: int) -> list[tuple[str, int]]:
        tag = documents.name_tag(name)
        terms = {"field": "locations.texts", "include": f"{tag}.*", "size": count}
        found = self._cluster.commonest(self._images, "locations", terms)
        return [(text.removeprefix(tag), locations) for text, locations in found]

    def locations(self, image_id: str, after: Place | None, count: int) -> list[Location]:
        every = (
            at for hit in self._by_id([image_id], _WHOLE_IMAGE) for at in image_in(hit).locations
        )
        return [location for location in every if not after or place_of(location) > after][:count]

    def holders(self, places: Sequence[Place]) -> dict[Place, tuple[str, Location]]:
        wanted = set(places)
        return {
            place_of(location): (image.id, location)
            for hits in (self._scroll(holding(places), _WHOLE_IMAGE) if places else ())
            for image in map(image_in, hits)
            for location in image.locations
            if place_of(location) in wanted
        }

    def files(self, source: str, prefix: bytes) -> Iterator[list[tuple[bytes, str, str]]]:
        clauses: list[Json] = [{"term": {"locations.source": source}}]
        if prefix:
            clauses.append({"range": {"locations.path": _span(prefix, base.end_of_prefix(prefix))}})
        for hits in self._scroll(documents.nested_locations(*clauses), _WHOLE_IMAGE):
            yield [
                (location.path, location.stamp, image.id)
                for image in map(image_in, hits)
                for location in image.locations
                if location.source == source and location.path.startswith(prefix)
            ]

    def all_parts(self, key: str) -> Iterator[list[tuple[str, bytes]]]:
        field = documents.part_field(key)
        for hits in self._scroll({"term": {"keys": key}}, [field]):
            yield [(hit["sort"][0], decoded(hit["fields"][field][0])) for hit in hits]

    def with_copies(self) -> list[str]:
        batches = self._scroll({"term": {"has_copies": True}}, [])
        return [hit["sort"][0] for hits in batches for hit in hits]

    def get_entries(self, keys: Collection[bytes]) -> dict[bytes, Entry]:
        found = self._cluster.get(self._ledger, list(map(documents.entry_id, keys)))
        return {entry.key: entry for entry in map(entry_in, found.values())}

    def list_entries(self, group: str, start: bytes, stop: bytes, count: int) -> list[Entry]:
        clauses = [{"term": {"group": group}}, {"range": {"key": _span(start, stop)}}]
        body = {"query": {"bool": {"filter": clauses}}, "sort": ["key"], "size": count}
        return list(map(entry_in, self._cluster.search(self._ledger, body)))

    def count_entries(self, group: str) -> int:
        return self._cluster.count(self._ledger, {"term": {"group": group}})

    def warm_up(self) -> None:
        self.count()

    def close(self) -> None:
        self._unchecked.close()

    def _prepare(self) -> None:
        """Create or migrate the indices, once every name is known to be free or ours."""
        if self._is_prepared:
            return
        cluster, settings = self._unchecked, self._settings
        names = [self._images, self._ledger]
        version, *_ = [
            indices.version_of(cluster, n) for n in (*names, *map(indices.concrete, names))
        ]
        if not version and not self._may_create:
            raise NotFound(f"--elasticsearch-index: there is no collection named {self._images}")
        if 0 < version < base.FORMAT_VERSION:
            migration.migrate(cluster, settings, self._book)
        indices.create(cluster, settings, indices.shape_of(settings), with_aliases=True)
        while not (found := cluster.get(self._ledger, [RECIPES_ID])):
            self._save_recipes(Recipes(current=self._book.first()), None)
        indices.add_fields(cluster, self._images, base.layouts_of(_recipes_in(found[RECIPES_ID])))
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

    def _by_id(
        self, ids: Collection[str], fields: list[str], thumbnail: bool = False
    ) -> list[Json]:
        query = {"bool": {"filter": {"terms": {"id": list(ids)}}}}
        source = {"_source": ["thumbnail"]} if thumbnail else {"stored_fields": "_none_"}
        body = {"query": query, "size": len(ids), "docvalue_fields": fields, **source}
        return self._cluster.search(self._images, body) if ids else []

    def _scroll(self, query: Json, fields: list[str]) -> Iterator[list[Json]]:
        body = {"query": query, "stored_fields": "_none_", "docvalue_fields": fields}
        return self._cluster.scroll(self._images, body)


def _recipes_in(found: Json) -> Recipes:
    return Recipes.FromString(decoded(found["_source"]["value"]))


def _held_keys(layouts: Sequence[Layout]) -> set[str]:
    return {*base.keys_of(layouts), *(layout.regions_key for layout in layouts)}


def _span(start: bytes, stop: bytes) -> Json:
    return {"gte": start.hex(), "lt": stop.hex()}
