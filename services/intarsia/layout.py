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
        found = {feature.name: feature.values for feature in given}
        for name in found.keys() - self.specs.keys():
            raise InvalidArgument(f"{field}: the recipe has no feature {name!r}")
        if complete and len(found) < len(self.specs):
            raise InvalidArgument(f"{field}: lacks {', '.join(self.specs.keys() - found.keys())}")
        values = np.zeros((rows, self.width), np.float32)
        for name, numbers in found.items():
            width = self.specs[name].width
            if len(numbers) != rows * width:
                raise InvalidArgument(f"{field}: {name} needs {rows} × {width} values")
            values[:, self.slices[name]] = np.asarray(numbers).reshape(rows, width)
        require(np.isfinite(values).all(), field, "values must be finite")
        return self.encode(values), set(found)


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
        # A code's low byte is always kept, and its high byte if it has one.
        self._bytes_kept = np.flatnonzero(np.c_[self.whole.top > 0, self.whole.top > 255])

    def pack_values(self, whole: Mapping[str, Array], regions: Mapping[str, Array]) -> bytes:
        """Natural values by feature name as bytes, rounded to their steps."""
        whole_row = np.concatenate([whole[name] for name in self.whole.specs])
        region_rows = np.concatenate([regions[name] for name in self.regions.specs], axis=1)
        return self._packed(self.whole.encode(whole_row), self.regions.encode(region_rows))

    def pack(self, description: Description, field: str) -> bytes:
        """A checked description, in either of its forms, as bytes."""
        count = description.region_count
        require_range(count, f"{field}.region_count", 1, MAX_REGIONS)
        if packed := description.packed:
            size = self.whole_record.itemsize + count * self.regions.width
            require(len(packed) == size, f"{field}.packed", f"must hold {size} bytes")
            return packed
        whole, _ = self.whole.read(description.whole, 1, f"{field}.whole")
        rows, _ = self.regions.read(description.regions, count, f"{field}.regions")
        return self._packed(whole[0], rows)

    def wrap(self, packed: bytes) -> Description:
        """The packed form of a description."""
        count = (len(packed) - self.whole_record.itemsize) // self.regions.width
        return Description(recipe=self.recipe, region_count=count, packed=packed)

    def unpack(self, packed: bytes) -> Description:
        """The form of a description with named features."""
        rows = self.region_codes(packed)
        return Description(
            recipe=self.recipe,
            region_count=len(rows),
            whole=self.whole.to_features(np.concatenate(self.whole_codes(packed).item())[None]),
            regions=self.regions.to_features(rows),
        )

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

    def _packed(self, whole: Array, regions: Array) -> bytes:
        both_bytes = whole.astype("<u2").view(np.uint8)
        return bytes(both_bytes[self._bytes_kept].tobytes() + regions.astype(np.uint8).tobytes())


def layout_of(recipe: Recipe) -> Layout:
    """The layout of a recipe; InvalidArgument if it is no valid one."""
    return _layout(recipe.SerializeToString())


@functools.lru_cache(maxsize=32)
def _layout(recipe: bytes) -> Layout:
    return Layout(recipes.completed(Recipe.FromString(recipe)))
