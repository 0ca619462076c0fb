"""Made-up codes of the default recipe, and plans that search them."""

import numpy as np

from intarsia import recipes
from intarsia.domain.codes import layout_of
from intarsia.matching.ranking import tables
from intarsia.matching.ranking.aim import aim_of
from intarsia.matching.ranking.plan import plans_of
from intarsia.matching.stores.base import Change, RecipeBook, Stored
from intarsia.matching.stores.facts import Conditions
from intarsia.v1.analysis_pb2 import Feature
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.matching_pb2 import Probe, RankRequest
from intarsia.v1.query_pb2 import Query, QueryRegion

LAYOUT = layout_of(recipes.named())
(WORDS,) = LAYOUT.deferred_keys
BOOK = RecipeBook(recipes.named, lambda recipe: recipe)


class Collection:
    """Pictures in clusters, as photos are, with columns of uneven spread."""

    def __init__(self, store, seed):
        self.random, self.store, self.parts = np.random.default_rng(seed), store, {}
        self._kinds = [
            self.random.normal(size=(12, width)) * self.random.gamma(2, 3, width) + 128
            for width in (LAYOUT.whole.width, LAYOUT.regions.width)
        ]

    def codes(self, regions):
        whole, rows = (
            (self.random.choice(kinds, count) + self.random.normal(0, 3, (count, kinds.shape[1])))
            for kinds, count in zip(self._kinds, (1, regions), strict=True)
        )
        record = np.empty(1, LAYOUT.whole_record)
        for name, part in LAYOUT.whole.slices.items():
            record[name] = whole[:, part].clip(0, 255)
        return record.tobytes() + rows.clip(0, 255).astype(np.uint8).tobytes()

    def add(self, count, without=""):
        """Returns what was held back."""
        puts, later = [], {}
        for _ in range(count):
            image = Image(id=self.random.bytes(16).hex(), width=int(self.random.integers(1, 100)))
            image.locations.add(source="made", path=image.id.encode(), address=image.id)
            parts = LAYOUT.split(self.codes(self.random.integers(1, 7)))
            parts |= {LAYOUT.labels_key: b"\0", LAYOUT.tokens_key: b"\0"}
            later[image.id], self.parts[image.id] = parts.pop(without, b""), parts
            puts.append(Stored(image, dict(parts)))
        self.store.apply(Change(puts=puts))
        return later

    def plan(self, wanted=0, unwanted=0, words=False, layout=LAYOUT, **asked):
        example = layout.join(LAYOUT.split(self.codes(wanted + unwanted + 2)))
        rows = layout.region_codes(example)[2:]
        regions = [QueryRegion(unwanted=n >= wanted) for n in range(len(rows))]
        request = RankRequest(
            query=Query(regions=regions, text="words" * words, **asked),
            probes=[Probe(codes=row.tobytes()) for row in rows],
        )
        if words:
            # Far from every picture, as real words are.
            text = self.random.normal(size=768)
            request.whole.append(Feature(name="text", values=text / np.linalg.norm(text)))
        else:
            request.example.CopyFrom(layout.describe(example))
        (plan,) = plans_of(aim_of(request, layout))
        return plan

    def exact(self, plan, count, among=None):
        """Id, cost and regions of the best, by the scan of all codes."""
        ids = list(among or self.parts)
        ranked = tables.rank_parts(plan, ids, [self.parts[i] for i in ids], count)
        return [(ids[entry.slot], entry.cost, entry.regions) for entry in ranked]

    def found(self, plan, count, conditions=None):
        hits = self.store.nearest(plan, conditions or Conditions(), 0, count)
        return [(hit.image.id, hit.cost, hit.regions) for hit in hits]
