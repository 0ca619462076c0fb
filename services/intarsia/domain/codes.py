"""Where a recipe's codes lie: in the parts that stores keep, and in a packed description.

An analysis is kept as parts, each under a key that hashes all that decides it: the label map, the
model's tokens, and one part for each extractor. An extractor's part holds its whole-image codes,
little-endian, and then one row for each region. The packed form holds all the extractors'
whole-image codes, and then their rows side by side.
"""

import functools
import hashlib
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from intarsia.domain.features import Array, Columns, facet_of
from intarsia.domain.limits import MAX_REGIONS
from intarsia.errors import RecipeChanged, require, require_range
from intarsia.v1.analysis_pb2 import Description, Extractor, Recipe
from intarsia.v1.collection_pb2 import Facet
from intarsia.v1.matching_pb2 import Recipes

Parts = Mapping[str, bytes]

# The table of all region features; each whole-image feature is a table of its own.
REGIONS = "regions"


class Piece(NamedTuple):
    """Some columns of a table: `row_bytes` from `start` in one part, once or for each region."""

    key: str
    start: int
    row_bytes: int


class Run(NamedTuple):
    """One part of several images, end to end, and the length of each."""

    data: bytes
    lengths: Array


def labels_key(recipe: Recipe) -> str:
    """The key of the label map."""
    return _key(b"labels", recipe.segmenter.SerializeToString(deterministic=True))


def extractor_keys(recipe: Recipe) -> list[str]:
    """The key of each extractor's part. Codes of regions depend on the segmenter too."""
    labels = labels_key(recipe).encode()
    return [_key(_identity(e), labels if e.regions else b"") for e in recipe.extractors]


class Layout:
    """Everything about a recipe's codes that stores and services look up.

    The recipe may be a `subset` of another, with only some of its extractors.
    """

    def __init__(self, recipe: Recipe) -> None:
        require(recipe.extractors, "recipe", "lists no extractor")
        self.recipe = recipe
        self.extractors = dict(zip(extractor_keys(recipe), recipe.extractors, strict=True))
        makers = [_identity(e) for e in recipe.extractors if e.makes_tokens]
        self.labels_key = labels_key(recipe)
        self.tokens_key = _key(b"tokens", *makers) if makers else ""
        self.keys = [self.labels_key, *filter(None, [self.tokens_key]), *self.extractors]
        self.deferred_keys = [key for key, e in self.extractors.items() if e.deferred]
        # What an image must have to be in the collection.
        self.required_keys = [key for key in self.keys if key not in self.deferred_keys]
        self.whole = Columns([spec for e in recipe.extractors for spec in e.whole])
        self.regions = Columns([spec for e in recipe.extractors for spec in e.regions])
        require(self.regions.top.max(initial=0) < 256, "recipe", "a region's codes are bytes")
        self.whole_record = np.dtype(
            [(s.name, f"<u{s.code_bytes}", (s.width,)) for s in self.whole.specs.values()]
        )
        self.auto_feature = _last(e.auto_feature for e in recipe.extractors)
        self.text_feature = _last(e.text_feature for e in recipe.extractors)
        self.facets = _facets(recipe)
        self.pieces: dict[str, list[Piece]] = {REGIONS: []}
        self._sizes: list[Piece] = []
        for key, extractor in self.extractors.items():
            start = 0
            for spec in extractor.whole:
                self.pieces[spec.name] = [Piece(key, start, spec.width * spec.code_bytes)]
                start += spec.width * spec.code_bytes
            self._sizes.append(Piece(key, start, sum(spec.width for spec in extractor.regions)))
        self.pieces[REGIONS] = [piece for piece in self._sizes if piece.row_bytes]
        self.regions_key = _key(*(piece.key.encode() for piece in self.pieces[REGIONS]))
        # A code's low byte is always kept, and its high byte if it has one.
        self._bytes_kept = np.flatnonzero(np.c_[self.whole.top > 0, self.whole.top > 255])
        self._subsets: dict[tuple[str, ...], Layout] = {tuple(self.extractors): self}

    def subset(self, keys: Collection[str]) -> Layout:
        """The layout of only those extractors whose keys are given."""
        kept = tuple(key for key in self.extractors if key in keys)
        if kept not in self._subsets:
            recipe = Recipe()
            recipe.CopyFrom(self.recipe)
            recipe.ClearField("extractors")
            recipe.extractors.extend(self.extractors[key] for key in kept)
            self._subsets[kept] = Layout(recipe)
        return self._subsets[kept]

    def pack_values(self, values: Mapping[str, Array], count: int) -> bytes:
        """Natural values by feature name as packed codes."""
        whole = np.concatenate([[], *(values[name] for name in self.whole.specs)])
        columns = [np.empty((count, 0)), *(values[name] for name in self.regions.specs)]
        rows = np.concatenate(columns, axis=1)
        return self._packed(self.whole.encode(whole), self.regions.encode(rows))

    def pack(self, description: Description, field: str) -> bytes:
        """A checked description, in either of its forms, as packed codes."""
        count = description.region_count
        require_range(count, f"{field}.region_count", 1, MAX_REGIONS)
        if packed := description.packed:
            size = self.whole_record.itemsize + count * self.regions.width
            require(len(packed) == size, f"{field}.packed", f"must hold {size} bytes")
            return packed
        whole, _ = self.whole.read(description.whole, 1, f"{field}.whole")
        rows, _ = self.regions.read(description.regions, count, f"{field}.regions")
        return self._packed(whole[0], rows)

    def describe(self, packed: bytes, *, named: bool = False) -> Description:
        """Packed codes as a message: as they are, or as named features."""
        rows = self.region_codes(packed)
        description = Description(recipe=self.recipe, region_count=len(rows))
        if not named:
            description.packed = packed
            return description
        description.regions.extend(self.regions.to_features(rows))
        if self.whole.width:
            whole = np.concatenate(self.whole_codes(packed).item())
            description.whole.extend(self.whole.to_features(whole[None]))
        return description

    def whole_codes(self, packed: bytes) -> Array:
        """A record with one field per whole-image feature."""
        record: Array = np.frombuffer(packed, self.whole_record, 1)[0]
        return record

    def region_codes(self, packed: bytes) -> Array:
        """One row per region; one empty row if no extractor here describes regions."""
        rows = np.frombuffer(packed, np.uint8, offset=self.whole_record.itemsize)
        return rows.reshape(-1 if self.regions.width else 1, self.regions.width)

    def split(self, packed: bytes) -> dict[str, bytes]:
        """Packed codes as one part for each extractor."""
        rows, parts = self.region_codes(packed), {}
        start = column = 0
        for key, whole_bytes, row_bytes in self._sizes:
            own = rows[:, column : column + row_bytes].tobytes() if row_bytes else b""
            parts[key] = packed[start : start + whole_bytes] + own
            start, column = start + whole_bytes, column + row_bytes
        return parts

    def join(self, parts: Parts) -> bytes:
        """The extractors' parts as packed codes."""
        whole = b"".join(parts[key][:size] for key, size, _ in self._sizes)
        return whole + (self.rows_in(parts).tobytes() if self.regions.width else b"")

    def rows_in(self, parts: Parts) -> Array:
        """One row per region, from the parts that have region features."""
        columns = [
            np.frombuffer(parts[key], np.uint8, offset=start).reshape(-1, row_bytes)
            for key, start, row_bytes in self.pieces[REGIONS]
        ]
        return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)

    def whole_in(self, parts: Parts, name: str) -> Array:
        """The codes of one whole-image feature, from the part that has it."""
        ((key, start, _),), spec = self.pieces[name], self.whole.specs[name]
        return np.frombuffer(parts[key], f"<u{spec.code_bytes}", spec.width, start)

    def _packed(self, whole: Array, regions: Array) -> bytes:
        both_bytes = whole.astype("<u2").view(np.uint8)
        return bytes(both_bytes[self._bytes_kept].tobytes() + regions.astype(np.uint8).tobytes())


def layout_of(recipe: Recipe) -> Layout:
    """The layout of a completed recipe."""
    return _layout(recipe.SerializeToString())


def layout_within(layouts: Iterable[Layout], recipe: Recipe) -> Layout:
    """The subset of one of the layouts that has a recipe's extractors, or RecipeChanged.

    Only the identities in `recipe` are read, so it may come from anyone.
    """
    keys, labels = _keys_in(recipe.SerializeToString())
    for layout in layouts:
        if keys and layout.labels_key == labels and keys <= layout.extractors.keys():
            return layout.subset(keys)
    raise RecipeChanged("recipe: the collection uses another; analyse the image again")


def awaited_keys(recipes: Recipes) -> list[str]:
    """The parts without which an image is outdated."""
    current = layout_of(recipes.current)
    if not recipes.HasField("next"):
        return current.deferred_keys
    # Words may follow the switch, unless searches have them now and would lose them meanwhile.
    following = layout_of(recipes.next)
    return following.keys if current.text_feature else following.required_keys


@functools.lru_cache(maxsize=32)
def _layout(recipe: bytes) -> Layout:
    return Layout(Recipe.FromString(recipe))


@functools.lru_cache(maxsize=8)
def _keys_in(message: bytes) -> tuple[set[str], str]:
    recipe = Recipe.FromString(message)
    return set(extractor_keys(recipe)), labels_key(recipe)


def _identity(extractor: Extractor) -> bytes:
    model = extractor.model if extractor.HasField("model") else None
    named = Extractor(
        name=extractor.name, version=extractor.version, weights=extractor.weights, model=model
    )
    return named.SerializeToString(deterministic=True)


def _key(*identities: bytes) -> str:
    return hashlib.sha256(b"\0".join(identities)).hexdigest()[:12]


def _last(names: Iterable[str]) -> str:
    return ["", *filter(None, names)][-1]


def _facets(recipe: Recipe) -> list[Facet]:
    """The facets that regions have. Those that later extractors bring come first."""
    facets: dict[str, Facet] = {}
    for extractor in recipe.extractors:
        own = [facet_of(spec.name) for spec in extractor.regions]
        facets = {n: Facet(name=n, default_weight=1) for n in own if n not in facets} | facets
        for spec in (spec for spec in extractor.facets if spec.name in facets):
            for field, value in spec.ListFields():
                setattr(facets[spec.name], field.name, value)
    return list(facets.values())
