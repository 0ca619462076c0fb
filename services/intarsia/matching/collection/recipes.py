"""Choosing a collection's recipe, and the steps of a reindex."""

from intarsia.domain.codes import layout_of
from intarsia.domain.wording import summary
from intarsia.errors import FailedPrecondition
from intarsia.matching.stores.base import RecipeBook, Store
from intarsia.v1.analysis_pb2 import Recipe
from intarsia.v1.collection_pb2 import SetRecipeRequest
from intarsia.v1.matching_pb2 import Recipes


def set_recipe(store: Store, book: RecipeBook, request: SetRecipeRequest) -> Recipe:
    """Returns the request's recipe, completed."""
    recipe, both = book.complete(request.recipe), store.recipes()
    wanted = Recipes(current=recipe)
    if request.HasField("postponed"):
        # Someone may have chosen a recipe, or added images, since the models failed to come.
        if both.current != request.postponed or store.count():
            return recipe
        wanted.postponed.CopyFrom(both.current)
    elif layout_of(recipe).keys == layout_of(both.current).keys:
        # Beginning a reindex to the current recipe calls off an unfinished one.
        if not request.step and both.HasField("next"):
            wanted.next.CopyFrom(both.next)
    elif store.count():
        if request.step == SetRecipeRequest.STEP_BEGIN:
            wanted.CopyFrom(both)
            wanted.next.CopyFrom(recipe)
        elif request.step != SetRecipeRequest.STEP_FINISH:
            raise FailedPrecondition(
                f"recipe: the collection uses ({summary(both.current)}), not "
                f"({summary(recipe)}); change it with `intarsia reindex`"
            )
    if wanted != both:
        store.set_recipes(both, wanted)
    return recipe
