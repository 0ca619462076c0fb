"""The calls of `base.Store` that change nothing."""

from collections.abc import Callable, Collection, Iterator, Sequence

from intarsia.domain.codes import layout_of
from intarsia.domain.locations import Place, place_of
from intarsia.matching.ranking.explain import Found
from intarsia.matching.ranking.plan import Plan
from intarsia.matching.stores import base, facts
from intarsia.matching.stores.base import Entry, Stored
from intarsia.matching.stores.elastic import documents
from intarsia.matching.stores.elastic.cluster import Cluster, Json
from intarsia.matching.stores.elastic.documents import decoded, entry_in
from intarsia.matching.stores.elastic.schema import Schema
from intarsia.matching.stores.elastic.vectors import vectors_of
from intarsia.matching.stores.elastic.writing import holding
from intarsia.matching.stores.facts import UNKNOWN_DATE, Conditions
from intarsia.v1.collection_pb2 import Image, Location
from intarsia.v1.matching_pb2 import Recipes

_BATCH = 200
_RANKING_ATTEMPTS = 5
_ALL: Json = {"match_all": {}}
_WHOLE_IMAGE = ["image", "more_locations"]


class Reader:
    """Reads an index of images and its ledger."""

    def __init__(
        self, cluster: Cluster, names: Sequence[str], schema: Schema, recipes: Callable[[], Recipes]
    ) -> None:
        self._cluster, self._schema, self._recipes = cluster, schema, recipes
        self._images, self._ledger = names

    def recipes(self) -> Recipes:
        return self._recipes()

    def having(self, image_ids: Collection[str]) -> set[str]:
        return {hit["fields"]["id"][0] for hit in self._by_id(image_ids, ["id"])}

    def decoders(self, image_ids: Collection[str]) -> dict[str, int]:
        found = (hit["fields"] for hit in self._by_id(image_ids, ["id", "decoder"]))
        return {values["id"][0]: values["decoder"][0] for values in found}

    def read(
        self, image_ids: Sequence[str], keys: Sequence[str] = (), thumbnail: bool = False
    ) -> dict[str, Stored]:
        found = {}
        for hit in self._by_id(image_ids, ["image", *self._schema.part_fields(keys)], thumbnail):
            jpeg = decoded(hit["_source"]["thumbnail"]) if thumbnail else b""
            image = self._image_in(hit)
            found[image.id] = Stored(image, self._schema.parts_in(hit["fields"], keys), jpeg)
        return found

    def nearest(self, plan: Plan, conditions: Conditions, start: int, stop: int) -> list[Found]:
        from intarsia.matching.stores.elastic.candidates import Ranking

        filters = self._schema.filters(conditions)
        # A hit that is deleted meanwhile would make this page look like the last.
        for _ in range(_RANKING_ATTEMPTS):
            try:
                ranking = Ranking(self._cluster, self._images, self._schema, plan, filters)
                found = ranking.best(start, stop)
            finally:
                # Checked afterwards, since the end of a reindex removes the vectors being searched.
                base.require_current(plan, recipes := self.recipes())
                if vectors_of(plan.layout).key != vectors_of(layout_of(recipes.current)).key:
                    raise base.other_recipe()
            if found is not None:
                return found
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
        lacks = [self._schema.lacking_any(lacking)] if lacking else []
        body = {
            "query": {"bool": {"filter": self._schema.filters(conditions) + lacks}},
            "sort": [{name: direction} for name in names],
            "size": count,
            "stored_fields": "_none_",
            "docvalue_fields": ["image"],
        }
        if after:
            known = {**facts.numbers_of(after), "id": after.id}
            body["search_after"] = [last if known[n] == UNKNOWN_DATE else known[n] for n in names]
        return list(map(self._image_in, self._cluster.search(self._images, body)))

    def all_ids(self, on_damage: Callable[[str], None]) -> Iterator[list[str]]:
        body = {"stored_fields": "_none_", "sort": ["indexed", "id"], "size": _BATCH}
        return (
            [hit["sort"][1] for hit in hits] for hits in self._cluster.scroll(self._images, body)
        )

    def revision(self) -> object:
        return self.count(), self._cluster.sum(self._images, "_seq_no")

    def first_ids(self, key: str, count: int) -> list[str]:
        body = {"query": self._schema.having(key), "sort": ["id"], "size": count}
        hits = self._cluster.search(self._images, body | {"stored_fields": "_none_"})
        return [hit["sort"][0] for hit in hits]

    def count(self, lacking: str = "") -> int:
        query = self._schema.lacking_any([lacking]) if lacking else _ALL
        return self._cluster.count(self._images, query)

    def count_meeting(self, conditions: Conditions) -> int:
        query = {"bool": {"filter": self._schema.filters(conditions)}}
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
            at
            for hit in self._by_id([image_id], _WHOLE_IMAGE)
            for at in self._image_in(hit).locations
        )
        return [location for location in every if not after or place_of(location) > after][:count]

    def holders(self, places: Sequence[Place]) -> dict[Place, tuple[str, Location]]:
        wanted = set(places)
        return {
            place_of(location): (image.id, location)
            for hits in (self._scroll(holding(places), _WHOLE_IMAGE) if places else ())
            for image in map(self._image_in, hits)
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
                for image in map(self._image_in, hits)
                for location in image.locations
                if location.source == source and location.path.startswith(prefix)
            ]

    def all_parts(self, key: str) -> Iterator[list[tuple[str, bytes]]]:
        field = documents.part_field(key)
        for hits in self._scroll(self._schema.having(key), [field]):
            yield [(hit["sort"][0], decoded(hit["fields"][field][0])) for hit in hits]

    def with_copies(self) -> list[str]:
        batches = self._scroll({"term": {"has_copies": True}}, [])
        return [hit["sort"][0] for hits in batches for hit in hits]

    def get_entries(self, keys: Collection[bytes]) -> dict[bytes, Entry]:
        found = self._cluster.get(self._ledger, list(map(documents.entry_id, keys)))
        derived = (e for group in self._schema.derived.values() for e in group if e.key in keys)
        return {entry.key: entry for entry in (*map(entry_in, found.values()), *derived)}

    def list_entries(self, group: str, start: bytes, stop: bytes, count: int) -> list[Entry]:
        if (derived := self._schema.derived.get(group)) is not None:
            return [entry for entry in derived if start <= entry.key < stop][:count]
        clauses = [{"term": {"group": group}}, {"range": {"key": _span(start, stop)}}]
        body = {"query": {"bool": {"filter": clauses}}, "sort": ["key"], "size": count}
        return list(map(entry_in, self._cluster.search(self._ledger, body)))

    def count_entries(self, group: str) -> int:
        if (derived := self._schema.derived.get(group)) is not None:
            return len(derived)
        return self._cluster.count(self._ledger, {"term": {"group": group}})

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

    def _image_in(self, hit: Json) -> Image:
        return self._schema.image_in(hit["fields"])


def _span(start: bytes, stop: bytes) -> Json:
    return {"gte": start.hex(), "lt": stop.hex()}
