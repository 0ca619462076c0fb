"""A store that searches by sketches against the exact scan of all its codes."""

import contextlib
import sqlite3

import numpy as np
import pytest

from intarsia.domain.codes import REGIONS
from intarsia.matching.ranking import sketched
from intarsia.matching.stores.base import Change, Stored, StoreDamaged
from intarsia.matching.stores.embedded import mirror, sealing, selecting
from intarsia.matching.stores.embedded.store import EmbeddedStore
from intarsia.matching.stores.facts import Conditions
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.matching_pb2 import Recipes
from made_codes import BOOK, LAYOUT, WORDS, Collection

BATCH = 128


class Embedded(Collection):
    def __init__(self, folder, seed):
        super().__init__(EmbeddedStore(folder, BOOK), seed)
        self.folder = folder

    def assert_exact(self, plan, count=20, conditions=None, among=None):
        assert self.found(plan, count, conditions) == self.exact(plan, count, among) != []

    def sql(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.folder / "intarsia.sqlite")) as db, db:
            return db.execute(statement, values).fetchall()

    def sealed(self, table):
        return len(self.sql("SELECT 1 FROM sketches WHERE name LIKE ?", f"{table} %"))


@pytest.fixture(scope="module", autouse=True)
def small_batches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sealing, "BATCH", BATCH)
        patch.setattr(mirror, "FEWEST_SKETCHED", 2)
        patch.setattr(mirror, "_FEWEST_MORE", 1)
        patch.setattr(sketched, "_BATCHES_A_SHARE", 2)
        # So that a shortlist is often too short at first.
        patch.setattr(sketched, "_FIRST_DEPTH", 5)
        yield


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    collection = Embedded(tmp_path_factory.mktemp("large"), 0)
    collection.add(10 * BATCH + 50)
    yield collection
    collection.store.close()


@pytest.fixture
def small(tmp_path):
    collection = Embedded(tmp_path, 1)
    yield collection
    collection.store.close()


@pytest.mark.parametrize("seed", range(32))
def test_sketches_find_what_the_exact_scan_does(large, seed):
    large.random = random = np.random.default_rng(seed)
    names = [facet.name for facet in LAYOUT.facets]
    weights = dict(zip(names, random.permutation([0, 0, 0.3, 1, 4]), strict=True))
    plan = large.plan(
        wanted=seed % 4,
        unwanted=(seed % 5 < 2) + (seed % 10 == 0),
        words=seed % 7 == 4,
        combine="any" if seed % 3 == 0 else "all",
        weights=weights if seed >= 16 else {},
    )
    large.assert_exact(plan, (1, 20, 2000)[seed % 3])


def test_few_images_are_read_and_a_filter_and_a_least_score_hold(large, monkeypatch):
    read, exact_rows = [], mirror.exact_rows
    monkeypatch.setattr(mirror, "exact_rows", lambda *a: read.extend(a[-1]) or exact_rows(*a))
    plan = large.plan(wanted=1)
    large.assert_exact(plan)
    assert 20 <= len(read) < len(large.parts) / 4
    narrow = Conditions(ranges=(("width", 1, 30),))
    ids = [image.id for image in large.store.listing(narrow, "indexed", None, 10**4)]
    large.assert_exact(plan, 20, narrow, ids)
    fifth = large.store.nearest(plan, Conditions(), 4, 5)[0].cost
    object.__setattr__(plan, "max_cost", fifth)
    assert len(large.store.nearest(plan, Conditions(), 0, 20)) == 5


def test_of_many_that_tie_the_lowest_ids_win(small):
    same = small.codes(3)
    small.codes = lambda _: same
    small.add(3 * BATCH + 100)
    del small.codes
    for weights in ({}, *[{"semantic": 0}] * 10):
        small.assert_exact(small.plan(wanted=1, weights=weights))


def test_a_search_follows_batches_as_they_fill_and_words_that_come_late(small):
    for count in (100, 200, 10, 300):
        later = small.add(count, without=WORDS)
        small.assert_exact(small.plan(wanted=1))
        for some in (list(later)[::2], list(later)[1::2]):
            small.store.apply(Change(puts=[Stored(Image(id=i), {WORDS: later[i]}) for i in some]))
            for image_id in some:
                small.parts[image_id][WORDS] = later[image_id]
            small.assert_exact(small.plan(words=True), 1000)
            assert small.store.count(WORDS) == sum(WORDS not in p for p in small.parts.values())
        assert small.sealed(REGIONS) == small.sealed("words") == len(small.parts) // BATCH


def test_a_removed_picture_leaves_nothing_in_the_file(small):
    small.add(4 * BATCH)
    plan, ids = small.plan(wanted=1), list(small.parts)
    best = [found.image.id for found in small.store.nearest(plan, Conditions(), 0, 5)]
    gone = {*best, *ids[:BATCH]}
    traces = [LAYOUT.rows_in(small.parts.pop(i))[0, :49].tobytes() for i in gone]
    small.store.apply(Change(delete=list(gone)))
    small.assert_exact(plan)
    assert (small.store.count(), small.store.count(WORDS)) == (len(small.parts), 0)
    small.store.close()
    assert small.sealed(REGIONS) == 3
    data = b"".join(path.read_bytes() for path in small.folder.iterdir())
    assert not any(trace in data for trace in traces)
    small.store = Embedded(small.folder, 0).store
    small.assert_exact(plan, 1000)


def test_a_grid_does_not_give_away_what_was_removed(small):
    small.add(BATCH)
    ids = list(small.parts)
    codes = np.array([LAYOUT.whole_in(small.parts[i], "words") for i in ids], float)

    def centres():
        ((grid,),) = small.sql("SELECT grid FROM sketches WHERE name LIKE 'words %'")
        columns, found, _ = np.frombuffer(grid, np.float32).reshape(3, -1)
        return found[columns.argsort()]

    small.store.apply(Change(delete=ids[:1]))
    assert (np.abs(centres() * BATCH - codes[1:].sum(axis=0) - codes[0]) < 2).mean() < 0.1
    small.store.apply(Change(delete=ids[1:-2]))
    assert np.abs(centres() - codes[-2:].mean(axis=0)).max() <= 0.5


def test_sketches_go_with_their_recipe(small):
    small.add(2 * BATCH)
    fewer = LAYOUT.subset(set(LAYOUT.extractors) - {WORDS}).recipe
    small.store.set_recipes(small.store.recipes(), Recipes(current=fewer))
    assert (small.sealed("words"), small.sealed("subject")) == (0, 2)


@pytest.mark.parametrize(
    "damage", ["bits = substr(bits, 9)", "owners = randomblob(length(owners))"]
)
def test_a_damaged_sketch_is_named(small, damage):
    small.add(2 * BATCH)
    small.sql(f"UPDATE sketches SET {damage}")
    with pytest.raises(StoreDamaged, match="sketch"):
        small.store.nearest(small.plan(), Conditions(), 0, 5)
    small.store.apply(Change(delete=[next(iter(small.parts))]))
    assert small.store.count() == 2 * BATCH - 1


def test_warming_up_compiles_what_searches_use(large):
    sketched.warm_up()
    large.assert_exact(large.plan(wanted=1, unwanted=1, words=True))
    assert len(sketched.lowest_floors.signatures) == 1


@pytest.mark.parametrize("few", [0, 10**6])
@pytest.mark.parametrize("order", ["indexed", "-indexed", "taken", "-taken"])
def test_a_listing_by_the_sieve_is_that_by_sql(large, monkeypatch, few, order):
    monkeypatch.setattr(selecting, "_FEW", few)
    narrow = Conditions(ranges=(("width", 10, 40),))
    with contextlib.closing(EmbeddedStore(large.folder, BOOK)) as store:
        by_sql = store.listing(narrow, order, None, 60)
        assert store.count_meeting(narrow) > len(by_sql) == 60
        assert store.listing(narrow, order, by_sql[29], 30) == by_sql[30:]


def test_the_shortest_listing_reads_no_more_than_a_longer_one(small):
    small.add(3 * BATCH)
    small.sql('UPDATE images SET "indexed" = number, taken = number')

    def steps(order, count):
        taken = []
        with small.store._database.reading() as db:
            db.set_progress_handler(lambda: taken.append(1), 10)
        assert len(small.store.listing(Conditions(), order, None, count)) == count
        return len(taken)

    for order in ("-indexed", "indexed", "-taken", "taken"):
        assert steps(order, 2) < steps(order, 10)
