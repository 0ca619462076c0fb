"""Recipes, absences and removals in a few words."""

from intarsia.domain.locations import joined, shown
from intarsia.v1.analysis_pb2 import Recipe
from intarsia.v1.collection_pb2 import Away, Removal, Source

_NAMES = {("rich", True): "default", ("paper", False): "paper"}
CANNOT_FETCH = "model: cannot fetch"
WITHOUT_MODELS = (
    "The models could not be fetched, so pictures match by their looks alone. "
    "A later run adds the models by itself."
)


def name_of(recipe: Recipe) -> str:
    return _NAMES.get((recipe.descriptors, recipe.segmenter.merge_threshold > 0), "custom")


def summary(recipe: Recipe) -> str:
    """Such as `default, model dinov2 at 168 px, words, BTC in kekre-luv`."""
    model = recipe.model
    models = [f"model {model.name} at {model.input_size} px"] if model.name else []
    usual = len(recipe.btc_spaces) + 2 + len(models)
    further = [extractor.name for extractor in recipe.extractors[usual:]]
    return ", ".join([name_of(recipe), *models, *further, f"BTC in {', '.join(recipe.btc_spaces)}"])


def absence_in_words(source: Source, part: Away) -> str:
    """Such as `/photos/nas holds no files, so 50 pictures are kept as away`."""
    pictures = "1 picture is" if part.files == 1 else f"{part.files:,} pictures are"
    return f"{shown(joined(source.root, part.path))} {part.reason}, so {pictures} kept as away"


def removal_in_words(source: Source, removal: Removal) -> str:
    """Such as `*.bak in /photos`, or a removed folder's address."""
    folder = shown(joined(source.root, removal.path))
    return f"{removal.pattern} in {folder}" if removal.pattern else folder


def file_size(size: int) -> str:
    if size < 10**6:
        return f"{max(1, round(size / 1e3))} kB"
    return f"{size / 1e6:.1f} MB" if size < 10**9 else f"{size / 1e9:,.1f} GB"
