"""Descriptors as arrays of codes, and an image's codes as one string of bytes.

The bytes are the whole-image features, little-endian, in the order of `features.whole_specs`,
followed by one row per region, in the order of `features.region_specs`.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from intarsia import features, recipes
from intarsia.errors import InvalidArgument, require, require_range
from intarsia.features import FeatureSpec
from intarsia.limits import MAX_REGIONS
from intarsia.v1.analysis_pb2 import Description, Feature, Recipe

Array = NDArray[Any]


class Columns:
    """Features side by side, as the columns of a matrix."""

    def __init__(self, specs: Sequence[FeatureSpec]) -> None:
        self.specs = {spec.name: spec for spec in specs}
        ends = np.cumsum([spec.width for spec in specs]).tolist()
        self.slices = {
            s.name: slice(end - s.width, end) for s, end in zip(specs, ends, strict=True)
        }
        self.width: int = ends[-1]
        self.low, self.step, scale, code_bytes = (
            np.concatenate([np.broadcast_to(getattr(s, field), s.width) for s in specs])
            for field in ("low", "step", "scale", "code_bytes")
        )
        self.top = 256.0**code_bytes - 1
        # The distance that one step makes in each column.
        self.unit: Array = self.step / scale

    def encode(self, values: Array) -> Array:
        """Natural values to codes, still as floats."""
        codes: Array = np.minimum(np.maximum(np.rint((values - self.low) / self.step), 0), self.top)
        return codes

    def to_features(self, codes: Array) -> list[Feature]:
        """Rows of codes to messages in natural units."""
        values = codes * self.step + self.low
        return [
            Feature(name=name, values=values[:, part].ravel().tolist())
            for name, part in self.slices.items()
        ]

    def read(
        self, given: Iterable[Feature], rows: int, field: str, *, complete: bool = True
    ) -> tuple[Array, set[str]]:
        """Messages to checked rows of codes, and the names of the features among them."""
        values = np.zeros((rows, self.width))
        names = set()
        for feature in given:
            name = feature.name
            spec = self.specs.get(name)
            if spec is None:
                raise InvalidArgument(f"{field}: the recipe has no feature {name!r}")
            if len(feature.values) != rows * spec.width:
                raise InvalidArgument(f"{field}: {name} needs {rows} × {spec.width} values")
            values[:, self.slices[name]] = np.asarray(feature.values).reshape(rows, -1)
            names.add(name)
        if complete and len(names) < len(self.specs):
            raise InvalidArgument(f"{field}: lacks {', '.join(self.specs.keys() - names)}")
        require(np.isfinite(values).all(), field, "values must be finite")
        return self.encode(values), names


class Layout:
    """Everything about a recipe's descriptors that stores and services look up."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.fingerprint = recipes.fingerprint(recipe)
        self.whole = Columns(features.whole_specs(recipe))
        self.regions = Columns(features.region_specs(recipe))
        self.facets = features.facets(recipe)
        self.whole_record = np.dtype(
            [(s.name, f"<u{s.code_bytes}", (s.width,)) for s in self.whole.specs.values()]
        )

    def describe(self, whole: Mapping[str, Array], regions: Mapping[str, Array]) -> Description:
        """Natural values by feature name to a message, rounded to their steps."""
        whole_row = np.concatenate([whole[name] for name in self.whole.specs])[None]
        region_rows = np.concatenate([regions[name] for name in self.regions.specs], axis=1)
        return self._description(self.whole.encode(whole_row), self.regions.encode(region_rows))

    def pack(self, description: Description, field: str) -> bytes:
        """A checked description as bytes."""
        require_range(description.region_count, f"{field}.region_count", 1, MAX_REGIONS)
        whole, _ = self.whole.read(description.whole, 1, f"{field}.whole")
        rows, _ = self.regions.read(
            description.regions, description.region_count, f"{field}.regions"
        )
        record = np.array(tuple(whole[0, p] for p in self.whole.slices.values()), self.whole_record)
        return record.tobytes() + rows.astype(np.uint8).tobytes()

    def unpack(self, packed: bytes) -> Description:
        """The description that was packed."""
        whole = np.concatenate(self.whole_codes(packed).item())[None]
        return self._description(whole, self.region_codes(packed))

    def span(self, name: str) -> slice:
        """Where a whole-image feature lies in packed codes."""
        field, offset = self.whole_record.fields[name][:2]  # type: ignore[index]
        return slice(offset, offset + field.itemsize)

    def whole_codes(self, packed: bytes) -> Array:
        """A record with one field per whole-image feature."""
        record: Array = np.frombuffer(packed, self.whole_record, 1)[0]
        return record

    def region_codes(self, packed: bytes) -> Array:
        """One row per region."""
        rows = np.frombuffer(packed, np.uint8, offset=self.whole_record.itemsize)
        return rows.reshape(-1, self.regions.width)

    def _description(self, whole: Array, regions: Array) -> Description:
        return Description(
            recipe=self.recipe,
            region_count=len(regions),
            whole=self.whole.to_features(whole),
            regions=self.regions.to_features(regions),
        )


def layout_of(recipe: Recipe) -> Layout:
    """The layout of a recipe; InvalidArgument if it is no valid one."""
    return _layout(recipe.SerializeToString())


@functools.lru_cache(maxsize=32)
def _layout(recipe: bytes) -> Layout:
    return Layout(recipes.completed(Recipe.FromString(recipe)))
