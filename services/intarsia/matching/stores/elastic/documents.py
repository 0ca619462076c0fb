"""The mapping, and an image as a document. Vectors are derived anew at every write."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from intarsia.domain.codes import Layout
from intarsia.domain.limits import MAX_LOCATIONS_SHOWN
from intarsia.domain.locations import Place, place_of
from intarsia.matching.stores import base, facts
from intarsia.matching.stores.base import Entry
from intarsia.matching.stores.elastic.cluster import Action, Json
from intarsia.matching.stores.elastic.vectors import vectors_of
from intarsia.matching.stores.facts import UNKNOWN_DATE, Conditions
from intarsia.matching.stores.terms import FOLDERS, Clause
from intarsia.v1.collection_pb2 import Image, Location

_KEYWORD = {"type": "keyword"}
_TERM = {"type": "keyword", "doc_values": False}
_BLOB = {"type": "binary", "doc_values": True}

IMAGES_MAPPING: Json = {
    "dynamic": "strict",
    "_source": {"includes": ["image", "more_locations", "thumbnail", "parts"]},
    "properties": {
        "id": _KEYWORD,
        "format": _TERM,
        # The keys of its parts, and of the vectors that are derived from them.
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

    parts, vectors = dict.fromkeys(layout.keys, _BLOB), vectors_of(layout).mapping
    return {"parts": {"properties": parts}, "vectors": {"properties": vectors}}


@dataclass
class Document:
    """What an image's `_source` holds. The thumbnail stays in base64."""

    image: Image
    thumbnail: str
    parts: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Json) -> Document:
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
        vectors = {
            name: v for layout in layouts for name, v in vectors_of(layout).of(parts).items()
        }
        derived = [
            vectors_of(each).key for each in layouts if parts.keys() >= {*each.required_keys}
        ]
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
