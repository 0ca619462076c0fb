"""Where a search finds things in an index: one of today's format, or of format 1."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType

import numpy as np

from intarsia.domain.codes import REGIONS, Layout
from intarsia.matching.ranking.plan import Term
from intarsia.matching.stores import facts, ledger
from intarsia.matching.stores.base import Entry
from intarsia.matching.stores.elastic import documents, vectors
from intarsia.matching.stores.elastic.cluster import Json
from intarsia.matching.stores.elastic.documents import decoded
from intarsia.matching.stores.elastic.vectors import Euclidean, Knn, Weighable
from intarsia.matching.stores.facts import Conditions
from intarsia.matching.stores.format_1 import Analysis1, Upgrade, entries_for
from intarsia.v1.collection_pb2 import Image


class NeedsMigration(Exception):
    """Format 1 lacks what a call needs."""


class Schema:
    """Today's format."""

    # Whole groups of the ledger that its index holds in another form, in key order.
    derived: Mapping[str, Sequence[Entry]] = MappingProxyType({})

    def part_fields(self, keys: Sequence[str]) -> list[str]:
        """The doc values to ask for, for `parts_in`."""
        return list(map(documents.part_field, keys))

    def parts_in(self, fields: Json, keys: Sequence[str]) -> dict[str, bytes]:
        """Those of the parts that a hit has."""
        named = zip(keys, self.part_fields(keys), strict=True)
        return {key: decoded(fields[name][0]) for key, name in named if name in fields}

    def image_in(self, fields: Json) -> Image:
        """The image of a hit, with all its locations if `more_locations` was asked for."""
        texts = fields["image"] + fields.get("more_locations", [])
        return Image.FromString(b"".join(map(decoded, texts)))

    def having(self, key: str) -> Json:
        """A query for the images with this part."""
        return {"term": {"keys": key}}

    def lacking_any(self, keys: Iterable[str]) -> Json:
        return {"bool": {"must_not": {"bool": {"filter": list(map(self.having, keys))}}}}

    def filters(self, conditions: Conditions) -> list[Json]:
        return documents.filters(conditions)

    def knn(self, layout: Layout, term: Term, row: int) -> Knn:
        return vectors.vectors_of(layout).knn(term, row)


class Schema1(Schema):
    """Format 1, which is searched while it is being copied."""

    def __init__(self, upgrade: Upgrade, sources: Iterable[Entry]) -> None:
        entries = sorted(entry for source in sources for entry in entries_for(source))
        groups = ledger.SOURCES, ledger.REMOVALS
        self.upgrade = upgrade
        self.derived = {group: [e for e in entries if e.group == group] for group in groups}

    def part_fields(self, keys: Sequence[str]) -> list[str]:
        names = self.upgrade.layouts if keys else ()
        return [field for name in names for field in _analysis_fields(name)]

    def parts_in(self, fields: Json, keys: Sequence[str]) -> dict[str, bytes]:
        analyses = []
        for name in self.upgrade.layouts:
            if own := [fields[field][0] for field in _analysis_fields(name) if field in fields]:
                analyses.append(Analysis1(name, decoded(own[0]), decoded(own[1]), own[2]))
        parts = self.upgrade.parts(analyses)
        return {key: parts[key] for key in keys if key in parts}

    def image_in(self, fields: Json) -> Image:
        image = super().image_in(fields)
        image.location_count = len(image.locations)
        return image

    def having(self, key: str) -> Json:
        names = [name for name, layout in self.upgrade.layouts.items() if key in layout.keys]
        return {"terms": {"recipes": names}}

    def filters(self, conditions: Conditions) -> list[Json]:
        ranged = [name for name, *_ in conditions.ranges]
        # Its addresses may hold logins, which a visitor could find by trial.
        has_url = any(not low.startswith("/") for low, _ in conditions.address_spans)
        if conditions.words or conditions.clauses or facts.ASPECT in ranged or has_url:
            raise NeedsMigration
        return super().filters(conditions)

    def knn(self, layout: Layout, term: Term, row: int) -> Knn:
        path = f"vectors.{next(iter(self.upgrade.layouts))}"
        given = term.probes[row].astype(np.float64), term.weights[row].astype(np.float64)
        if term.table == REGIONS:
            return Weighable(f"{REGIONS}.v", layout, list(layout.regions.specs)).knn(path, *given)
        weights = layout.whole.unit[layout.whole.slices[term.table]] ** 2
        field = Euclidean(vectors.field_name(term.table), weights, has_graph=False, in_bytes=False)
        return field.knn(path, *given)


def _analysis_fields(recipe: str) -> list[str]:
    return [f"analyses.{recipe}.{name}" for name in ("codes", "labels", "from_thumbnail")]
