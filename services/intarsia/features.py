"""The one table of facets and features: their ranges, steps and fixed scales.

A value is kept as a whole number of steps above its `low`, and that is the descriptor: every store
and the scan see the same numbers. A difference of one `scale` is a distance of 1, set so that two
unrelated photos are about 2 apart in each facet and 4 apart by each whole-image method.

All of this is part of the store's format. A change needs a new name in `Recipe.descriptors`.
"""

import math
from dataclasses import dataclass, replace

from intarsia.recipes import BTC_LEVELS, DEFAULT_SPACE, MODELS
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
    # False for one that no search ranks by.
    is_ranked: bool = True

    @property
    def facet(self) -> str:
        return self.name.partition(".")[0]


FACETS = {
    "semantic": "what it shows",
    "color": "its colours",
    "texture": "how rough, and in which direction",
    "shape": "its size, and how it is stretched",
    "position": "where it is in the picture",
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
# The `rich` descriptors: projections of histograms. LOOK is the whole-image method `auto`.
PALETTE = FeatureSpec("color.palette", 12, -2, 1 / 64, 1.1)
PATTERNS = FeatureSpec("texture.patterns", 24, -2, 1 / 64, 1)
LOOK = FeatureSpec("look", 80, -4, 1 / 32, 1)
# Beside those, the paper's colour and texture only settle close calls.
_RICH_COLOR_MEAN = replace(COLOR_MEAN, scale=40)
_RICH_TENSOR = replace(TENSOR, scale=(25, 1.5, 2, 2))
# L* on an 8 × 8 grid, for finding duplicates
SIGNATURE = FeatureSpec("signature", 64, 0, 0.4, 1, is_ranked=False)

# With a model: a region's mean token, projected; and the whole image's vector. Both have length 1.
MEANING = FeatureSpec("semantic.tokens", 128, -1, 1 / 128, 0.7)
SUBJECT = "subject"
# The words of a query, as a vector that compares with SUBJECT. It is never stored.
TEXT = "text"

_DEFAULT_WEIGHTS = {
    "paper": {},
    "rich": {"color": 0.75, "shape": 0.1, "position": 0.25},
    "model": {"semantic": 2, "color": 0.05, "texture": 0.05, "shape": 0, "position": 0},
}
_PAINTED = ("color", "shape", "position")
# Paint gives only a mean colour, which the rich descriptors count for little.
_PAINTED_WEIGHTS = {"paper": {}, "rich": {"color": 4}}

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
    btc = [btc_spec(space, level) for space in recipe.btc_spaces for level in BTC_LEVELS]
    specs = [*btc, SIGNATURE, *([LOOK] if recipe.descriptors == "rich" else [])]
    if recipe.model.name:
        specs.append(FeatureSpec(SUBJECT, MODELS[recipe.model.name].width, -0.64, 1 / 200, 0.33))
    return specs


def auto_feature(recipe: Recipe) -> str:
    """The best whole-image feature that a recipe has."""
    if recipe.model.name:
        return SUBJECT
    return LOOK.name if recipe.descriptors == "rich" else btc_name(DEFAULT_SPACE, BTC_LEVELS[-1])


def region_specs(recipe: Recipe) -> list[FeatureSpec]:
    """The region features of a recipe."""
    looks = [COLOR_MEAN, TENSOR]
    if recipe.descriptors == "rich":
        looks = [_RICH_COLOR_MEAN, PALETTE, _RICH_TENSOR, PATTERNS]
    return [*looks, AREA, AXES, CENTER, *([MEANING] if recipe.model.name else [])]


def facets(recipe: Recipe) -> list[Facet]:
    """The facets that a recipe's regions have, with their default weights."""
    weights = _DEFAULT_WEIGHTS["model" if recipe.model.name else recipe.descriptors]
    painted = _PAINTED_WEIGHTS[recipe.descriptors]
    present = {spec.facet for spec in region_specs(recipe)}
    return [
        Facet(
            name=name,
            summary=summary,
            default_weight=weights.get(name, 1),
            painted_weight=painted.get(name, 1) if name in _PAINTED else 0,
        )
        for name, summary in FACETS.items()
        if name in present
    ]
