"""Errors in the page's own words, where the API's name its fields."""

import re

from intarsia.errors import IntarsiaError, NotFound
from intarsia_gateway.web.filtering import LABELS

_NAMES = LABELS | {
    "at": "A point", "box": "A box", "join": "Joined regions", "paint": "Paint", "color": "Colour",
    "region": "A region", "thing": "Words", "q": "Words", "text": "Words", "like": "A mark",
    "unlike": "A mark", "marks": "A mark", "regions": "A part", "weights": "What matters",
    "weight": "What matters", "where": "Filter", "limit": "Number of results",
}  # fmt: skip
_WHOLE = {
    r"weights: every facet .*": "Every slider is at 0. Raise one to say what matters.",
    r"(image|url): not an image .*": "That file is not a picture in a format that Intarsia reads.",
    r"(image|url): damaged or cut short (\w+)": r"That \2 file is damaged or cut short.",
    r"image: (.*)": r"That file cannot be used: \1.",
    r"url: cannot be fetched: (Cannot connect|\[|Server disc).*": "That address does not answer.",
    r"url: (.*)": r"That address \1.",
    r"analysis\b.*|recipe: .*": "The upload is out of date. Choose the picture again.",
    r"page_token: .*": "That page belongs to another search. Go back to the first.",
    r"token: .*": "Your sign-in has lapsed. Sign in to go on.",
    r"regions: ruling out needs .*": "Add something to look for. Ruling out needs that.",
    r"regions\[\d+\]: needs an example.*": "A region or a box needs a picture to lie in.",
}
_CROSSED = re.compile(r"filter\.(min_\w+): is above filter\.(max_\w+)")
_FIELD = re.compile(
    r"(?:(length|number) of )?(?:filter\.|not_)?([a-z_]+)[\w.\[\]]*: (.*)", re.DOTALL
)


def plain(error: IntarsiaError) -> str:
    message = str(error)
    if isinstance(error, NotFound) and "there is no image" in message:
        return "That picture has been changed or removed, and is no longer in the collection."
    if crossed := _CROSSED.fullmatch(message):
        beyond = "after" if crossed[1].endswith(("taken", "indexed")) else "above"
        return f"“{LABELS[crossed[1]]}” is {beyond} “{LABELS[crossed[2]]}”. Change or clear one."
    for pattern, words in _WHOLE.items():
        if found := re.fullmatch(pattern, message, re.DOTALL):
            return found.expand(words)
    if found := _FIELD.fullmatch(message):
        name = _NAMES.get(found[2], found[2].replace("_", " "))
        message = f"{name}: {f'the {found[1]} ' if found[1] else ''}{found[3]}"
    return message[:1].upper() + message[1:].rstrip(".") + "."
