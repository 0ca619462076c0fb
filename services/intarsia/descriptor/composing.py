"""From the choices in a Recipe to its list of extractors."""

from intarsia.descriptor import installed
from intarsia.descriptor.models.published import MODELS, completed_model
from intarsia.domain.methods import BTC_SPACES, DEFAULT_SPACE, require_space
from intarsia.errors import require, require_range
from intarsia.v1.analysis_pb2 import Extractor, Model, Recipe

# The extractor that each value of `Recipe.descriptors` stands for.
_DESCRIPTORS = {"paper": "paper-regions", "rich": "appearance"}
_MAX_EXTRACTORS = 64


def spaces_of(recipe: Recipe) -> list[str]:
    """The recipe's BTC spaces, checked and in their usual order."""
    for space in recipe.btc_spaces:
        require_space(space, "recipe.btc_spaces")
    return [space for space in BTC_SPACES if space in (DEFAULT_SPACE, *recipe.btc_spaces)]


def extractors_of(recipe: Recipe) -> list[Extractor]:
    """Those that `btc_spaces`, `descriptors` and `model` choose, then any further ones.

    One that the recipe declares in full stays as it is, whatever is installed.
    """
    problem = f"must be one of {', '.join(_DESCRIPTORS)}"
    require(recipe.descriptors in _DESCRIPTORS, "recipe.descriptors", problem)
    require_range(len(recipe.extractors), "number of recipe.extractors", 0, _MAX_EXTRACTORS)
    listed = {extractor.name: extractor for extractor in recipe.extractors}
    spaces = (f"btc:{space}" for space in spaces_of(recipe))
    names = [*spaces, "signature", _DESCRIPTORS[recipe.descriptors]]
    # A recipe that only makes a choice means the first version, and always will.
    chosen = [_declared(listed.get(name) or Extractor(name=name, version=1)) for name in names]
    if recipe.HasField("model"):
        model = completed_model(recipe.model)
        given = listed.get(model.name) or Extractor(name=model.name, version=1)
        chosen.append(_declared(given, model))
    return [*chosen, *(_declared(e) for name, e in listed.items() if not is_usual(name))]


def is_usual(name: str) -> bool:
    """Whether an extractor comes and goes with a recipe's choices."""
    return name in ("signature", *_DESCRIPTORS.values(), *MODELS) or name.startswith("btc:")


def _declared(given: Extractor, model: Model | None = None) -> Extractor:
    if (given.whole or given.regions) and model in (None, given.model):
        return given
    extractor = installed.find(given.name, given.version)
    if extractor.model:
        model = completed_model(model or (given.model if given.model.name else extractor.model))
    return extractor.declaration(model)
