"""Gathers facts from several places. The first to give a field wins, and keywords add up."""

import re
from collections.abc import Iterable

from intarsia.domain import dates
from intarsia.v1.collection_pb2 import Facts

TITLE, CAPTION, KEYWORDS = "title", "caption", "keywords"
CREATOR, RATING, CAMERA = "creator", "rating", "camera"

_MOST_CHARACTERS, _MOST_KEYWORDS, _MOST_IN_A_KEYWORD = 1000, 100, 80
_CONTROLS = re.compile("[\0-\x1f\x7f\ud800-\udfff]")
# What cameras write where nobody has written anything.
_FILLER = re.compile(
    r"(.* )?digital camera|sony dsc|default|unknown|dcim\\.*|<.*>|camera|[\W_]*", re.IGNORECASE
)
_FOR_PROGRAMS = '{"', "<?xml", "ImageJ="


class Notes:
    def __init__(self) -> None:
        self._facts = Facts()
        self._fields: dict[str, str | float] = {}
        self._keywords: dict[str, str] = {}

    def date(self, text: object, origin: str) -> None:
        if text and dates.would_take(self._facts, origin):
            dates.offer(self._facts, dates.written(text), origin)

    def text(self, name: str, text: object) -> None:
        if name not in self._fields and (tidy := _tidy(text)):
            self._fields[name] = tidy

    def keywords(self, texts: Iterable[object]) -> None:
        for text in filter(None, map(_tidy, texts)):
            if len(self._keywords) < _MOST_KEYWORDS:
                self._keywords.setdefault(text.casefold(), text[:_MOST_IN_A_KEYWORD])

    def rating(self, stars: object) -> None:
        """From 1 to 5, or −1 for a picture that was rejected."""
        if re.fullmatch(r"(-1|[0-5])(\.\d{1,3})?", text := str(stars).strip(), re.ASCII):
            self._fields.setdefault(RATING, float(text))

    def camera(self, make: object, model: object) -> None:
        maker, name = _tidy(make), _tidy(model)
        is_named = not maker or name.lower().startswith(maker.split()[0].lower())
        if text := name if is_named else f"{maker} {name}".strip():
            self._fields.setdefault(CAMERA, text)

    def facts(self) -> Facts | None:
        if self._fields:
            self._facts.fields.update(self._fields)
        if self._keywords:
            self._facts.fields[KEYWORDS] = list(self._keywords.values())
        return self._facts if self._facts.ListFields() else None


def _tidy(text: object) -> str:
    if not text or not isinstance(text, str):
        return ""
    tidy = " ".join(_CONTROLS.sub(" ", text[:_MOST_CHARACTERS]).split())
    is_filler = len(tidy) < 60 and _FILLER.fullmatch(tidy)
    return "" if is_filler or tidy.startswith(_FOR_PROGRAMS) else tidy
