"""Features as columns of codes.

A value is kept as a whole number of steps above its `low`, and that code is the descriptor: every
store and the scan see the same numbers. A difference of one `scale` is a distance of 1, set so that
two unrelated photos are about 2 apart in each facet and 4 apart by each whole-image method.
"""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from intarsia.errors import InvalidArgument, require
from intarsia.v1.analysis_pb2 import Feature, FeatureSpec

Array = NDArray[Any]
PerValue = float | tuple[float, ...]

# Region features that every recipe has. Paint is given in them, and regions are put in words.
COLOR_MEAN, TENSOR = "color.mean", "texture.tensor"
AREA, AXES, CENTER = "shape.area", "shape.axes", "position.center"
# What a region shows, where a model says so.
MEANING = "semantic.tokens"
# The whole-image feature by which duplicates are found: L* on a square grid.
SIGNATURE, SIGNATURE_SIDE = "signature", 8
# The words of a query, as a vector. It is never stored.
TEXT = "text"

_NAME = re.compile(r"[a-z][a-z0-9:.-]{0,63}")
_MAX_WIDTH = 4096


def feature(
    name: str,
    width: int,
    low: PerValue,
    step: PerValue,
    scale: PerValue,
    *,
    code_bytes: int = 1,
    unranked: bool = False,
) -> FeatureSpec:
    """Declare a feature. `low`, `step` and `scale` are one number, or one for each value."""
    spec = FeatureSpec(name=name, width=width, code_bytes=code_bytes, unranked=unranked)
    for field, given in ((spec.low, low), (spec.step, step), (spec.scale, scale)):
        field.extend(given if isinstance(given, tuple) else [given])
    return spec


def facet_of(name: str) -> str:
    """The facet that a region feature belongs to."""
    return name.partition(".")[0]


def unit(vectors: Array) -> Array:
    """The vectors along the last axis, with length 1."""
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return scaled


class Columns:
    """Features side by side, as the columns of a matrix."""

    def __init__(self, specs: Sequence[FeatureSpec]) -> None:
        for spec in specs:
            _require_valid(spec)
        self.specs = {spec.name: spec for spec in specs}
        require(len(self.specs) == len(specs), "recipe", "has two features of one name")
        edges = [0, *itertools.accumulate(spec.width for spec in specs)]
        self.slices = {s.name: slice(*edges[at : at + 2]) for at, s in enumerate(specs)}
        self.width = edges[-1]
        self.low, self.step, scale, code_bytes = (
            np.concatenate([[], *(np.broadcast_to(getattr(s, field), s.width) for s in specs)])
            for field in ("low", "step", "scale", "code_bytes")
        )
        self.top = 256.0**code_bytes - 1
        # The distance that one step makes in each column.
        self.unit: Array = self.step / scale

    def encode(self, values: Array, part: slice = slice(None)) -> Array:
        """Natural values to codes, still as floats."""
        steps = np.rint((values - self.low[part]) / self.step[part])
        codes: Array = np.minimum(np.maximum(steps, 0), self.top[part])
        return codes

    def codes_of(self, name: str, values: Array) -> Array:
        """`encode`, for one feature."""
        return self.encode(values, self.slices[name])

    def values_of(self, name: str, rows: Array | Sequence[Array]) -> Array:
        """Rows of one feature's codes as float32 values in natural units."""
        part = self.slices[name]
        values = np.array(rows, np.float32).reshape(-1, self.specs[name].width)
        values *= self.step[part].astype(np.float32)
        values += self.low[part].astype(np.float32)
        return values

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


def _require_valid(spec: FeatureSpec) -> None:
    is_valid = (
        _NAME.fullmatch(spec.name)
        and 0 < spec.width <= _MAX_WIDTH
        and spec.code_bytes in (1, 2)
        and all(len(values) in (1, spec.width) for values in (spec.low, spec.step, spec.scale))
        and np.isfinite([*spec.low, *spec.step, *spec.scale]).all()
        and min([*spec.step, *spec.scale]) > 0
    )
    require(is_valid, "recipe", f"the feature {spec.name[:64]!r} is declared wrongly")
