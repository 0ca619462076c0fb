"""Applies a change to image documents, each by read, edit and conditional write."""

import random
import time
from collections.abc import Collection, Mapping

from intarsia.layout import Layout
from intarsia.matching.records import place_of
from intarsia.matching.stores import base
from intarsia.matching.stores.base import Change, Place, Stored
from intarsia.matching.stores.elastic import documents
from intarsia.matching.stores.elastic.cluster import Action, Cluster, Json
from intarsia.matching.stores.elastic.documents import Document
from intarsia.v1.collection_pb2 import Image, Location

_ATTEMPTS = 40


def unless_changed(found: Json | None) -> Json:
    """The conditions under which a write replaces the very document that was read."""
    return (
        {"if_seq_no": found["_seq_no"], "if_primary_term": found["_primary_term"]} if found else {}
    )


class ImageWriter:
    """One change. `layouts` has the current recipe first."""

    def __init__(
        self, cluster: Cluster, index: str, layouts: Mapping[str, Layout], change: Change
    ) -> None:
        self._cluster, self._index, self._layouts, self._change = cluster, index, layouts, change
        self._puts: dict[str, list[Stored]] = {}
        # Which image each place ends up with, if any.
        self._owners: dict[Place, str | None] = {}
        for put in change.puts:
            self._puts.setdefault(put.image.id, []).append(put)
            self._owners |= {place_of(location): put.image.id for location in put.image.locations}
        self._owners |= dict.fromkeys(change.unlink)
        self._missing: set[str] = set()

    def run(self) -> set[str]:
        """Returns the ids of puts that found no image."""
        # Old owners first: if the rest fails, the file is unknown, and the next scan mends that.
        self.rewrite((self._holders() | set(self._change.delete)) - self._puts.keys())
        self.rewrite(self._puts)
        return self._missing

    def rewrite(self, image_ids: Collection[str]) -> None:
        """Edit these images, and start again on each that another writer got to first."""
        pending = list(image_ids)
        for attempt in range(_ATTEMPTS):
            stored = self._cluster.get(self._index, pending)
            actions = (self._action(image_id, stored.get(image_id)) for image_id in pending)
            pending = list(self._cluster.write(self._index, list(filter(None, actions))))
            if not pending:
                return
            time.sleep(random.uniform(0, 0.01 * (attempt + 1)))
        raise self._cluster.fault(f"{len(pending)} images keep changing under this write")

    def _holders(self) -> set[str]:
        keys = [documents.place_key(place) for place in self._owners]
        if not keys:
            return set()
        query = documents.nested_locations({"terms": {"locations.key": keys}})
        batches = self._cluster.scroll(self._index, {"query": query, "stored_fields": "_none_"})
        return {hit["sort"][0] for hits in batches for hit in hits}

    def _action(self, image_id: str, found: Json | None) -> Action | None:
        document = self._edited(image_id, Document.of(found["_source"]) if found else None)
        target = {"_id": image_id, **unless_changed(found)}
        if document and document.image.locations and image_id not in self._change.delete:
            return {"index" if found else "create": target}, document.body(self._layouts)
        return ({"delete": target}, None) if found else None

    def _edited(self, image_id: str, document: Document | None) -> Document | None:
        accepted = list(self._layouts)
        added: list[Location] = []
        for put in self._puts.get(image_id, ()):
            if not document and not (put.codes and put.image.locations):
                self._missing.add(image_id)
                continue
            if put.codes:
                base.require_accepted(put.recipe, accepted if document else accepted[:1])
            if not document:
                document = Document(Image(), documents.encoded(put.thumbnail))
                document.image.CopyFrom(put.image)
            if put.codes and put.recipe not in document.analyses:
                document.analyses[put.recipe] = {
                    "codes": documents.encoded(put.codes),
                    "labels": documents.encoded(put.labels),
                    "from_thumbnail": put.from_thumbnail,
                }
            added += put.image.locations
        if document:
            image = document.image
            by_place = {place_of(location): location for location in [*image.locations, *added]}
            kept = [
                by_place[p] for p in sorted(by_place) if self._owners.get(p, image_id) == image_id
            ]
            image.ClearField("locations")
            image.locations.extend(kept)
        return document
