import random

import pytest

from intarsia.client import thing
from intarsia.errors import InvalidArgument
from intarsia_gateway.forms.fields import query_of

TOP, BOTTOM = (0.5, 0.2), (0.5, 0.8)


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("sky at the top, water below, a boat, no people", [thing("sky", TOP), thing("water", BOTTOM), thing("a boat"), thing("people", unwanted=True)]),
        ("Beach WITHOUT people", [thing("Beach"), thing("people", unwanted=True)]),
        ("a street with no cars; and a tree in the upper-left corner", [thing("a street"), thing("cars", unwanted=True), thing("a tree", (0.2, 0.2))]),
        ("a cat on top of a car", [thing("a cat on top of a car")]),
        ("black and white notebook, spinning top", [thing("black and white notebook"), thing("spinning top")]),
        ('"no smoking, please"', [thing("no smoking, please")]),
        ("no people", [thing("people", unwanted=True)]),
        ("beach no people, beach", [thing("beach"), thing("people", unwanted=True)]),
        ("sky at the top and water below.", [thing("sky", TOP), thing("water", BOTTOM)]),
        ("sky, at the top", [thing("sky", TOP)]),
        ("1,000 stars,,", [thing("1,000 stars")]),
        (" , ", []),
    ],
)  # fmt: skip
def test_a_sentence_names_things(sentence, expected):
    assert list(query_of({"q": [sentence]}).regions) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sky,0.5,0.2", thing("sky", TOP)),
        ("sky, 0.5, 0.2, 0.4*3", thing("sky", TOP, 0.4, importance=3)),
        ("sky,0.5,0.2,1.0", thing("sky", TOP, 1)),
        ("sky,.4", thing("sky", share=0.4)),
        ("route,66", thing("route,66")),
        ("red, white,0,0", thing("red, white", (0, 0))),
    ],
)
def test_a_thing_may_have_a_place_a_size_and_an_importance(text, expected):
    assert list(query_of({"thing": [text]}).regions) == [expected]


def test_any_text_is_read_or_refused():
    pieces = [
        "no",
        "and",
        "without",
        "at the",
        "top",
        "left",
        "below",
        "ſide",
        "rİght",
        "sky",
        ",",
        ";",
        "*",
        "0.5",
        "1",
        "\n",
        " ",
    ]
    for seed in range(3000):
        draw = random.Random(seed)
        text = draw.choice(["", " "]).join(draw.choices(pieces, k=draw.randint(1, 9)))
        try:
            regions = query_of({"q": [text]}).regions
        except InvalidArgument:
            continue
        assert all(region.thing.text == region.thing.text.strip() for region in regions)
        assert "sky" not in text or any("sky" in region.thing.text for region in regions)
