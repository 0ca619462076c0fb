"""Which of Elasticsearch's fields a search takes, and that it finds what the exact scan does."""

import contextlib

import numpy as np
import pytest

from intarsia.matching.stores.base import Change, Stored
from intarsia.matching.stores.elastic.store import ElasticStore
from intarsia.matching.stores.elastic.vectors import vectors_of
from intarsia.matching.stores.facts import Conditions
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.matching_pb2 import Recipes
from made_codes import BOOK, LAYOUT, WORDS, Collection

BY_FIELD = {
    "graph": [{}, {"color": 0, "texture": 0}, {"semantic": 3, "color": 0.2, "position": 0.05}],
    "plain": [{"semantic": 0}, {"semantic": 0, "color": 0, "texture": 0, "position": 1}],
    "all": [{"color": 1}, {"position": 0.5}, {"semantic": 0.01}],
}


@pytest.mark.parametrize("field", BY_FIELD)
def test_weights_choose_the_field_and_its_scores_give_floors(field):
    made, vectors = Collection(None, 0), vectors_of(LAYOUT)
    parts = [LAYOUT.split(made.codes(5)) for _ in range(20)]
    rows = np.concatenate(list(map(LAYOUT.rows_in, parts)))
    (path,) = (name for name, own in vectors.mapping.items() if own["type"] == "nested")
    stored = [region[field] for own in parts for region in vectors.of(own)[path]]
    for weights in BY_FIELD[field]:
        (term,) = made.plan(wanted=1, weights=weights).terms
        knn, true = vectors.knn(term, 0), np.sqrt((rows - term.probes) ** 2 @ term.weights[0])
        assert (knn.field, knn.in_view > 0) == (f"vectors.{path}.{field}", field == "graph")
        if knn.in_view:
            steps = [np.frombuffer(bytes.fromhex(v), np.int8) * 1.0 for v in (knn.vector, *stored)]
            squared = ((steps[1:] - steps[0]) ** 2).sum(axis=1)
        else:
            squared = -np.array(stored, float) @ knn.vector
        floors = np.sqrt(knn.gain * squared.clip(0)) - knn.margin
        assert (floors <= true + 0.005).all()
        assert np.allclose(floors, true, atol=0.005 + 2 * knn.margin) == knn.is_faithful


@pytest.mark.slow
def test_every_kind_of_search_finds_nearly_all_that_the_exact_scan_does(elastic):
    with contextlib.closing(ElasticStore(elastic, BOOK)) as store:
        made = Collection(store, 0)
        made.add(1200)
        later = made.add(300, without=WORDS)
        store.apply(Change(puts=[Stored(Image(id=i), {WORDS: part}) for i, part in later.items()]))
        for image_id, part in later.items():
            made.parts[image_id][WORDS] = part
        narrow = Conditions(ranges=(("width", 1, 30),))
        among = [image.id for image in store.listing(narrow, "indexed", None, 1000)]
        kinds = [{}, {"words": True}, {"unwanted": 1}, {"wanted": 2, "combine": "any"}]
        kinds += [{"wanted": 2}, {"wanted": 3}, {"wanted": 1, "unwanted": 1}]
        kinds += [{"wanted": 1, "weights": weights} for own in BY_FIELD.values() for weights in own]
        for kind in kinds:
            shared = 0
            for filtered in (False, True, False, True):
                plan = made.plan(**kind)
                found = made.found(plan, 20, narrow if filtered else None)
                right = made.exact(plan, 20, among if filtered else None)
                shared += sum(hit in right for hit in found)
            assert shared >= 0.95 * 80, kind

        # Without the models another feature is `auto`, and other weights are the default.
        plain = LAYOUT.subset([k for k, e in LAYOUT.extractors.items() if not e.HasField("model")])
        store.set_recipes(store.recipes(), Recipes(current=plain.recipe))
        for wanted in (0, 1):
            plan = made.plan(wanted, layout=plain)
            assert made.found(plan, 5) == made.exact(plan, 5)
