"""The vector fields of a recipe, and the one that suits a probe's weights.

A graph is quick, but knows one distance. A `flat` field compares every vector, by any weights.
"""

import functools
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from intarsia.domain import methods, queries
from intarsia.domain.codes import REGIONS, Layout, Parts
from intarsia.domain.features import Array, facet_of
from intarsia.matching.ranking.plan import Term, default_tables
from intarsia.matching.ranking.sketches import shape_of
from intarsia.matching.stores.elastic.cluster import Json

# Codes are centred, so that they fit signed bytes and float32 products lose less.
_MIDDLE = 128
_BTC_METHODS = {methods.btc_name(s, n) for s in methods.BTC_SPACES for n in methods.BTC_LEVELS}
# The share of all weight that may lie in other facets than by default, for the graph to be used.
_NEAR = 0.12
_FEWEST_IN_VIEW = 200
# In steps: three standard errors of the distance between two rounded vectors.
_ROUNDING_STEPS = 1.2


class Knn(NamedTuple):
    """A kNN search. A score of 1 / (1 + s) means a distance of at least √(gain × s) − margin."""

    field: str
    vector: list[float] | str
    gain: float
    margin: float = 0
    # How many images a graph search must keep in view to miss few; 0 where there is no graph.
    in_view: int = 0
    # Whether its order is that by the probe's weights, and not only near it.
    is_faithful: bool = True


class Euclidean:
    """One table's rows, scaled so that plain distance is that by the given weights."""

    def __init__(self, name: str, weights: Array, has_graph: bool, in_bytes: bool) -> None:
        self.name, self._has_graph, self._in_bytes = name, has_graph, in_bytes
        self._columns = np.flatnonzero(weights)
        kept = weights[self._columns]
        self._scales = np.sqrt(kept / kept.max() if in_bytes else kept)

    @property
    def mapping(self) -> Json:
        mapping = _dense(len(self._columns), "l2_norm", "hnsw" if self._has_graph else "flat")
        return mapping | ({"element_type": "byte"} if self._in_bytes else {})

    def stored(self, rows: Array) -> Sequence[Array | str]:
        if not self._in_bytes:
            return list((rows.take(self._columns, axis=1) * self._scales).astype(np.float32))
        steps = np.rint((rows.take(self._columns, axis=1) - float(_MIDDLE)) * self._scales)
        return [row.tobytes().hex() for row in steps.clip(-128, 127).astype(np.int8)]

    def knn(self, path: str, probe: Array, weights: Array) -> Knn:
        gains = weights[self._columns] / self._scales**2
        gain = float(gains.min())
        is_faithful = np.allclose(gains, gain, 1e-4, 0) and len(gains) == np.count_nonzero(weights)
        is_rounded = self._in_bytes and (self._scales.min() < 1 or (probe % 1).any())
        (vector,) = self.stored(probe[None])
        plain = vector if isinstance(vector, str) else vector.tolist()
        in_view = max(_FEWEST_IN_VIEW, 2 * len(self._columns)) if self._has_graph else 0
        margin = _ROUNDING_STEPS * gain**0.5 if is_rounded else 0
        return Knn(f"{path}.{self.name}", plain, gain, margin, in_view, is_faithful)


class Weighable:
    """Some features of regions, for any weights on those.

    kNN knows no weights, but −d² is an inner product: a region is stored as [x, ‖x_f‖² for each
    feature f, 1], and the query is [2 w q, −w_f for each f, −Σ w q²].
    """

    def __init__(self, name: str, layout: Layout, features: Sequence[str]) -> None:
        slices = [layout.regions.slices[feature] for feature in features]
        self.name, self.columns = name, np.concatenate([np.r_[part] for part in slices])
        self._units = layout.regions.unit[self.columns]
        self._starts = np.cumsum([0, *(part.stop - part.start for part in slices[:-1])])

    @property
    def mapping(self) -> Json:
        return _dense(len(self.columns) + len(self._starts) + 1, "max_inner_product", "flat")

    def stored(self, rows: Array) -> Sequence[Array]:
        rows = rows.take(self.columns, axis=1) - float(_MIDDLE)
        norms = np.add.reduceat((rows * self._units) ** 2, self._starts, axis=1)
        ones = np.ones((len(rows), 1))
        return list(np.concatenate([rows, norms, ones], axis=1, dtype=np.float32))

    def knn(self, path: str, probe: Array, weights: Array) -> Knn:
        probe, weights = probe[self.columns] - _MIDDLE, weights[self.columns]
        per_feature = (weights / self._units**2)[self._starts]
        vector = np.concatenate([2 * weights * probe, -per_feature, [-(weights * probe**2).sum()]])
        return Knn(f"{path}.{self.name}", vector.tolist(), 1)


class Vectors:
    """All that one recipe adds under `vectors`. A field's name changes with what it holds."""

    def __init__(self, layout: Layout) -> None:
        self._layout, graphed = layout, default_tables(layout)
        self._whole: dict[str, Euclidean] = {}
        for table, spec in layout.whole.specs.items():
            if (has_graph := table in graphed) or table in _BTC_METHODS:
                name = f"{layout.pieces[table][0].key}_{field_name(table)}" + "_graph" * has_graph
                weights = layout.whole.unit[layout.whole.slices[table]] ** 2
                self._whole[table] = Euclidean(name, weights, has_graph, spec.code_bytes == 1)
        columns, usual = layout.regions, queries.default_weights(queries.PART, layout.facets)
        by_column = [usual[facet_of(n)] for n, s in columns.specs.items() for _ in range(s.width)]
        weights = np.array(by_column) * columns.unit**2
        self._usual = self._shares(weights)
        self._graph = Euclidean("graph", weights, has_graph=True, in_bytes=True)
        # Narrowest first: a search that does not weigh a model's feature need not read it.
        self._flat = [Weighable("all", layout, list(columns.specs))]
        if (shape := shape_of(layout, REGIONS)) and len(shape.plain_columns):
            plain = [name for name, part in columns.slices.items() if part.start != shape.first]
            self._flat.insert(0, Weighable("plain", layout, plain))
        self._nested: list[Euclidean | Weighable] = [self._graph, *self._flat]
        self._regions = f"{layout.regions_key}_regions_{zlib.crc32(weights.tobytes()):08x}"
        names = [field.name for t, field in self._whole.items() if t != layout.text_feature]
        # An image has this among its keys once it has the vectors that every image must.
        self.key = f"{self._regions}_{zlib.crc32(' '.join(names).encode()):08x}"

    @property
    def mapping(self) -> Json:
        nested = {field.name: field.mapping for field in self._nested}
        whole = {field.name: field.mapping for field in self._whole.values()}
        return whole | {self._regions: {"type": "nested", "properties": nested}}

    def of(self, parts: Parts) -> Json:
        """The vectors of those tables whose parts are all there."""
        layout = self._layout
        vectors: Json = {
            field.name: field.stored(layout.whole_in(parts, table)[None])[0]
            for table, field in self._whole.items()
            if layout.pieces[table][0].key in parts
        }
        if all(piece.key in parts for piece in layout.pieces[REGIONS]):
            rows, fields = layout.rows_in(parts), self._nested
            names = [field.name for field in fields]
            by_region = zip(*(field.stored(rows) for field in fields), strict=True)
            vectors[self._regions] = [dict(zip(names, own, strict=True)) for own in by_region]
        return vectors

    def knn(self, term: Term, row: int) -> Knn:
        probe, weights = term.probes[row].astype(np.float64), term.weights[row].astype(np.float64)
        if term.table != REGIONS:
            return self._whole[term.table].knn("vectors", probe, weights)
        path = f"vectors.{self._regions}"
        if np.abs(self._shares(weights) - self._usual).sum() / 2 <= _NEAR:
            return self._graph.knn(path, probe, weights)
        flat = next(f for f in self._flat if not np.delete(weights, f.columns).any())
        return flat.knn(path, probe, weights)

    def _shares(self, weights: Array) -> Array:
        """Each facet's share of the weight, split among its features."""
        columns = self._layout.regions
        facets = [facet_of(name) for name in columns.slices]
        own = (weights / columns.unit**2)[[part.start for part in columns.slices.values()]]
        own /= [facets.count(facet) for facet in facets]
        shares: Array = own / own.sum()
        return shares


@functools.lru_cache(32)
def vectors_of(layout: Layout) -> Vectors:
    return Vectors(layout)


def field_name(table: str) -> str:
    return table.replace(":", "_").replace(".", "_")


def _dense(width: int, similarity: str, kind: str) -> Json:
    options = {"similarity": similarity, "index_options": {"type": kind}}
    return {"type": "dense_vector", "dims": width, "index": True, **options}
