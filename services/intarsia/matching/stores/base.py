"""What Matching needs of a store. Stores keep and find; the rules live in Matching."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from intarsia.errors import FailedPrecondition, RecipeChanged
from intarsia.layout import layout_of
from intarsia.matching.facts import Conditions
from intarsia.matching.plan import Plan
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.matching_pb2 import Recipes

FORMAT_VERSION = 1


class Place(NamedTuple):
    """What identifies a location."""

    source: str
    path: bytes


class Note(NamedTuple):
    """A small record beside the images, such as a source or a skipped file. Keys are unique."""

    key: bytes
    group: str
    value: bytes


@dataclass
class Stored:
    """An image with its analysis by one recipe. Parts that were not asked for are empty."""

    image: Image
    recipe: str = ""
    codes: bytes = b""
    labels: bytes = b""
    thumbnail: bytes = b""
    from_thumbnail: bool = False


@dataclass
class Change:
    """What one write does."""

    # Each adds its locations to its image, taking them from any other image. One with codes also
    # adds that analysis, and, if it has a location, the image itself.
    puts: list[Stored] = field(default_factory=list)
    # An image goes with its last location.
    unlink: list[Place] = field(default_factory=list)
    delete: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    drop_notes: list[bytes] = field(default_factory=list)


class Found(NamedTuple):
    """A ranked image. In a search by regions: its codes, and each probe's region from 0."""

    image: Image
    codes: bytes
    cost: float
    regions: list[int]


class Store(Protocol):
    """Every method raises Unavailable, with the cause, where it cannot give a whole answer."""

    kind: str

    def recipes(self) -> Recipes:
        """The current recipe, and the next during a reindex."""

    def set_recipes(self, expected: Recipes, wanted: Recipes) -> None:
        """Change the recipes, and drop analyses by any other.

        RecipeChanged if they are not as expected; FailedPrecondition if an image would be left
        without an analysis by the current one.
        """

    def apply(self, change: Change) -> set[str]:
        """Make a change durable and visible. Returns the ids of puts that found no image.

        RecipeChanged if an analysis is by neither recipe, or a new image's not by the current one.
        """

    def having(self, image_ids: Collection[str], recipe: str) -> set[str]:
        """Those of the images that have an analysis by the recipe."""

    def read(self, image_ids: Sequence[str], recipe: str, thumbnail: bool) -> dict[str, Stored]:
        """Those of the images that exist, by id, each with its analysis if it has one."""

    def nearest(self, plan: Plan, conditions: Conditions, start: int, stop: int) -> list[Found]:
        """Places `start` to `stop` in the ranking of the images that meet the conditions."""

    def listing(
        self, conditions: Conditions, order: str, after: Image | None, count: int, lacking: str = ""
    ) -> list[Image]:
        """Images in `facts.date_sort_key` order; with `lacking`, those without that recipe."""

    def count(self) -> int:
        """The number of images."""

    def files(self, source: str, prefix: bytes) -> Iterator[list[tuple[bytes, str, str]]]:
        """Batches of path, stamp and image id, for a source's locations under a prefix."""

    def all_codes(self, recipe: str, span: slice) -> Iterator[list[tuple[str, bytes]]]:
        """Batches of id and a span of the packed codes, for every image."""

    def with_copies(self) -> list[str]:
        """The ids of the images that have more than one of `facts.separate_files`."""

    def get_notes(self, keys: Collection[bytes]) -> dict[bytes, Note]:
        """Those of the notes that exist."""

    def list_notes(self, group: str, start: bytes, stop: bytes, count: int) -> list[Note]:
        """A group's notes with start ≤ key < stop, in key order."""

    def count_notes(self, group: str) -> int:
        """The number of notes in a group."""

    def warm_up(self) -> None:
        """Do now what would make the first search slow."""

    def close(self) -> None:
        """Release files and connections."""


def end_of_prefix(prefix: bytes) -> bytes:
    """The least key above all that start with the prefix; for no prefix, above any real key."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else b"\xff" * 256


def fingerprints(recipes: Recipes) -> list[str]:
    """The fingerprint of the current recipe, and of the next if there is one."""
    both = [recipes.current, recipes.next] if recipes.HasField("next") else [recipes.current]
    return [layout_of(recipe).fingerprint for recipe in both]


def require_accepted(fingerprint: str, accepted: Collection[str]) -> None:
    """Raise RecipeChanged unless the fingerprint is among those that the store takes."""
    if fingerprint not in accepted:
        raise RecipeChanged("recipe: the collection uses another; analyse the image again")


def require_unchanged(expected: Recipes, actual: Recipes) -> None:
    """Raise RecipeChanged if someone else has changed the recipes."""
    if expected != actual:
        raise RecipeChanged("recipe: it was changed meanwhile; try again")


def outdated_images() -> FailedPrecondition:
    """The error for a switch of recipe that would leave images behind."""
    return FailedPrecondition("recipe: some images have no analysis by it yet")
