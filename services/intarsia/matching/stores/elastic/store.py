"""The store that scales out. Everything lives in the cluster, so any number of replicas may run."""

import hashlib
from collections.abc import Collection, Iterator, Sequence

from google.protobuf.json_format import MessageToDict

from intarsia import recipes
from intarsia.errors import RecipeChanged
from intarsia.layout import Layout, layout_of
from intarsia.matching import facts
from intarsia.matching.facts import UNKNOWN_DATE, Conditions
from intarsia.matching.plan import Plan
from intarsia.matching.stores import base
from intarsia.matching.stores.base import Change, Found, Note, Stored
from intarsia.matching.stores.elastic import documents, indices
from intarsia.matching.stores.elastic.cluster import Action, Cluster, Json
from intarsia.matching.stores.elastic.documents import analysis_field, decoded, encoded
from intarsia.matching.stores.elastic.settings import ElasticSettings
from intarsia.matching.stores.elastic.writing import ImageWriter, unless_changed
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.matching_pb2 import Recipes

_RECIPES_ID = "recipes"
_REWRITE_BATCH = 200
_ALL: Json = {"match_all": {}}


class ElasticStore:
    """Implements `base.Store`. It connects at first use, so it can start before the cluster."""

    kind = "elasticsearch"

    def __init__(self, settings: ElasticSettings) -> None:
        self._settings, self._unchecked = settings, Cluster(settings)
        self._images, self._notes = settings.index, indices.notes_alias(settings)
        self._is_checked = False

    @property
    def _cluster(self) -> Cluster:
        if not self._is_checked:
            cluster = self._unchecked
            indices.ensure(cluster, self._settings)
            found = cluster.get(self._notes, [_RECIPES_ID]).get(_RECIPES_ID)
            if not found or not self._is_mapped(_recipes_in(found)):
                first = _recipes_in(found) if found else Recipes(current=recipes.named())
                self._save_recipes(first, found)
            self._is_checked = True
        return self._unchecked

    def recipes(self) -> Recipes:
        return _recipes_in(self._recipes_document())

    def set_recipes(self, expected: Recipes, wanted: Recipes) -> None:
        found, kept = self._recipes_document(), base.fingerprints(wanted)
        base.require_unchanged(expected, _recipes_in(found))
        if self.listing(Conditions(), "indexed", None, 1, lacking=kept[0]):
            raise base.outdated_images()
        if not self._save_recipes(wanted, found):
            raise RecipeChanged("recipe: it was changed meanwhile; try again")
        dropped = [name for name in base.fingerprints(expected) if name not in kept]
        body = {"query": {"terms": {"recipes": dropped}}, "stored_fields": "_none_"}
        for hits in self._cluster.scroll(self._images, body):
            for start in range(0, len(hits), _REWRITE_BATCH):
                writer = ImageWriter(
                    self._cluster, self._images, _layouts(self.recipes()), Change()
                )
                writer.rewrite([hit["sort"][0] for hit in hits[start : start + _REWRITE_BATCH]])

    def apply(self, change: Change) -> set[str]:
        missing: set[str] = set()
        # A removal is noted before its image goes; a skipped file, only after its old image has.
        if change.delete:
            self._write_notes(change)
        if change.puts or change.unlink or change.delete:
            before = self.recipes()
            missing = ImageWriter(self._cluster, self._images, _layouts(before), change).run()
            # Either a reindex that is ending sees these images, or this sees that it has ended.
            if change.puts and self.recipes().current != before.current:
                raise RecipeChanged("recipe: it was changed during this write; analyse again")
        if not change.delete:
            self._write_notes(change)
        return missing

    def having(self, image_ids: Collection[str], recipe: str) -> set[str]:
        hits = self._by_id(image_ids, ["id"], {"term": {"recipes": recipe}})
        return {hit["fields"]["id"][0] for hit in hits}

    def read(self, image_ids: Sequence[str], recipe: str, thumbnail: bool) -> dict[str, Stored]:
        parts = [analysis_field(recipe, part) for part in ("codes", "labels", "from_thumbnail")]
        found = {}
        for hit in self._by_id(image_ids, ["image", *parts], thumbnail=thumbnail):
            codes, labels, from_thumbnail = (hit["fields"].get(part, [""])[0] for part in parts)
            jpeg = decoded(hit["_source"]["thumbnail"]) if thumbnail else b""
            image = _image_in(hit)
            found[image.id] = Stored(
                image, recipe, decoded(codes), decoded(labels), jpeg, bool(from_thumbnail)
            )
        return found

    def nearest(self, plan: Plan, conditions: Conditions, start: int, stop: int) -> list[Found]:
        from intarsia.matching.stores.elastic.candidates import Ranking

        ranking = Ranking(self._cluster, self._images, plan, documents.filters(conditions))
        try:
            best = ranking.best(stop)[start:]
        finally:
            # Checked afterwards, since the end of a reindex removes the vectors being searched.
            base.require_accepted(plan.layout.fingerprint, base.fingerprints(self.recipes())[:1])
        images = {i.id: i for i in map(_image_in, self._by_id([i for i, _ in best], ["image"]))}
        return [
            Found(images[i], ranking.codes[i], r.cost, r.regions) for i, r in best if i in images
        ]

    def listing(
        self, conditions: Conditions, order: str, after: Image | None, count: int, lacking: str = ""
    ) -> list[Image]:
        names = ["indexed", "id"] if order.endswith("indexed") else ["taken", "indexed", "id"]
        direction, last = ("desc", -(2**63)) if order.startswith("-") else ("asc", 2**63 - 1)
        lacks = [{"term": {"recipes": lacking}}] if lacking else []
        body = {
            "query": {"bool": {"filter": documents.filters(conditions), "must_not": lacks}},
            "sort": [{name: direction} for name in names],
            "size": count,
            "stored_fields": "_none_",
            "docvalue_fields": ["image"],
        }
        if after:
            known = {**facts.facts_of(after), "id": after.id}
            body["search_after"] = [last if known[n] == UNKNOWN_DATE else known[n] for n in names]
        return list(map(_image_in, self._cluster.search(self._images, body)))

    def count(self) -> int:
        return self._cluster.count(self._images, _ALL)

    def files(self, source: str, prefix: bytes) -> Iterator[list[tuple[bytes, str, str]]]:
        clauses: list[Json] = [{"term": {"locations.source": source}}]
        if prefix:
            clauses.append({"range": {"locations.path": _span(prefix, base.end_of_prefix(prefix))}})
        for hits in self._scroll(documents.nested_locations(*clauses), "image"):
            yield [
                (location.path, location.stamp, image.id)
                for image in map(_image_in, hits)
                for location in image.locations
                if location.source == source and location.path.startswith(prefix)
            ]

    def all_codes(self, recipe: str, span: slice) -> Iterator[list[tuple[str, bytes]]]:
        field = analysis_field(recipe, "codes")
        for hits in self._scroll({"term": {"recipes": recipe}}, field):
            yield [(hit["sort"][0], decoded(hit["fields"][field][0])[span]) for hit in hits]

    def with_copies(self) -> list[str]:
        batches = self._scroll({"term": {"has_copies": True}}, "id")
        return [hit["sort"][0] for hits in batches for hit in hits]

    def get_notes(self, keys: Collection[bytes]) -> dict[bytes, Note]:
        found = self._cluster.get(self._notes, list(map(_note_id, keys)))
        return {note.key: note for note in map(_note_in, found.values())}

    def list_notes(self, group: str, start: bytes, stop: bytes, count: int) -> list[Note]:
        clauses = [{"term": {"group": group}}, {"range": {"key": _span(start, stop)}}]
        body = {"query": {"bool": {"filter": clauses}}, "sort": ["key"], "size": count}
        return list(map(_note_in, self._cluster.search(self._notes, body)))

    def count_notes(self, group: str) -> int:
        return self._cluster.count(self._notes, {"term": {"group": group}})

    def warm_up(self) -> None:
        self.count()

    def close(self) -> None:
        self._unchecked.close()

    def _recipes_document(self) -> Json:
        found = self._cluster.get(self._notes, [_RECIPES_ID])
        if not found:
            self._is_checked = False
            raise self._unchecked.fault(f"the index {self._notes} has lost its recipe")
        return found[_RECIPES_ID]

    def _is_mapped(self, both: Recipes) -> bool:
        fields = [analysis_field(name, "codes") for name in base.fingerprints(both)]
        with self._unchecked.client() as client:
            answer = client.indices.get_field_mapping(index=self._images, fields=fields)
        return all(len(index["mappings"]) == len(fields) for index in answer.body.values())

    def _save_recipes(self, both: Recipes, replaces: Json | None) -> bool:
        """Add the recipes' fields, then record them. False if someone else has changed them."""
        # The notes hold the recipes that count; the mapping repeats them for whoever reads it.
        meta = {**indices.META, "recipe": MessageToDict(both.current)}
        for layout in _layouts(both).values():
            with self._unchecked.client() as client:
                properties = documents.recipe_mapping(layout)
                client.indices.put_mapping(index=self._images, properties=properties, meta=meta)
        action = {
            "index" if replaces else "create": {"_id": _RECIPES_ID, **unless_changed(replaces)}
        }
        document = {"value": encoded(both.SerializeToString())}
        return not self._unchecked.write(self._notes, [(action, document)])

    def _write_notes(self, change: Change) -> None:
        actions: list[Action] = [
            ({"delete": {"_id": _note_id(k)}}, None) for k in change.drop_notes
        ]
        for key, group, value in change.notes:
            document = {"key": key.hex(), "group": group, "value": encoded(value)}
            actions.append(({"index": {"_id": _note_id(key)}}, document))
        self._cluster.write(self._notes, actions)

    def _by_id(
        self, ids: Collection[str], fields: list[str], also: Json = _ALL, thumbnail: bool = False
    ) -> list[Json]:
        query = {"bool": {"filter": [{"terms": {"id": list(ids)}}, also]}}
        source = {"_source": ["thumbnail"]} if thumbnail else {"stored_fields": "_none_"}
        body = {"query": query, "size": len(ids), "docvalue_fields": fields, **source}
        return self._cluster.search(self._images, body) if ids else []

    def _scroll(self, query: Json, field: str) -> Iterator[list[Json]]:
        body = {"query": query, "stored_fields": "_none_", "docvalue_fields": [field]}
        return self._cluster.scroll(self._images, body)


def _recipes_in(found: Json) -> Recipes:
    return Recipes.FromString(decoded(found["_source"]["value"]))


def _layouts(both: Recipes) -> dict[str, Layout]:
    layouts = map(layout_of, [both.current, both.next][: 1 + both.HasField("next")])
    return {layout.fingerprint: layout for layout in layouts}


def _image_in(hit: Json) -> Image:
    return Image.FromString(decoded(hit["fields"]["image"][0]))


def _note_id(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()[:32]


def _note_in(hit: Json) -> Note:
    source = hit["_source"]
    return Note(bytes.fromhex(source["key"]), source["group"], decoded(source["value"]))


def _span(start: bytes, stop: bytes) -> Json:
    return {"gte": start.hex(), "lt": stop.hex()}
