"""The named recipes, and the checks that any recipe must pass."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from intarsia.errors import require, require_range
from intarsia.v1.analysis_pb2 import Model, Recipe, SegmenterParameters

BTC_SPACES = (
    "rgb", "nrgb", "hsv", "hsi", "xyz", "kekre-luv", "kekre-ycgcb", "ycbcr", "yuv", "yiq",
)  # fmt: skip
DEFAULT_SPACE = "kekre-luv"
BTC_LEVELS = (1, 2, 3, 4)


class ModelSpec(NamedTuple):
    """A pretrained model that a recipe can name."""

    repository: str
    # Values in each of its tokens.
    width: int
    # The default side of its input, and the sides that it can take.
    size: int
    sizes: range
    knows_words: bool = False


MODELS = {
    "dinov2": ModelSpec("facebook/dinov2-small", 384, 168, range(56, 519, 14)),
    "siglip": ModelSpec("google/siglip-base-patch16-224", 768, 224, range(224, 225), True),
}

_PAPER_SEGMENTER = SegmenterParameters(
    long_side=128,
    clusters=5,
    rounds=4,
    spatial_weight=0.1,
    lightness_weight=0.5,
    min_area=0.01,
    merge_threshold=0,
)
_MERGING_SEGMENTER = SegmenterParameters(
    long_side=128,
    clusters=5,
    rounds=2,
    spatial_weight=0.4,
    lightness_weight=0.5,
    min_area=0.005,
    merge_threshold=0.5,
)
_SEGMENTER_RANGES = {
    "long_side": (16, 512),
    "clusters": (1, 32),
    "rounds": (1, 50),
    "spatial_weight": (0, 100),
    "lightness_weight": (0, 10),
    "min_area": (0.001, 0.5),
    "merge_threshold": (0, 1),
}
_NAMED = {
    "default": (_MERGING_SEGMENTER, "rich"),
    "paper": (_PAPER_SEGMENTER, "paper"),
}
NAMES = tuple(_NAMED)


def named(name: str = "default", btc_spaces: Sequence[str] = ()) -> Recipe:
    """The recipe of that name, with further BTC spaces or `all` of them."""
    require(name in _NAMED, "recipe", f"must be one of {', '.join(NAMES)}, not {name!r}")
    segmenter, descriptors = _NAMED[name]
    spaces = BTC_SPACES if "all" in btc_spaces else btc_spaces
    return completed(Recipe(segmenter=segmenter, descriptors=descriptors, btc_spaces=spaces))


def completed(recipe: Recipe) -> Recipe:
    """The recipe checked and in its one canonical form, with every default spelled out."""
    kinds = {descriptors for _, descriptors in _NAMED.values()}
    require(recipe.descriptors in kinds, "recipe.descriptors", f"must be one of {sorted(kinds)}")
    for space in recipe.btc_spaces:
        require_space(space, "recipe.btc_spaces")
    return Recipe(
        segmenter=completed_segmenter(recipe.segmenter, "recipe.segmenter"),
        descriptors=recipe.descriptors,
        btc_spaces=[s for s in BTC_SPACES if s == DEFAULT_SPACE or s in recipe.btc_spaces],
        model=completed_model(recipe.model) if recipe.HasField("model") else None,
    )


def completed_model(model: Model) -> Model:
    """The model checked, with its default input size if it has none."""
    require(model.name in MODELS, "model.name", f"must be one of {', '.join(MODELS)}")
    spec = MODELS[model.name]
    size, sizes = model.input_size or spec.size, spec.sizes
    problem = f"must be from {sizes[0]} to {sizes[-1]}, in steps of {sizes.step}"
    require(size in sizes, "model.input_size", problem)
    return Model(name=model.name, weights=model.weights, input_size=size)


def completed_segmenter(given: SegmenterParameters, field: str) -> SegmenterParameters:
    """The parameters checked, with the paper recipe's values where they are unset."""
    parameters = SegmenterParameters()
    parameters.CopyFrom(_PAPER_SEGMENTER)
    parameters.MergeFrom(given)
    for name in _SEGMENTER_RANGES:
        require_parameter(name, getattr(parameters, name), f"{field}.{name}")
    return parameters


def require_parameter(name: str, value: float, field: str) -> None:
    """Raise InvalidArgument unless the value is in the range of that segmenter parameter."""
    require_range(value, field, *_SEGMENTER_RANGES[name])


def require_space(space: str, field: str) -> None:
    """Raise InvalidArgument unless this is one of the ten colour spaces."""
    problem = f"{space!r} is no colour space; choose from {', '.join(BTC_SPACES)}"
    require(space in BTC_SPACES, field, problem)


def fingerprint(recipe: Recipe) -> str:
    """A short name for a completed recipe, under which stores file its vectors."""
    return hashlib.sha256(recipe.SerializeToString(deterministic=True)).hexdigest()[:12]


def summary(recipe: Recipe) -> str:
    """The recipe in a few words."""
    name = next(
        (name for name, parts in _NAMED.items() if parts == (recipe.segmenter, recipe.descriptors)),
        "custom",
    )
    model = f", model {recipe.model.name}" if recipe.model.name else ""
    return f"{name}{model}, BTC in {', '.join(recipe.btc_spaces)}"
