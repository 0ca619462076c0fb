"""From the options about analysis to a recipe."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from intarsia_gateway.cli.options import Options, wiring_of

if TYPE_CHECKING:
    from intarsia.client import Client
    from intarsia.v1.analysis_pb2 import Model, Recipe

    LoadModel = Callable[[Model], Model]


def recipe_of(options: Options, base: "Recipe", load_model: "LoadModel") -> "Recipe":
    """`base`, changed as far as the options say. A model is loaded now, before anything changes."""
    from intarsia import recipes

    spaces = (options.get("btc_spaces") or "").replace(",", " ").split()
    recipe = recipes.named(options.get("recipe") or "default", spaces or base.btc_spaces)
    if not options.get("recipe"):
        recipe.segmenter.CopyFrom(base.segmenter)
        recipe.descriptors = base.descriptors
    name = options["model"] or base.model.name or "none"
    if name == "none":
        if options["model_folder"]:
            raise click.UsageError("--model-folder needs --model.")
        return recipe
    recipe.model.name = name
    if name == base.model.name:
        recipe.model.input_size = base.model.input_size
        recipe.model.weights = "" if options["model"] else base.model.weights
    with _model_linked(options, name):
        recipe.model.CopyFrom(load_model(recipe.model))
    return recipe


@contextlib.contextmanager
def _model_linked(options: Options, name: str) -> Iterator[None]:
    """Remember --model-folder as a link in the data folder, unless the model fails to load."""
    from intarsia.wiring import MODEL_FOLDER

    link = wiring_of(options).data / MODEL_FOLDER / name
    before = link.readlink() if link.is_symlink() else None

    def point_at(folder: Path | None) -> None:
        if options["model_folder"] and options["model_folder"] != link:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            if folder:
                link.symlink_to(folder)

    point_at(options["model_folder"])
    try:
        yield
    except BaseException:
        point_at(before)
        raise


def apply_recipe(client: "Client", options: Options) -> None:
    """Give an empty collection the recipe that the options name; refuse if it has another."""
    if any(options[name] for name in ("recipe", "btc_spaces", "model", "model_folder")):
        client.set_recipe(recipe_of(options, client.status().recipe, client.catalog.load_model))
