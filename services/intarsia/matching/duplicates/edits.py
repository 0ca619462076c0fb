"""Pairs of images that are versions of one picture: cropped, captioned, toned or tilted."""

import functools
from concurrent.futures import ThreadPoolExecutor

from intarsia.compute import cores
from intarsia.domain.codes import layout_of
from intarsia.domain.limits import MAX_PAGE
from intarsia.imaging.versions import View, version_in
from intarsia.matching.duplicates.proposing import Pair, pair_of, thumbnail_in
from intarsia.matching.duplicates.survey import Survey
from intarsia.matching.ranking.plan import Plan, whole_term
from intarsia.matching.stores.base import Store
from intarsia.matching.stores.facts import Conditions
from intarsia.v1.collection_pb2 import DuplicateGroup

_NEIGHBOURS, _VIEWS_KEPT = 6, 512


class Edits:
    """Between the images that meet two conditions. Used by one thread at a time."""

    def __init__(self, store: Store, first: Conditions, second: Conditions) -> None:
        self._store, self._first, self._second = store, first, second
        self._asked: set[str] = set()
        # The agreement of each pair that was compared; 0 for different pictures.
        self._scores: dict[Pair, float] = {}

    def find(self, survey: Survey) -> list[DuplicateGroup]:
        survey.begin("Listing pictures")
        sides = dict.fromkeys([(self._first, self._second), (self._second, self._first)])
        # The side with fewer images asks.
        ids, others = min(
            ((self._ids(own), other) for own, other in sides), key=lambda s: len(s[0])
        )
        new = [image_id for image_id in ids if image_id not in self._asked]
        survey.begin("Looking for edited versions", len(new))
        view = functools.lru_cache(_VIEWS_KEPT)(self._view)

        def ask(image_id: str) -> None:
            survey.step()
            for other in self._neighbours(image_id, others):
                if other != image_id and (pair := pair_of(image_id, other)) not in self._scores:
                    one, two = map(view, pair)
                    found = version_in(one, two) if one and two else None
                    self._scores[pair] = found.agreement if found else 0
            self._asked.add(image_id)

        with ThreadPoolExecutor(cores.available(), "edits") as pool:
            list(pool.map(ask, new))
        proven = {pair: score for pair, score in self._scores.items() if score}
        images = survey.images({image_id for pair in proven for image_id in pair})
        return [
            DuplicateGroup(images=sorted(both, key=lambda i: -i.width * i.height), score=score)
            for pair, score in proven.items()
            if len(both := [images[i] for i in pair if i in images]) == len(pair)
        ]

    def _ids(self, conditions: Conditions) -> list[str]:
        ids, after = list[str](), None
        while images := self._store.listing(conditions, "indexed", after, MAX_PAGE):
            ids, after = ids + [image.id for image in images], images[-1]
        return ids

    def _neighbours(self, image_id: str, among: Conditions) -> list[str]:
        layout = layout_of(self._store.recipes().current)
        name = layout.auto_feature
        if not (found := self._store.read([image_id], [layout.pieces[name][0].key])):
            return []
        term = whole_term(name, layout.whole_in(found[image_id].parts, name), layout, 1)
        nearest = self._store.nearest(Plan(layout, [term]), among, 0, _NEIGHBOURS + 1)
        return [entry.image.id for entry in nearest]

    def _view(self, image_id: str) -> View | None:
        found = self._store.read([image_id], thumbnail=True)
        image = thumbnail_in(found[image_id].thumbnail) if found else None
        return View.of(image) if image else None
