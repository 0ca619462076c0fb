"""Carries out a change on image documents, each by read, edit and conditional write."""

import random
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from intarsia.domain import dates
from intarsia.domain.codes import Layout
from intarsia.domain.locations import Place, place_of
from intarsia.matching.stores.base import Applied, Change
from intarsia.matching.stores.edits import Edit, edit_for, renew
from intarsia.matching.stores.elastic import documents
from intarsia.matching.stores.elastic.cluster import Action, Cluster, Json
from intarsia.matching.stores.elastic.documents import Document
from intarsia.v1.collection_pb2 import Image

_ATTEMPTS = 40


def unless_changed(found: Json | None) -> Json:
    """The conditions under which a write replaces the very document that was read."""
    if not found:
        return {"_op_type": "create"}
    return {"if_seq_no": found["_seq_no"], "if_primary_term": found["_primary_term"]}


def holding(places: Iterable[Place]) -> Json:
    """A query for the images at these places."""
    keys = list(map(documents.place_key, places))
    return documents.nested_locations({"terms": {"locations.key": keys}})


class ImageWriter:
    """One change. `layouts` has the current recipe first."""

    def __init__(
        self, cluster: Cluster, index: str, layouts: Sequence[Layout], change: Change
    ) -> None:
        self._cluster, self._index, self._layouts, self._change = cluster, index, layouts, change
        self._applied = Applied(set(), set())

    def run(self) -> Applied:
        put_ids = list({put.image.id: None for put in self._change.puts})
        found = self._cluster.get(self._index, put_ids)
        edit = self._edit(found)
        touched = [*edit.places, *self._change.patches]
        query = {"query": holding(touched), "stored_fields": "_none_"}
        batches = self._cluster.scroll(self._index, query) if touched else ()
        holders = {hit["sort"][0] for hits in batches for hit in hits}
        # Old holders first: if the rest fails, the file is unknown, and the next scan mends that.
        self.rewrite((holders | set(self._change.delete)) - set(put_ids), edit)
        for attempt in range(_ATTEMPTS):
            conflicts = self._write(put_ids, found, edit)
            self._applied.added.update(edit.new.keys() - conflicts)
            self._applied.missing.update(edit.missing)
            if not conflicts:
                return self._applied
            self._pause(attempt)
            put_ids, places = list(conflicts), edit.places
            found = self._cluster.get(self._index, put_ids)
            edit = replace(self._edit(found, conflicts), places=places)
        raise self._cluster.fault(f"{len(put_ids)} images keep changing under this write")

    def rewrite(self, image_ids: Collection[str], edit: Edit) -> None:
        """Apply an edit that adds nothing, and again to each that another writer got to first."""
        for attempt in range(_ATTEMPTS):
            found = self._cluster.get(self._index, list(image_ids))
            if not (image_ids := self._write(found, found, edit)):
                return
            self._pause(attempt)
        raise self._cluster.fault(f"{len(image_ids)} images keep changing under this write")

    def _edit(self, found: dict[str, Json], only: Collection[str] | None = None) -> Edit:
        puts = [put for put in self._change.puts if only is None or put.image.id in only]
        held = {image_id: Document.of(hit["_source"]).parts for image_id, hit in found.items()}
        return edit_for(replace(self._change, puts=puts), held, self._layouts)

    def _write(self, image_ids: Iterable[str], found: dict[str, Json], edit: Edit) -> set[str]:
        gained: dict[str, Image] = {}
        for image_id, location in filter(None, edit.places.values()):
            gained.setdefault(image_id, Image()).locations.append(location)
        actions = (self._action(i, found.get(i), edit, gained.get(i, Image())) for i in image_ids)
        return self._cluster.write(self._index, list(filter(None, actions)))

    def _action(
        self, image_id: str, found: Json | None, edit: Edit, gained: Image
    ) -> Action | None:
        if found:
            document = Document.of(found["_source"])
        elif put := edit.new.get(image_id):
            image = Image.FromString(put.image.SerializeToString())
            document = Document(image, documents.encoded(put.thumbnail))
        else:
            return None
        if fresh := edit.renewed.get(image_id):
            renew(document.image, fresh.image)
            if fresh.parts:
                document.thumbnail, document.parts = documents.encoded(fresh.thumbnail), {}
        for location in document.image.locations if self._change.patches else ():
            if patch := self._change.patches.get(place_of(location)):
                patch(location)
        kept = [at for at in document.image.locations if place_of(at) not in edit.places]
        document.image.ClearField("locations")
        document.image.locations.extend(sorted([*kept, *gained.locations], key=place_of))
        dates.settle(document.image, document.image.locations)
        document.parts |= edit.parts.get(image_id, {})
        target = {"_id": image_id, **unless_changed(found)}
        if document.image.locations and image_id not in self._change.delete:
            return {**target, "_source": document.body(self._layouts)}
        return {**target, "_op_type": "delete"} if found else None

    @staticmethod
    def _pause(attempt: int) -> None:
        time.sleep(random.uniform(0, 0.01 * (attempt + 1)))
