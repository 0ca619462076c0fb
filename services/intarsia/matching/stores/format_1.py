"""What both stores' migrations from format 1 share.

Format 1 kept an image's packed codes and its label map under a hash of the whole recipe, and a
source's removed folders within the source.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from intarsia.domain.codes import Layout, layout_of
from intarsia.matching.stores import ledger
from intarsia.matching.stores.base import Entry, RecipeBook
from intarsia.matching.stores.edits import lacking_parts
from intarsia.v1.collection_pb2 import Source
from intarsia.v1.matching_pb2 import Recipes


class Analysis1(NamedTuple):
    """One analysis as format 1 kept it."""

    recipe: str
    codes: bytes
    labels: bytes
    from_thumbnail: bool


class Upgrade:
    """Turns what a store of format 1 holds into format 2, given its recipes."""

    def __init__(self, old: Recipes, book: RecipeBook) -> None:
        self.recipes = Recipes()
        # By the name that format 1 gave each, the current recipe first.
        self.layouts: dict[str, Layout] = {}
        for field, recipe in old.ListFields():
            getattr(self.recipes, field.name).CopyFrom(whole := book.complete(recipe))
            name = hashlib.sha256(recipe.SerializeToString(deterministic=True)).hexdigest()[:12]
            self.layouts[name] = layout_of(whole)

    def parts(self, analyses: Iterable[Analysis1]) -> dict[str, bytes]:
        """One image's parts. Where its two analyses share one, the current recipe's stays."""
        by_recipe, parts = {a.recipe: a for a in analyses}, dict[str, bytes]()
        for name, layout in self.layouts.items():
            if analysis := by_recipe.get(name):
                labels = {layout.labels_key: bytes([analysis.from_thumbnail]) + analysis.labels}
                parts |= lacking_parts(parts, layout.split(analysis.codes) | labels, [layout])
        return parts


def entries_for(entry: Entry) -> Iterator[Entry]:
    """What one entry of the ledger becomes."""
    if entry.group != ledger.SOURCES:
        yield entry
        return
    source = Source.FromString(entry.value)
    yield ledger.of_source(source)
    for path in source.removed_paths:
        yield ledger.of_removal(ledger.folder_removal(source.id, path))
