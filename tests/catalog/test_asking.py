"""Boxes, joined regions, paint, and ruling out."""

import itertools

import numpy as np
import pytest

from helpers import BLUE, GREEN, RED, YELLOW, add, encoded, names, picture
from intarsia.client import Query, at
from intarsia_gateway.forms.fields import query_of

SAND, PERSON = (YELLOW, (0, 0.55, 1, 1)), (RED, (0.4, 0.3, 0.55, 0.8))


@pytest.fixture
def beaches(any_store):
    pictures = {
        "beach": picture(BLUE, (YELLOW, (0, 0.6, 1, 1))),
        "crowded": picture(BLUE, (YELLOW, (0, 0.56, 1, 1)), PERSON),
        "upside down": picture(YELLOW, (BLUE, (0, 0.55, 1, 1))),
        "meadow": picture(BLUE, (GREEN, (0, 0.2, 1, 1))),
        "flower": picture((10, 50, 15), (RED, (0.3, 0.3, 0.7, 0.7))),
    }
    add(any_store, pictures)
    return any_store


def ask(client, example=None, **fields):
    return client.search(query_of(fields), example and encoded(example))


def test_only_what_was_painted_counts(beaches):
    reply = ask(beaches, paint=["#3c6edc,0.5,0.25", "#e6d25a,0.5,0.8"])
    assert set(names(reply)[:2]) == {"beach", "crowded"}
    assert names(ask(beaches, paint=["#3c6edc,0.5,0.8", "#e6d25a,0.5,0.25"]))[0] == "upside down"
    assert reply.hits[0].matches[0].distances.keys() == {"color", "position"}
    assert ask(beaches, color=["#c81e1e"]).hits[0].matches[0].distances.keys() == {"color"}
    assert names(ask(beaches, color=["3c6edc,0.2"]))[0] == "meadow"
    assert names(ask(beaches, paint=["#c81e1e,0.5,0.5"], color=["#0a320f"]))[0] == "flower"


@pytest.mark.parametrize("wanted", [[], ["0.1,0.1", "0.1,0.9"]])
def test_ruling_out_sinks_the_images_that_hold_its_like(beaches, wanted):
    example = picture(BLUE, SAND, PERSON)
    before, after = (
        ask(beaches, example, at=wanted),
        ask(beaches, example, at=wanted, not_at=["0.5,0.5"]),
    )
    assert (names(before)[0], names(after)[0]) == ("crowded", "beach")
    marked = {
        name
        for name, hit in zip(names(after), after.hits, strict=True)
        if any(m.unwanted for m in hit.matches)
    }
    assert {"crowded"} <= marked <= {"crowded", "flower"}


def test_a_ruled_out_colour_costs_only_the_pictures_that_have_it(beaches):
    example = picture(BLUE, (YELLOW, (0, 0.6, 1, 1)))
    before, after = (ask(beaches, example, not_color=colors) for colors in ([], ["#c81e1e"]))
    scores = dict(zip(names(before), (hit.score for hit in before.hits), strict=True))
    for name, hit in zip(names(after), after.hits, strict=True):
        lost = [match.similarity for match in hit.matches]
        assert [share > 0.9 for share in lost] == [True] * (name in ("crowded", "flower"))
        assert hit.score == pytest.approx(scores[name] * (1 - sum(lost)), 1e-4)
    assert (names(after)[0], after.hits[0].score) == ("beach", 1)


def test_paint_keeps_its_own_weights_beside_a_clicked_region(beaches):
    example, blob = picture(BLUE, SAND), ["#c81e1e,0.5,0.5"]
    alone, mixed = (
        {hit.image.id: hit.matches[-1] for hit in reply.hits}
        for reply in (ask(beaches, paint=blob), ask(beaches, example, at=["0.1,0.1"], paint=blob))
    )
    same = [i for i in alone if alone[i].region == mixed[i].region]
    assert len(same) >= 3 and all(alone[i].similarity == mixed[i].similarity for i in same)


def test_two_points_of_one_region_can_be_wanted_and_ruled_out(beaches):
    reply = ask(
        beaches,
        picture(BLUE),
        at=["0.5,0.1"],
        not_at=["0.5,0.9"],
        weight=["color=0", "texture=0", "position=2"],
    )
    (match,) = reply.hits[0].matches
    assert beaches.get_image(reply.hits[0].image.id).regions[match.region - 1].center.y < 0.35


@pytest.mark.parametrize("seed", range(5))
def test_paint_ranks_a_layout_before_its_reverse(client, seed):
    random = np.random.default_rng(seed)
    colors = [tuple(color) for color in random.permutation([RED, GREEN, BLUE, YELLOW]).tolist()]
    pairs = list(itertools.permutations(colors, 2))
    add(
        client,
        {
            str(pair): picture(pair[0], (pair[1], (0, random.uniform(0.35, 0.65), 1, 1)))
            for pair in pairs
        },
    )
    for above, below in pairs:
        blobs = [f"{bytes(above).hex()},0.5,0.2", f"{bytes(below).hex()},0.5,0.8"]
        assert names(ask(client, paint=blobs))[0] == str((above, below))


def test_a_box_finds_a_thing_that_is_no_region(beaches):
    example = picture(BLUE, (RED, (0.5, 0.5, 0.54, 0.56)), size=(384, 256))
    assert len(beaches.analyze(encoded(example)).regions) == 1
    reply = ask(beaches, example, box=["0.5,0.5,0.54,0.56"], weight=["texture=0", "shape=0"])
    assert set(names(reply)[:2]) == {"flower", "crowded"}
    assert ask(beaches, example, box=["0.9999,0.9999,1,1"]).hits


def test_joined_regions_are_one_thing(beaches):
    example = picture(BLUE, (YELLOW, (0, 0.6, 0.5, 1)), (RED, (0.5, 0.6, 1, 1)))
    reply = ask(beaches, example, join=["0.2,0.8,0.8,0.8"], weight=["color=0", "texture=0"])
    assert (names(reply)[0], len(reply.hits[0].matches)) == ("beach", 1)
    assert reply.hits[0].score > 0.97


def test_two_points_in_one_region_are_one_wish(beaches):
    example = encoded(picture(BLUE, SAND))
    twice = beaches.search(Query(regions=[at(0.1, 0.1), at(0.9, 0.1), at(0.5, 0.9)]), example)
    once = beaches.search(Query(regions=[at(0.1, 0.1), at(0.5, 0.9)]), example)
    assert [hit.score for hit in twice.hits] == [hit.score for hit in once.hits]
    assert [match.query_region for match in twice.hits[0].matches] == [0, 2]
