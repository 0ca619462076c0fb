"""The one table of facets and features: their ranges, steps and fixed scales.

A value is kept as a whole number of steps above its `low`, and that is the descriptor: every store
and the scan see the same numbers. A difference of one `scale` is a distance of 1, set so that two
unrelated photos are about 2 apart in each facet and 4 apart by each whole-image method.

All of this is part of the store's format. A change needs a new name in `Recipe.descriptors`.
"""

import math
from dataclasses import dataclass

from intarsia.recipes import BTC_LEVELS
from intarsia.v1.analysis_pb2 import Recipe
from intarsia.v1.collection_pb2 import Facet

PerValue = float | tuple[float, ...]


@dataclass(frozen=True)
class FeatureSpec:
    """A feature. A region feature's name starts with its facet, as in `color.mean`."""

    name: str
    width: int
    low: PerValue
    step: PerValue
    scale: PerValue
    code_bytes: int = 1

    @property
    def facet(self) -> str:
        return self.name.partition(".")[0]


FACETS = {
    "color": "its colours",
    "texture": "how rough, and in which direction",
    "shape": "its size, and how it is stretched",
    "position": "where it is in the picture",
    "semantic": "what it shows",
}

# L*, a*, b*
COLOR_MEAN = FeatureSpec("color.mean", 3, (0, -96, -108), 0.8, 20)
# contrast, anisotropy, and anisotropy × (cos 2θ, sin 2θ)
TENSOR = FeatureSpec(
    "texture.tensor", 4, (0, 0, -1, -1), (0.2, 1 / 250, 1 / 125, 1 / 125), (5, 0.3, 0.4, 0.4)
)
# 12 √(ρ1 ρ2) over the image's area, which is the share that a rectangle covers
AREA = FeatureSpec("shape.area", 1, 0, 1 / 200, 0.18)
# eccentricity, and eccentricity × (cos 2θ, sin 2θ)
AXES = FeatureSpec("shape.axes", 3, (0, -1, -1), (1 / 250, 1 / 125, 1 / 125), 0.7)
CENTER = FeatureSpec("position.center", 2, 0, 1 / 250, 0.25)

# Per space: a bound on any value's size, and the scale at level 1.
_BTC = {
    "rgb": (256, 30), "nrgb": (1, 0.04), "hsv": (1, 0.12), "hsi": (1, 0.12), "xyz": (512, 30),
    "kekre-luv": (1024, 56), "kekre-ycgcb": (1024, 52), "ycbcr": (256, 18), "yuv": (256, 18),
    "yiq": (256, 18),
}  # fmt: skip


def btc_name(space: str, level: int) -> str:
    """The name of a BTC feature, which is also that of its method."""
    return f"btc:{space}:{level}"


def btc_spec(space: str, level: int) -> FeatureSpec:
    """The 3 × 2^level means of one space."""
    bound, scale = _BTC[space]
    scale *= math.sqrt(2 ** (level - 1))
    return FeatureSpec(btc_name(space, level), 3 * 2**level, -bound, bound / 2**15, scale, 2)


def whole_specs(recipe: Recipe) -> list[FeatureSpec]:
    """The whole-image features of a recipe."""
    return [btc_spec(space, level) for space in recipe.btc_spaces for level in BTC_LEVELS]


def region_specs(recipe: Recipe) -> list[FeatureSpec]:
    """The region features of a recipe."""
    return [COLOR_MEAN, TENSOR, AREA, AXES, CENTER]


def facets(recipe: Recipe) -> list[Facet]:
    """The facets that a recipe's regions have, with their default weights."""
    present = {spec.facet for spec in region_specs(recipe)}
    return [
        Facet(name=name, summary=summary, default_weight=1)
        for name, summary in FACETS.items()
        if name in present
    ]
