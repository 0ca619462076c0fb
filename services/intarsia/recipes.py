"""The named recipes, ways to change one, and how any is completed to its list of extractors."""

from collections.abc import Sequence

from intarsia.descriptor import composing
from intarsia.descriptor.models.published import MODELS, completed_model
from intarsia.domain.codes import layout_of
from intarsia.domain.methods import BTC_LEVELS, BTC_SPACES, DEFAULT_SPACE
from intarsia.domain.wording import name_of, summary
from intarsia.errors import require
from intarsia.segmentation import parameters
from intarsia.v1.analysis_pb2 import Extractor, Model, Recipe

__all__ = [
    "BTC_LEVELS", "BTC_SPACES", "DEFAULT_SPACE", "MODELS", "NAMES", "best_for", "completed",
    "detail_of", "further_of", "models_of", "name_of", "named", "summary", "with_further",
    "with_models", "with_spaces",
]  # fmt: skip

# Each name's segmenter, descriptors and models.
_NAMED = {
    "default": (parameters.MERGING, "rich", "siglip"),
    "paper": (parameters.PAPER, "paper", "none"),
}
NAMES = tuple(_NAMED)
# The extractors that each choice of models adds.
_THINGS, _WORDS = "dinov2", "words"
_MODEL_EXTRACTORS = {"none": (), "dinov2": (_THINGS,), "siglip": (_THINGS, _WORDS)}
# The side of DINOv2's input.
_DETAILS = {"normal": 168, "high": 336}


def named(
    name: str = "default",
    btc_spaces: Sequence[str] = (),
    *,
    model: str | None = None,
    detail: str = "normal",
) -> Recipe:
    """The recipe of that name, with further BTC spaces or `all`. See `with_models` for the rest."""
    require(name in _NAMED, "recipe", f"must be one of {', '.join(NAMES)}, not {name!r}")
    segmenter, descriptors, usual_model = _NAMED[name]
    recipe = with_spaces(Recipe(segmenter=segmenter, descriptors=descriptors), btc_spaces)
    return with_models(recipe, model or usual_model, detail)


def best_for(recipe: Recipe) -> Recipe:
    """Today's recipe of the same name, with the same detail, spaces and further extractors."""
    name = "default" if recipe.descriptors == _NAMED["default"][1] else "paper"
    model = None if name == "default" else models_of(recipe)
    best = named(name, recipe.btc_spaces, model=model, detail=detail_of(recipe))
    return with_further(best, further_of(recipe))


def with_models(recipe: Recipe, model: str, detail: str = "normal") -> Recipe:
    """With `none`; `dinov2`, for things; or `siglip`, for words too. `detail` may be `high`."""
    require(model in _MODEL_EXTRACTORS, "model", f"must be one of {', '.join(_MODEL_EXTRACTORS)}")
    require(detail in _DETAILS, "detail", f"must be one of {', '.join(_DETAILS)}")
    kept = [e for e in recipe.extractors if e.name not in (*MODELS, _WORDS)]
    changed = _with_extractors(
        recipe, [*(Extractor(name=n) for n in _MODEL_EXTRACTORS[model]), *kept]
    )
    changed.ClearField("model")
    if model != "none":
        changed.model.CopyFrom(Model(name=_THINGS, input_size=_DETAILS[detail], int8=True))
    if recipe.segmenter.merge_threshold and (model != "none" or recipe.segmenter.HasField("model")):
        changed.segmenter.CopyFrom(parameters.MERGING if model == "none" else parameters.THINGS)
    return completed(changed)


def with_spaces(recipe: Recipe, btc_spaces: Sequence[str]) -> Recipe:
    """With BTC in these colour spaces, or `all`, besides the default one."""
    changed = _with_extractors(recipe, recipe.extractors)
    changed.btc_spaces[:] = BTC_SPACES if "all" in btc_spaces else btc_spaces
    return completed(changed)


def with_further(recipe: Recipe, names: Sequence[str]) -> Recipe:
    """With these installed extractors, and no others, besides the usual ones."""
    dropped, held = set(further_of(recipe)) - set(names), {e.name for e in recipe.extractors}
    kept = [extractor for extractor in recipe.extractors if extractor.name not in dropped]
    return completed(
        _with_extractors(recipe, kept + [Extractor(name=n) for n in names if n not in held])
    )


def models_of(recipe: Recipe) -> str:
    """The choice of `with_models` that a recipe answers to."""
    if any(extractor.text_feature for extractor in recipe.extractors):
        return "siglip"
    return recipe.model.name or "none"


def detail_of(recipe: Recipe) -> str:
    return "high" if recipe.model.input_size >= _DETAILS["high"] else "normal"


def further_of(recipe: Recipe) -> list[str]:
    """The names of the extractors that no other choice stands for."""
    return [
        e.name for e in recipe.extractors if not composing.is_usual(e.name) and e.name != _WORDS
    ]


def completed(recipe: Recipe) -> Recipe:
    """The recipe checked and in its one canonical form, with every default spelled out."""
    whole = Recipe(
        extractors=composing.extractors_of(recipe),
        descriptors=recipe.descriptors,
        btc_spaces=composing.spaces_of(recipe),
        model=completed_model(recipe.model) if recipe.HasField("model") else None,
        segmenter=recipe.segmenter,
    )
    makers = [extractor.model for extractor in whole.extractors if extractor.makes_tokens]
    require(len(makers) <= 1, "recipe", "may keep the tokens of one model only")
    if whole.segmenter.HasField("model") and makers:
        whole.segmenter.model.CopyFrom(makers[0])
    elif whole.segmenter.HasField("model"):
        whole.segmenter.CopyFrom(parameters.MERGING)
    whole.segmenter.CopyFrom(parameters.completed(whole.segmenter, "recipe.segmenter"))
    layout_of(whole)  # Checks the features.
    return whole


def _with_extractors(recipe: Recipe, extractors: Sequence[Extractor]) -> Recipe:
    changed = Recipe.FromString(recipe.SerializeToString())
    changed.ClearField("extractors")
    changed.extractors.extend(extractors)
    return changed
