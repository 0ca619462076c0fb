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
    r"(?:^| )(?:(?:at|on|in|to) (?:the )?"
    r"((?:top|upper|bottom|lower)[ -](?:left|right)|top|bottom|left|right|centre|center|middle)"
    r"(?: side| corner)?|(above|below|beneath|underneath))(?:$| (?=and |with ))",
    re.IGNORECASE | re.ASCII,
)
_PARTS = re.compile(r"(?<!\d),|,(?!\d)|;| (?=(?:no|not|without) )", re.IGNORECASE)
_OPENING = re.compile(r"(?:(?:and|but|with)(?: |$))*(?:(no|not|without) )?", re.IGNORECASE)
_ENDING = re.compile(r"(?: (?:and|but|with))?[.!? ]*$", re.IGNORECASE)


class Named(NamedTuple):
    """A thing as a field gives it, and whether it is ruled out."""

    text: str
    unwanted: bool


def things_in(sentence: str) -> list[Named]:
    """Commas, places and "no" part the things. What stands in double quotes is one as it is."""
    things: list[Named] = []
    if len(sentence := " ".join(sentence.split())) > 2 and sentence[0] == sentence[-1] == '"':
        return [Named(sentence[1:-1], False)]
    waiting = _PARTS.split(sentence)
    while waiting:
        opening = _OPENING.match(part := _ENDING.sub("", waiting.pop(0).strip(), 1))
        assert opening
        text, unwanted = part[opening.end() :], bool(opening[1])
        if place := _PLACE.search(text):
            waiting.insert(0, text[place.end() :])
            if not (text := text[: place.start()]) and things:
                text, unwanted = things.pop()
            words = re.split("[ -]", (place[1] or place[2]).lower())
            text = text and f"{text},{PLACES[' '.join(_SYNONYMS.get(w, w) for w in words)]}"
        things += [Named(text, unwanted)] if text else []
    return things
