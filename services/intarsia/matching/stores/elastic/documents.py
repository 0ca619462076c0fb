"""The mapping, and an image as a document. Vectors are derived anew at every write."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from intarsia.domain.codes import REGIONS, Layout, Parts
from intarsia.domain.features import Array
from intarsia.domain.limits import MAX_LOCATIONS_SHOWN
from intarsia.domain.locations import Place, place_of
from intarsia.matching.ranking.plan import Term
from intarsia.matching.stores import base, facts
from intarsia.matching.stores.base import Entry
from intarsia.matching.stores.elastic.cluster import Action, Json
from intarsia.matching.stores.facts import UNKNOWN_DATE, Conditions
from intarsia.matching.stores.terms import FOLDERS, Clause
from intarsia.v1.collection_pb2 import Image, Location

_KEYWORD = {"type": "keyword"}
_TERM = {"type": "keyword", "doc_values": False}
_BLOB = {"type": "binary", "doc_values": True}
# Codes are centred, so that float32 products lose less.
_MIDDLE = 128

IMAGES_MAPPING: Json = {
    "dynamic": "strict",
    "_source": {"includes": ["image", "more_locations", "thumbnail", "parts"]},
    "properties": {
        "id": _KEYWORD,
        "format": _TERM,
        # The keys of its parts, and of the region vectors that are derived from them.
        "keys": _TERM,
        "has_copies": {"type": "boolean"},
        **{name: {"type": "long"} for name in (*facts.NUMBERS, *facts.DATES, facts.ASPECT)},
        "decoder": {"type": "integer"},
        # The Image message with its locations: the truth that the searchable fields come from.
        "image": _BLOB,
        # An Image with only the locations past those that a reply shows.
        "more_locations": _BLOB,
        "thumbnail": {"type": "binary"},
        "locations": {
            "type": "nested",
            "properties": {
                **dict.fromkeys(("key", "source", "path", "address", "host", "words"), _TERM),
                # The terms, each behind its name, so that a new field adds nothing here.
                "terms": _TERM,
                "names": _KEYWORD,
                "texts": _KEYWORD,
            },
        },
    },
}
LEDGER_MAPPING: Json = {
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
        _vector_name(layout, name): vector(spec.width, "l2_norm")
        for name, spec in layout.whole.specs.items()
        if not spec.unranked
    }
    width = layout.regions.width + len(layout.regions.specs) + 1
    nested = {"type": "nested", "properties": {"v": vector(width, "max_inner_product")}}
    vectors[_vector_name(layout, REGIONS)] = nested
    parts = dict.fromkeys(layout.keys, _BLOB)
    return {"parts": {"properties": parts}, "vectors": {"properties": vectors}}


@dataclass
class Document:
    """What an image's `_source` holds. The thumbnail stays in base64."""

    image: Image
    thumbnail: str
    parts: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Json) -> "Document":
        # Messages that follow each other are read as one.
        image = Image.FromString(
            decoded(source["image"]) + decoded(source.get("more_locations", ""))
        )
        parts = {key: decoded(text) for key, text in source.get("parts", {}).items()}
        return cls(image, source["thumbnail"], parts)

    def body(self, layouts: Sequence[Layout]) -> Json:
        """The whole document, with the parts of these recipes and no others."""
        image, shown = self.image, Image.FromString(self.image.SerializeToString())
        parts = {key: self.parts[key] for key in base.keys_of(layouts) if key in self.parts}
        shown.location_count = len(image.locations)
        del shown.locations[MAX_LOCATIONS_SHOWN:]
        more = Image(locations=image.locations[MAX_LOCATIONS_SHOWN:]).SerializeToString()
        vectors = {name: v for layout in layouts for name, v in _vectors(layout, parts).items()}
        derived = [each.regions_key for each in layouts if _vector_name(each, REGIONS) in vectors]
        return {
            "id": image.id,
            "format": image.format,
            "decoder": image.decoder,
            facts.ASPECT: facts.aspect_of(image),
            **{name: n for name, n in facts.numbers_of(image).items() if n != UNKNOWN_DATE},
            "image": encoded(shown.SerializeToString()),
            **({"more_locations": encoded(more)} if more else {}),
            "thumbnail": self.thumbnail,
            "locations": [_searchable(location, image) for location in image.locations],
            "keys": [*parts, *derived],
            "has_copies": len(facts.separate_files(image)) > 1,
            "parts": {key: encoded(part) for key, part in parts.items()},
            "vectors": vectors,
        }


def _searchable(location: Location, image: Image) -> Json:
    address, host, words, terms = facts.searchable(location, image)
    return {
        "key": place_key(place_of(location)),
        "source": location.source,
        "path": location.path.hex(),
        "address": address,
        "host": host,
        "words": words,
        "terms": [_term(term.name, term.key) for term in terms],
        "names": [term.name for term in terms],
        "texts": [
            name_tag(FOLDERS) + address[: address.rfind("/") + 1],
            *(name_tag(term.name) + term.text for term in terms if term.text),
        ],
    }


def name_tag(name: str) -> str:
    """A term's name in characters that mean nothing to a regular expression."""
    return f"{name.encode().hex()}-"


def _term(name: str, key: int) -> str:
    return f"{name_tag(name)}{key + 2**63:016x}"


def image_in(hit: Json) -> Image:
    """The image of a hit, with all its locations if `more_locations` was asked for."""
    fields = hit["fields"]
    texts = fields["image"] + fields.get("more_locations", [])
    return Image.FromString(b"".join(map(decoded, texts)))


def parts_in(fields: Json, keys: Iterable[str]) -> dict[str, bytes]:
    """Those of the parts that a hit's doc values have."""
    return {key: decoded(fields[part_field(key)][0]) for key in keys if part_field(key) in fields}


def entry_id(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()[:32]


def entry_action(entry: Entry) -> Action:
    source = {"key": entry.key.hex(), "group": entry.group, "value": encoded(entry.value)}
    return {"_id": entry_id(entry.key), "_source": source}


def entry_in(hit: Json) -> Entry:
    source = hit["_source"]
    return Entry(bytes.fromhex(source["key"]), source["group"], decoded(source["value"]))


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def decoded(text: str) -> bytes:
    # Doc values come back without their padding.
    return base64.b64decode(text + "==")


def place_key(place: Place) -> str:
    return hashlib.sha256(place.source.encode() + b"\0" + place.path).hexdigest()[:32]


def part_field(key: str) -> str:
    return f"parts.{key}"


def lacking_any(keys: Iterable[str]) -> Json:
    """A query for images without one of these keys."""
    return {"bool": {"must_not": {"bool": {"filter": [{"term": {"keys": key}} for key in keys]}}}}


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
    if conditions.ids:
        clauses.append({"terms": {"id": conditions.ids}})
    local = [
        _either({"prefix" if s.is_start else "term": {"locations.words": t}} for t in s.tokens)
        for s in conditions.words
    ]
    local += map(_meeting, conditions.clauses)
    if conditions.host:
        local.append({"term": {"locations.host": conditions.host}})
    if spans := conditions.address_spans:
        ranges = [{"range": {"locations.address": {"gte": lo, "lte": hi}}} for lo, hi in spans]
        local.append(_either(ranges))
    return [*clauses, nested_locations(*local)] if local else clauses


def _either(queries: Iterable[Json]) -> Json:
    return {"bool": {"should": list(queries), "minimum_should_match": 1}}


def _meeting(clause: Clause) -> Json:
    spans = [(_term(name, low), _term(name, high)) for name, low, high in clause.spans]
    ranges = ({"range": {"locations.terms": {"gte": a, "lte": b}}} for a, b in spans if a < b)
    return _either([{"terms": {"locations.terms": [a for a, b in spans if a == b]}}, *ranges])


def knn_clause(layout: Layout, term: Term, row: int) -> tuple[Json, float]:
    """A kNN search for one probe, and a gain g: its score is 1 / (1 + d² / g) at distance d.

    kNN knows no weights, but −d² is an inner product: a region is stored as [x, ‖x_f‖² for each
    feature f, 1], and the query is [2 w q, −w_f for each f, −Σ w q²].
    """
    name, probe = f"vectors.{_vector_name(layout, term.table)}", term.probes[row].astype(np.float64)
    if term.table != REGIONS:
        unit = layout.whole.unit[layout.whole.slices[term.table]]
        gain = term.weights[row, 0] / unit[0] ** 2
        return {"field": name, "query_vector": (probe * unit).tolist()}, float(gain)
    weights, probe = term.weights[row].astype(np.float64), probe - _MIDDLE
    per_feature = (weights / layout.regions.unit**2)[_starts(layout)]
    vector = np.concatenate([2 * weights * probe, -per_feature, [-(weights * probe**2).sum()]])
    return {"field": f"{name}.v", "query_vector": vector.tolist()}, 1


def _vector_name(layout: Layout, table: str) -> str:
    key = layout.regions_key if table == REGIONS else layout.pieces[table][0].key
    return f"{key}_{table.replace(':', '_').replace('.', '_')}"


def _starts(layout: Layout) -> list[int]:
    return [part.start for part in layout.regions.slices.values()]


def _vectors(layout: Layout, parts: Parts) -> Json:
    """The vectors of those tables whose parts are all there."""
    vectors: dict[str, Any] = {}
    for name, spec in layout.whole.specs.items():
        if layout.pieces[name][0].key in parts and not spec.unranked:
            codes = layout.whole_in(parts, name)
            unit = layout.whole.unit[layout.whole.slices[name]]
            vectors[_vector_name(layout, name)] = _floats(codes * unit)
    if all(piece.key in parts for piece in layout.pieces[REGIONS]):
        rows = layout.rows_in(parts) - float(_MIDDLE)
        norms = np.add.reduceat((rows * layout.regions.unit) ** 2, _starts(layout), axis=1)
        stored = _floats(np.concatenate([rows, norms, np.ones((len(rows), 1))], axis=1))
        vectors[_vector_name(layout, REGIONS)] = [{"v": row} for row in stored]
    return vectors


def _floats(values: Array) -> Array:
    return values.astype(np.float32)
