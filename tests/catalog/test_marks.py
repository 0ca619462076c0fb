"""Hits marked right or wrong, and pages of one search."""

import numpy as np
import pytest

from helpers import BLUE, GREEN, RED, add, encoded, names, picture, scene
from intarsia.client import Filter, Mark, Query, at, thing
from intarsia.errors import FailedPrecondition, InvalidArgument, NotFound
from intarsia.rpc.paging import pages


def patch(step):
    """A patch between blue, at 0, and red, at 10."""
    color = np.rint(np.array(BLUE) + (np.array(RED) - BLUE) * step / 10).astype(int)
    return picture(GREEN, (tuple(color.tolist()), (0.2, 0.2, 0.8, 0.8)))


@pytest.fixture
def ids(any_store):
    return add(any_store, {str(step): patch(step) for step in range(11)})


@pytest.mark.parametrize("regions", [[], [at(0.5, 0.5)]], ids=["whole", "region"])
def test_marks_move_the_search_and_wrong_hits_leave(any_store, ids, regions):
    def steps(*marks):
        return list(
            map(
                int, names(any_store.search(Query(image_id=ids["5"], regions=regions, marks=marks)))
            )
        )

    for right, wrong in ((8, 3), (2, 7)):
        found = steps(Mark(image_id=ids[str(right)], good=True), Mark(image_id=ids[str(wrong)]))
        assert sorted(found) == [step for step in range(11) if step != wrong]
        assert found.index(5 + np.sign(right - 5) * 3) < found.index(5 - np.sign(right - 5))
    assert steps()[0] == 5


def test_marks_alone_are_several_examples(any_store, ids):
    whole = any_store.search(Query(marks=[Mark(image_id=ids[n], good=True) for n in "26"]))
    assert (2 <= int(names(whole)[0]) <= 6, list(whole.hits[0].matches)) == (True, [])
    numbers = [
        any_store.search(Query(image_id=ids[n], regions=[at(0.5, 0.5)])).query_regions[0]
        for n in "26"
    ]
    marks = [Mark(image_id=ids[n], region=r, good=True) for n, r in zip("26", numbers, strict=True)]
    reply = any_store.search(Query(marks=marks))
    assert (2 <= int(names(reply)[0]) <= 6, len(reply.hits[0].matches)) == (True, 1)


def test_what_is_wrong_with_marks_or_things_is_named(client):
    (image_id,) = add(client, {"one": patch(0)}).values()
    for kind, text, query in [
        (InvalidArgument, "one must be right", Query(marks=[Mark(image_id=image_id)])),
        (InvalidArgument, "number of marks", Query(marks=[Mark(image_id=image_id)] * 101)),
        (InvalidArgument, r"marks\[0\].image_id", Query(marks=[Mark(image_id="cow")])),
        (NotFound, r"marks\[0\]", Query(image_id=image_id, marks=[Mark(image_id="0" * 32)])),
        (InvalidArgument, r"marks\[0\].region", Query(image_id=image_id, regions=[at(0, 0)], marks=[Mark(image_id=image_id, region=9)])),
        (InvalidArgument, "thing.text: is empty", Query(regions=[thing(" ")])),
        (FailedPrecondition, "reindex --model siglip", Query(regions=[thing("cow")])),
    ]:  # fmt: skip
        with pytest.raises(kind, match=text):
            client.search(query)
    assert client.search(Query(marks=[Mark(image_id=image_id, good=True)] * 100)).hits


@pytest.mark.parametrize("ruled_out", [False, True])
def test_pages_neither_repeat_nor_skip_while_pictures_come_and_go(any_store, ruled_out):
    ids = add(any_store, {f"old {seed}": scene(seed) for seed in range(40)})
    query = Query(image_id=ids["old 0"], regions=[at(0.5, 0.02)], limit=1000)
    query.regions.add(at=at(0.5, 0.98).at, unwanted=ruled_out)
    query.marks.add(image_id=ids["old 1"])
    expected, seen = names(any_store.search(query)), []
    query.limit = 6
    for number, page in enumerate(pages(any_store.search, query)):
        seen += names(page)
        if number % 2:
            add(
                any_store,
                {
                    f"new {number} {q}": encoded(scene(0), "JPEG", quality=q - number)
                    for q in (60, 80)
                },
            )
        else:
            any_store.remove(page.hits[-1].image.id)
    assert [name for name in seen if name.startswith("old")] == expected
    assert len(seen) == len(set(seen))


def test_a_filter_does_not_change_what_ruling_out_means(any_store):
    ids = add(any_store, {f"{'ab'[seed % 2]} {seed}": scene(seed) for seed in range(20)})
    query = Query(image_id=ids["a 0"], regions=[at(0.5, 0.02)])
    query.regions.add(at=at(0.5, 0.98).at, unwanted=True)
    every = any_store.search(query)
    query.filter.CopyFrom(Filter(words="b"))
    kept = [hit for name, hit in zip(names(every), every.hits, strict=True) if name[0] == "b"]
    assert list(any_store.search(query).hits) == kept
