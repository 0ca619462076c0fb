"""The collection's codes, as learning reads them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from intarsia.domain.codes import REGIONS, Layout, Parts
from intarsia.domain.features import MEANING, Array
from intarsia.errors import require
from intarsia.matching.ranking.explain import Found
from intarsia.matching.ranking.plan import Plan
from intarsia.matching.stores.base import Store
from intarsia.matching.stores.facts import Conditions

_SAMPLE = 256


@dataclass(frozen=True, eq=False)
class Pictures:
    """Some images' words and what their regions show, in natural units."""

    ids: list[str]
    words: Array
    # A row for each region, and the first row of each image.
    meanings: Array
    starts: Array

    @classmethod
    def of(cls, layout: Layout, parts: dict[str, Parts]) -> Pictures:
        name, rows = layout.text_feature, [layout.rows_in(own) for own in parts.values()]
        words = layout.whole.values_of(name, [layout.whole_in(p, name) for p in parts.values()])
        every = np.concatenate([np.empty((0, layout.regions.width), np.uint8), *rows])
        meanings = layout.regions.values_of(MEANING, every[:, layout.regions.slices[MEANING]])
        return cls(list(parts), words, meanings, np.cumsum([0, *map(len, rows)])[:-1])


class Evidence:
    """Reads a store, and remembers a sample of it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._sample: tuple[object, Pictures] | None = None

    def best(self, plan: Plan, count: int) -> list[Found]:
        """In the whole collection, so that a filter never changes what a query means."""
        return self._store.nearest(plan, Conditions(), 0, count)

    def read(self, layout: Layout, ids: Sequence[str], whole: Sequence[str]) -> dict[str, Parts]:
        """Of the images that exist, in order: the parts with regions and these whole features."""
        keys = dict.fromkeys(piece.key for n in (REGIONS, *whole) for piece in layout.pieces[n])
        found = self._store.read(ids, list(keys))
        return {i: found[i].parts for i in ids if i in found}

    def with_words(self, layout: Layout, ids: Sequence[str]) -> dict[str, Parts]:
        """`read`, for the images whose words have been made."""
        key = layout.pieces[layout.text_feature][0].key
        found = self.read(layout, ids, [layout.text_feature])
        return {image_id: parts for image_id, parts in found.items() if key in parts}

    def sample(self, layout: Layout) -> Pictures:
        """The images with words whose ids come first: random, yet the same in every store."""
        ids = self._store.first_ids(layout.pieces[layout.text_feature][0].key, _SAMPLE)
        if not (held := self._sample) or held[0] != (layout.keys, ids):
            pictures = Pictures.of(layout, self.with_words(layout, ids))
            held = self._sample = (layout.keys, ids), pictures
        return held[1]


class Memory:
    """What a search learns on its first page, and takes from its token on later ones."""

    def __init__(self, learnt: Sequence[bytes]) -> None:
        self._earlier, self.learnt = iter(learnt), list[bytes]()

    def recall(self, size: int, learn: Callable[[], Array]) -> Array:
        """`size` codes of a byte each."""
        data = next(self._earlier, None) or np.rint(learn()).astype(np.uint8).tobytes()
        require(len(data) == size, "page_token", "belongs to another search")
        self.learnt.append(data)
        return np.frombuffer(data, np.uint8).astype(np.float64)
