"""Reads a search box: "sky at the top, water below, a boat, no people"."""

import re
from typing import NamedTuple

# Each place as it is written in a thing, and the words for it.
PLACES = {
    "top": "0.5,0.2",
    "bottom": "0.5,0.8",
    "left": "0.2,0.5",
    "right": "0.8,0.5",
    "centre": "0.5,0.5",
    "top left": "0.2,0.2",
    "top right": "0.8,0.2",
    "bottom left": "0.2,0.8",
    "bottom right": "0.8,0.8",
}
_SYNONYMS = {
    "above": "top", "upper": "top", "below": "bottom", "beneath": "bottom", "underneath": "bottom",
    "lower": "bottom", "center": "centre", "middle": "centre",
}  # fmt: skip
_PLACE = re.compile(
    r" (?:(?:at|on|in|to) (?:the )?"
    r"((?:top|upper|bottom|lower)[ -](?:left|right)|top|bottom|left|right|centre|center|middle)"
    r"(?: side| corner)?|(above|below|beneath|underneath))$",
    re.IGNORECASE | re.ASCII,
)
_PARTS = re.compile(r"(?<!\d),|,(?!\d)|;| (?=without |(?:with|but|and) (?:no|not|without) )", re.I)
_OPENING = re.compile(r"(?:(?:and|but|with) )*(?:(no|not|without) )?", re.IGNORECASE)


class Named(NamedTuple):
    """A thing as a field gives it, and whether it is ruled out."""

    text: str
    unwanted: bool


def things_in(sentence: str) -> list[Named]:
    """Commas part the things. One that only says "no" is taken at its word, as a sign may be."""
    sentence, things = " ".join(sentence.split()), []
    for part in _PARTS.split(sentence):
        opening = _OPENING.match(part := part.strip())
        assert opening
        text = part[opening.end() :]
        if place := _PLACE.search(text):
            words = re.split("[ -]", (place[1] or place[2]).lower())
            text = f"{text[: place.start()]},{PLACES[' '.join(_SYNONYMS.get(w, w) for w in words)]}"
        if text and text.lower() not in ("and", "but", "with"):
            things.append(Named(text, bool(opening[1])))
    is_only_negative = things and all(thing.unwanted for thing in things)
    return [Named(sentence, False)] if is_only_negative else list(dict.fromkeys(things))
