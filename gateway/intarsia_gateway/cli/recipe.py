"""From the options about analysis to a recipe."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from intarsia_gateway.cli import options
from intarsia_gateway.cli.options import setting

if TYPE_CHECKING:
    from intarsia.client import Client
    from intarsia.rpc.protocols import Descriptor
    from intarsia.v1.analysis_pb2 import Model, Recipe
    from intarsia.workflows.jobs import Observer

_NONE = "none"


@dataclass(frozen=True)
class Choice:
    """What the options say of the recipe. What they leave out stays as it is."""

    recipe: str | None = None
    model: str | None = None
    detail: str | None = None
    model_folder: Path | None = None
    btc_spaces: str | None = None
    extractor: tuple[str, ...] = ()

    def applied_to(self, base: Recipe, *, renews: bool = False) -> Recipe:
        """`base`, changed where the options differ from it, or with `renews` where they name it."""
        from intarsia import recipes

        recipe, model, detail = base, recipes.models_of(base), recipes.detail_of(base)
        if self.recipe and (self.recipe != recipes.name_of(base) or (renews and not self.model)):
            recipe = recipes.named(
                self.recipe, base.btc_spaces, model=self.model, detail=self.detail or detail
            )
            recipe = recipes.with_further(recipe, recipes.further_of(base))
        elif (
            self.model not in (None, model)
            or self.detail not in (None, detail)
            or (renews and self.model)
        ):
            recipe = recipes.with_models(base, self.model or model, self.detail or detail)
        if not recipe.HasField("model") and (self.model_folder or self.detail == "high"):
            raise click.UsageError("--model-folder and --detail need a model.")
        spaces = _extended(
            list(recipe.btc_spaces), (self.btc_spaces or "").replace(",", " ").split()
        )
        recipe = recipes.with_spaces(recipe, spaces)
        further = _extended(recipes.further_of(recipe), list(self.extractor))
        if renews:
            recipe = recipes.with_further(recipe, [n for n in further if n not in self.extractor])
        return recipes.with_further(recipe, further)

    def with_local_weights(
        self, recipe: Recipe, data: Path, load_model: Callable[[Model], Model]
    ) -> Recipe:
        """The recipe with the weights in --model-folder, which is remembered in the data folder."""
        from intarsia import recipes
        from intarsia.wiring import MODEL_FOLDER

        if not (self.model or self.model_folder):
            return recipe
        recipe = recipes.completed(recipe)
        users = [extractor.model for extractor in recipe.extractors if extractor.model.name]
        given = self._folders([model.name for model in users])
        for model in users:
            link = data / MODEL_FOLDER / model.name
            with _linked(link, given.get(model.name)):
                if os.path.lexists(link):
                    model.weights = ""
                    model.CopyFrom(load_model(model))
        if users:
            recipe.model.CopyFrom(users[0])
        return recipes.completed(recipe)

    def _folders(self, names: list[str]) -> dict[str, Path]:
        """The folder holds the files of the model that --model names, or a folder for each."""
        if not (folder := self.model_folder):
            return {}
        if found := {name: folder / name for name in names if (folder / name).is_dir()}:
            return found
        if self.model in names:
            return {self.model or "": folder}
        raise click.UsageError(f"--model-folder needs --model, or to hold {' and '.join(names)}.")


recipe_name = setting(
    "--recipe",
    "`default` is our best; `paper` is the two papers' methods and nothing else.",
    type=click.Choice(["default", "paper"]),
)
_MODELS = (
    setting(
        "--model",
        "dinov2 knows things; siglip, the default, adds words to that; none needs no download.",
        type=click.Choice(["dinov2", "siglip", _NONE]),
    ),
    setting(
        "--detail",
        "`high` finds smaller things, and is slower.",
        type=click.Choice(["normal", "high"]),
    ),
    setting(
        "--model-folder",
        "Take the models from this folder, not from the hub. It is remembered.",
        type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    ),
)
model_choice = options.gathered("choice", Choice, recipe_name, *_MODELS)
choice = options.gathered(
    "choice",
    Choice,
    recipe_name,
    *_MODELS,
    setting(
        "--btc-spaces",
        "Also keep BTC in these colour spaces, separated by commas; `all`; or `none` to drop them.",
        metavar="SPACES",
    ),
    setting(
        "--extractor", "Also run this extractor; `none` drops them.", metavar="NAME", multiple=True
    ),
)


def apply(client: Client, given: Choice, *, fetches: bool = True) -> None:
    """Give an empty collection the recipe that the options name; refuse if it has another."""
    from intarsia_gateway.forms.progress import ProgressBar

    if given == Choice():
        return
    status = client.status()
    is_waiting = status.HasField("postponed_recipe") and given.model != _NONE
    base = status.postponed_recipe if is_waiting else status.recipe
    recipe = given.with_local_weights(
        given.applied_to(base), client.data, client.catalog.load_model
    )
    if given.model and fetches and not status.images:
        # A model that was asked for by name is not done without.
        with ProgressBar("Fetching") as bar:
            client.models.fetch((e for e in recipe.extractors if not e.deferred), bar)
    if recipe != base or given.model == _NONE:
        client.set_recipe(recipe)


def ready(given: Choice, name: str, data: Path, descriptor: Descriptor, bar: Observer) -> Recipe:
    """A named recipe for work outside any collection, with its first model fetched."""
    from intarsia import recipes

    recipe = recipes.named(name, model=given.model, detail=given.detail or "normal")
    recipe = given.with_local_weights(recipe, data, descriptor.load_model)
    for progress in descriptor.fetch_model(recipe.model) if recipe.HasField("model") else ():
        bar.fetching(progress)
    return recipe


def _extended(held: list[str], given: list[str]) -> list[str]:
    return [name for name in (given if _NONE in given else held + given) if name != _NONE]


@contextlib.contextmanager
def _linked(link: Path, folder: Path | None) -> Iterator[None]:
    """Point the link at the folder, if there is one, and back again if the block fails."""
    before = link.readlink() if link.is_symlink() else None

    def point_at(target: Path | None) -> None:
        if folder and folder != link.parent.resolve() / link.name:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            if target:
                link.symlink_to(target)

    point_at(folder)
    try:
        yield
    except BaseException:
        point_at(before)
        raise
