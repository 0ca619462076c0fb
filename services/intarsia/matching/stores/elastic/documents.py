"""The mapping, and an image as a document. Vectors are derived anew at every write."""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from intarsia.layout import Array, Layout
from intarsia.matching import facts
from intarsia.matching.facts import UNKNOWN_DATE, Conditions
from intarsia.matching.plan import REGIONS, Term
from intarsia.matching.records import place_of
from intarsia.matching.stores.base import Place
from intarsia.matching.stores.elastic.cluster import Json
from intarsia.v1.collection_pb2 import Image

_KEYWORD = {"type": "keyword"}
_TERM = {"type": "keyword", "doc_values": False}
_BLOB = {"type": "binary", "doc_values": True}
# Codes are centred, so that float32 products lose less.
_MIDDLE = 128

IMAGES_MAPPING: Json = {
    "dynamic": "strict",
    "_source": {"includes": ["image", "thumbnail", "analyses"]},
    "properties": {
        "id": _KEYWORD,
        "format": _TERM,
        "recipes": _TERM,
        "has_copies": {"type": "boolean"},
        **{name: {"type": "long"} for name in (*facts.NUMBERS, *facts.DATES)},
        # The Image message with its locations: the truth that the searchable fields come from.
        "image": _BLOB,
        "thumbnail": {"type": "binary"},
        "locations": {
            "type": "nested",
            "properties": dict.fromkeys(
                ("key", "source", "path", "address", "host", "words"), _TERM
            ),
        },
    },
}
NOTES_MAPPING: Json = {
    "dynamic": "strict",
    "properties": {"key": _KEYWORD, "group": _TERM, "value": {"type": "binary"}},
}


def recipe_mapping(layout: Layout) -> Json:
    """The fields that one recipe adds."""

    def vector(width: int, similarity: str) -> Json:
        # `flat` compares every vector, so it is right for any weights, and shards divide the work.
        options = {"similarity": similarity, "index_options": {"type": "flat"}}
        return {"type": "dense_vector", "dims": width, "index": True, **options}

    vectors = {
        _field_name(spec.name): vector(spec.width, "l2_norm")
        for spec in layout.whole.specs.values()
        if spec.is_ranked
    }
    width = layout.regions.width + len(layout.regions.specs) + 1
    vectors[REGIONS] = {"type": "nested", "properties": {"v": vector(width, "max_inner_product")}}
    analysis = {"codes": _BLOB, "labels": _BLOB, "from_thumbnail": {"type": "boolean"}}
    return {
        "analyses": {"properties": {layout.fingerprint: {"properties": analysis}}},
        "vectors": {"properties": {layout.fingerprint: {"properties": vectors}}},
    }


@dataclass
class Document:
    """What an image's `_source` holds. Binary values stay in base64."""

    image: Image
    thumbnail: str
    analyses: dict[str, Json] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Json) -> "Document":
        image = Image.FromString(decoded(source["image"]))
        return cls(image, source["thumbnail"], source.get("analyses", {}))

    def body(self, layouts: Mapping[str, Layout]) -> Json:
        """The whole document, with the analyses of these recipes and no others."""
        image = self.image
        analyses = {name: value for name, value in self.analyses.items() if name in layouts}
        locations = []
        for location in image.locations:
            host, words = facts.host_and_words(location)
            locations.append(
                {
                    "key": place_key(place_of(location)),
                    "source": location.source,
                    "path": location.path.hex(),
                    "address": location.address,
                    "host": host,
                    "words": words,
                }
            )
        return {
            "id": image.id,
            "format": image.format,
            **{name: n for name, n in facts.facts_of(image).items() if n != UNKNOWN_DATE},
            "image": encoded(image.SerializeToString()),
            "thumbnail": self.thumbnail,
            "locations": locations,
            "recipes": list(analyses),
            "has_copies": len(facts.separate_files(image)) > 1,
            "analyses": analyses,
            "vectors": {n: _vectors(layouts[n], decoded(a["codes"])) for n, a in analyses.items()},
        }


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def decoded(text: str) -> bytes:
    # Doc values come back without their padding.
    return base64.b64decode(text + "==")


def place_key(place: Place) -> str:
    return hashlib.sha256(place.source.encode() + b"\0" + place.path).hexdigest()[:32]


def analysis_field(recipe: str, part: str) -> str:
    return f"analyses.{recipe}.{part}"


def nested_locations(*clauses: Json) -> Json:
    """A query for images with one location that meets all the clauses."""
    return {"nested": {"path": "locations", "query": {"bool": {"filter": list(clauses)}}}}


def filters(conditions: Conditions) -> list[Json]:
    """The conditions as filter clauses."""
    clauses: list[Json] = [
        {"range": {n: {"gte": lo, "lte": hi}}} for n, lo, hi in conditions.ranges
    ]
    if conditions.formats:
        clauses.append({"terms": {"format": conditions.formats}})
    local: list[Json] = [{"term": {"locations.words": word}} for word in conditions.words]
    if conditions.host:
        local.append({"term": {"locations.host": conditions.host}})
    if spans := conditions.address_spans:
        ranges = [{"range": {"locations.address": {"gte": lo, "lte": hi}}} for lo, hi in spans]
        local.append({"bool": {"should": ranges}})
    return [*clauses, nested_locations(*local)] if local else clauses


def knn_clause(layout: Layout, term: Term, row: int) -> tuple[Json, float]:
    """A kNN search for one probe, and a gain g: its score is 1 / (1 + d² / g) at distance d.

    kNN knows no weights, but −d² is an inner product: a region is stored as [x, ‖x_f‖² for each
    feature f, 1], and the query is [2 w q, −w_f for each f, −Σ w q²].
    """
    name, probe = f"vectors.{layout.fingerprint}", term.probes[row].astype(np.float64)
    if term.table != REGIONS:
        unit = layout.whole.unit[layout.whole.slices[term.table]]
        field, gain = f"{name}.{_field_name(term.table)}", term.weights[row, 0] / unit[0] ** 2
        return {"field": field, "query_vector": (probe * unit).tolist()}, float(gain)
    weights, probe = term.weights[row].astype(np.float64), probe - _MIDDLE
    per_feature = (weights / layout.regions.unit**2)[_starts(layout)]
    vector = np.concatenate([2 * weights * probe, -per_feature, [-(weights * probe**2).sum()]])
    return {"field": f"{name}.{REGIONS}.v", "query_vector": vector.tolist()}, 1


def _field_name(feature: str) -> str:
    return feature.replace(":", "_").replace(".", "_")


def _starts(layout: Layout) -> list[int]:
    return [part.start for part in layout.regions.slices.values()]


def _vectors(layout: Layout, codes: bytes) -> Json:
    whole = layout.whole_codes(codes)
    vectors: dict[str, Any] = {
        _field_name(name): _floats(whole[name] * layout.whole.unit[part])
        for name, part in layout.whole.slices.items()
        if layout.whole.specs[name].is_ranked
    }
    rows = layout.region_codes(codes) - float(_MIDDLE)
    norms = np.add.reduceat((rows * layout.regions.unit) ** 2, _starts(layout), axis=1)
    stored = _floats(np.concatenate([rows, norms, np.ones((len(rows), 1))], axis=1))
    vectors[REGIONS] = [{"v": row} for row in stored]
    return vectors


def _floats(values: Array) -> Array:
    return values.astype(np.float32)
