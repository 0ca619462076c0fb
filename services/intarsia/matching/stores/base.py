"""What Matching needs of a store. Stores keep and find; the rules live in Matching."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from intarsia.domain.codes import Layout, layout_of
from intarsia.domain.locations import Place
from intarsia.errors import FailedPrecondition, RecipeChanged, Unavailable
from intarsia.matching.ranking.explain import Found
from intarsia.matching.ranking.plan import Plan
from intarsia.matching.stores.facts import Conditions
from intarsia.v1.analysis_pb2 import Recipe
from intarsia.v1.collection_pb2 import Image, Location
from intarsia.v1.matching_pb2 import Recipes

FORMAT_VERSION = 2


class RecipeBook(NamedTuple):
    """What Matching needs of the installed extractors, which it does not know itself."""

    # The recipe of a new collection.
    first: Callable[[], Recipe]
    complete: Callable[[Recipe], Recipe]


class Entry(NamedTuple):
    """One record of the ledger, which holds all but images: see ledger.py. Keys are unique."""

    key: bytes
    group: str
    value: bytes


@dataclass
class Stored:
    """An image with parts of its analyses, by key. What was not asked for is left out."""

    image: Image
    parts: dict[str, bytes] = field(default_factory=dict)
    thumbnail: bytes = b""
    # For a put: its facts, and its parts and thumbnail if it has any, replace those held.
    replaces: bool = False


@dataclass
class Change:
    """What one write asks for. `edits.edit_for` says what it does to the images."""

    puts: list[Stored] = field(default_factory=list)
    # An image goes with its last location.
    unlink: list[Place] = field(default_factory=list)
    delete: list[str] = field(default_factory=list)
    # Each edits the location at a place, as that is at the moment of writing.
    patches: dict[Place, Callable[[Location], None]] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    drop_entries: list[bytes] = field(default_factory=list)


class Applied(NamedTuple):
    """The ids of the puts that found no image, and of those that brought one in."""

    missing: set[str]
    added: set[str]


class Store(Protocol):
    """Every method raises Unavailable, with the cause, where it cannot give a whole answer.

    An Image comes with its first MAX_LOCATIONS_SHOWN locations, and the count of all.
    """

    kind: str
    # Whether `transaction` keeps other writers out.
    isolates: bool

    def transaction(self) -> AbstractContextManager[object]:
        """Make the calls of this thread within it one change, as far as the store can."""

    def recipes(self) -> Recipes:
        """The current recipe, and the next during a reindex."""

    def set_recipes(self, expected: Recipes, wanted: Recipes) -> None:
        """Change the recipes, and drop the parts that neither has.

        RecipeChanged if they are not as expected; FailedPrecondition if an image would be left
        without a part that the current one requires.
        """

    def apply(self, change: Change) -> Applied:
        """Make a change durable and visible."""

    def having(self, image_ids: Collection[str]) -> set[str]:
        """Those of the images that exist."""

    def decoders(self, image_ids: Collection[str]) -> dict[str, int]:
        """The same, each with the version of the decoder that read it."""

    def read(
        self, image_ids: Sequence[str], keys: Sequence[str] = (), thumbnail: bool = False
    ) -> dict[str, Stored]:
        """Those of the images that exist, by id, each with those of the parts that it has."""

    def nearest(self, plan: Plan, conditions: Conditions, start: int, stop: int) -> list[Found]:
        """Places `start` to `stop` in the ranking of the images that meet the conditions."""

    def listing(
        self,
        conditions: Conditions,
        order: str,
        after: Image | None,
        count: int,
        lacking: Sequence[str] = (),
    ) -> list[Image]:
        """Images in `facts.date_sort_key` order; with `lacking`, those without one such part."""

    def all_ids(self, on_damage: Callable[[str], None]) -> Iterator[list[str]]:
        """Batches of the ids that can be read, oldest first unless there is damage to report."""

    def revision(self) -> object:
        """Changes whenever an image or its locations do."""

    def first_ids(self, key: str, count: int) -> list[str]:
        """The lowest ids of the images that have a part."""

    def count(self, lacking: str = "") -> int:
        """The number of images; with `lacking`, of those without that deferred part."""

    def count_meeting(self, conditions: Conditions) -> int:
        """The number of images that meet the conditions."""

    def term_names(self, count: int) -> list[str]:
        """The names that the locations' terms have."""

    def common_texts(self, name: str, count: int) -> list[tuple[str, int]]:
        """The commonest texts of the terms with this name, and how many locations have each."""

    def locations(self, image_id: str, after: Place | None, count: int) -> list[Location]:
        """An image's locations, ordered by source and path."""

    def holders(self, places: Sequence[Place]) -> dict[Place, tuple[str, Location]]:
        """The image id and the location at each of the places that has one."""

    def files(self, source: str, prefix: bytes) -> Iterator[list[tuple[bytes, str, str]]]:
        """Batches of path, stamp and image id, for a source's locations under a prefix.

        The caller may change the store between batches.
        """

    def all_parts(self, key: str) -> Iterator[list[tuple[str, bytes]]]:
        """Batches of id and one part, for every image that has it."""

    def with_copies(self) -> list[str]:
        """The ids of the images that have more than one of `facts.separate_files`."""

    def get_entries(self, keys: Collection[bytes]) -> dict[bytes, Entry]:
        """Those of the entries that exist."""

    def list_entries(self, group: str, start: bytes, stop: bytes, count: int) -> list[Entry]:
        """A group's entries with start ≤ key < stop, in key order."""

    def count_entries(self, group: str) -> int:
        """The number of entries in a group."""

    def warm_up(self) -> None:
        """Do now what would make the first search slow."""

    def close(self) -> None:
        """Release files and connections."""


class StoreDamaged(Unavailable):
    """What was asked for lies in a damaged part of the store."""


def end_of_prefix(prefix: bytes) -> bytes:
    """The least key above all that start with the prefix; for no prefix, above any real key."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1]) if stem else b"\xff" * 256


def all_locations(store: Store, image: Image) -> Sequence[Location]:
    """An image's locations, including those past the ones that it comes with."""
    if image.location_count <= len(image.locations):
        return image.locations
    return store.locations(image.id, None, 2**31)


def layouts_of(recipes: Recipes) -> list[Layout]:
    """The layout of the current recipe, and of the next if there is one."""
    both = [recipes.current, recipes.next] if recipes.HasField("next") else [recipes.current]
    return list(map(layout_of, both))


def keys_of(layouts: Sequence[Layout]) -> list[str]:
    """The keys of all their parts."""
    return list(dict.fromkeys(key for layout in layouts for key in layout.keys))


def require_current(plan: Plan, recipes: Recipes) -> None:
    """Raise RecipeChanged unless the plan is for the recipe that searches use."""
    current = layout_of(recipes.current)
    if plan.layout.required_keys != current.required_keys or set(plan.keys) - set(current.keys):
        raise other_recipe()


def require_unchanged(expected: Recipes, actual: Recipes) -> None:
    """Raise RecipeChanged if someone else has changed the recipes."""
    if expected != actual:
        raise RecipeChanged("recipe: it was changed meanwhile; try again")


def other_recipe() -> RecipeChanged:
    return RecipeChanged("recipe: the collection uses another; analyse the image again")


def outdated_images() -> FailedPrecondition:
    """The error for a switch of recipe that would leave images behind."""
    return FailedPrecondition("recipe: some images have no analysis by it yet")
