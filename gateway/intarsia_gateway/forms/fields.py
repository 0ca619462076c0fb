"""Builds a Query from text, as command-line options and a page's URL both give it."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from intarsia.domain import dates
from intarsia.domain.fields import where
from intarsia.domain.limits import MAX_TEXT
from intarsia.errors import InvalidArgument, require, require_range
from intarsia.v1.analysis_pb2 import Point
from intarsia.v1.collection_pb2 import Filter
from intarsia.v1.query_pb2 import Box, Joined, Mark, Paint, Query, QueryRegion, Thing
from intarsia_gateway.forms.sentences import things_in

Fields = Mapping[str, Sequence[str]]

# The kinds of query region, and how each is written.
SHAPES = {
    "at": "X,Y[,IMPORTANCE]",
    "region": "NUMBER[,IMPORTANCE]",
    "box": "X0,Y0,X1,Y1[,IMPORTANCE]",
    "join": "X,Y,X,Y,...",
    "color": "#RRGGBB[,SHARE]",
    "paint": "#RRGGBB,X,Y[,SHARE]",
    "thing": "WORDS[,X,Y][,SHARE][*IMPORTANCE]",
}
ANYWHERE = "anywhere"
FILTERS = tuple(field.name for field in Filter.DESCRIPTOR.fields if field.name != "visitor")

_SIZE = re.compile(r"(\d*[.,]?\d+)(?:([kmg])(i?))?b?")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?:[,.]|k|b|$))")
_NUMBER = r" *-?\d*\.?\d+ *"
# A lone number is a share only if it is a fraction, so that "route,66" stays words.
_THING = re.compile(
    rf"(?P<text>.*?)(?:,(?P<x>{_NUMBER}),(?P<y>{_NUMBER}))?(?:,((?(x){_NUMBER}| *0?\.\d+ *)))?"
    rf"(?:\*(?P<importance>{_NUMBER}))?",
    re.DOTALL,
)
BOUNDS = {"min.": ">=", "max.": "<="}


class Part(NamedTuple):
    """A query region, with the kind and the text that gave it."""

    kind: str
    text: str
    region: QueryRegion


def is_filter(name: str) -> bool:
    return name in (*FILTERS, "min_score") or name[:4] in BOUNDS


def last(fields: Fields, name: str) -> str:
    """A field's last value, or nothing."""
    values = fields.get(name)
    return values[-1].strip() if values else ""


def query_of(fields: Fields) -> Query:
    """Everything of a Query but its example. Ranges are checked later, with any other Query's."""
    query = Query(
        combine=last(fields, "combine"),
        method=last(fields, "method"),
        text=last(fields, "text"),
        order=last(fields, "order"),
        page_token=last(fields, "page_token"),
        filter=filter_of(fields),
        regions=[region for _, _, region in regions_of(fields)],
        marks=marks_of(fields),
    )
    if limit := last(fields, "limit"):
        query.limit = whole_number(limit, "limit")
    if min_score := last(fields, "min_score"):
        query.min_score = _number(min_score, "min_score")
    sliders = [f"{name[2:]}={last(fields, name)}" for name in fields if name.startswith("w.")]
    for text in [*fields.get("weight", ()), *sliders]:
        facet, equals, weight = text.partition("=")
        require(equals, "weight", f"must be FACET=WEIGHT, not {text!r}")
        query.weights[facet.strip()] = _number(weight, f"weights.{facet}")
    return query


def regions_of(fields: Fields) -> list[Part]:
    """The query's regions.

    `not_KIND=TEXT` rules one out. A form does that with `not:TEXT`, weighs with `i:TEXT`, and gives
    a thing another place with `p:TEXT`. `q` is a sentence of things.
    """
    require_range(len(sentence := last(fields, "q")), "length of q", 0, MAX_TEXT)
    given = [
        (prefix, kind, text)
        for prefix in ("", "not_")
        for kind in SHAPES
        for text in filter(None, fields.get(prefix + kind, ()))
    ]
    given += [("not_" * unwanted, "thing", text) for text, unwanted in things_in(sentence)]
    regions = []
    for prefix, kind, text in dict.fromkeys(given):
        region = _region(kind, text, prefix + kind)
        region.unwanted = bool(prefix or last(fields, f"not:{text}"))
        if importance := last(fields, f"i:{text}"):
            region.importance = _number(importance, "importance")
        if kind == "thing" and (place := last(fields, f"p:{text}")):
            region.thing.ClearField("at")
            if place != ANYWHERE:
                region.thing.at.CopyFrom(_region("at", place, "place").at)
        regions.append(Part(kind, text, region))
    return regions


def marks_of(fields: Fields) -> list[Mark]:
    """From `like` and `unlike`, each ID[:REGION]. Given as both, a hit is wrong."""
    marks = {}
    for name in ("like", "unlike"):
        for text in filter(None, fields.get(name, ())):
            image_id, colon, region = text.strip().partition(":")
            number = whole_number(region, name) if colon else 0
            marks[image_id, number] = Mark(image_id=image_id, region=number, good=name == "like")
    return list(marks.values())


def filter_of(fields: Fields) -> Filter:
    """From fields with the names of Filter's own. `min.NAME` and `max.NAME` bound a field."""
    bounded = (name for name in fields if name[:4] in BOUNDS and last(fields, name))
    bounds = (f"{name[4:]}{BOUNDS[name[:4]]}{last(fields, name)}" for name in bounded)
    given = Filter(where=where(*filter(None, fields.get("where", ())), *bounds))
    for name in FILTERS:
        text = last(fields, name)
        if not text or name == "where":
            continue
        if name in ("formats", "image_ids"):
            getattr(given, name).extend(",".join(fields[name]).replace(",", " ").split())
        elif name.endswith(("taken", "indexed")):
            getattr(given, name).FromDatetime(_moment(text, name))
        elif name.endswith("file_size"):
            setattr(given, name, _byte_count(text, name))
        else:
            is_number = name.startswith(("min_", "max_"))
            setattr(given, name, whole_number(text, name) if is_number else text)
    return given


def whole_number(text: str, field: str) -> int:
    """A number that fits the contracts' 32 bits."""
    problem = f"must be a whole number, 0 or more, not {text[:40]!r}"
    require(text.isascii() and text.isdigit(), field, problem)
    require(len(text) <= 10 and int(text) < 2**32, field, "is too large")
    return int(text)


def _number(text: str, field: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InvalidArgument(f"{field}: {text[:40]!r} is not a number") from None


def _thing(text: str, field: str) -> QueryRegion:
    require_range(len(text), f"length of {field}", 1, MAX_TEXT)
    match = _THING.fullmatch(text)
    assert match
    x, y, share, importance = (float(n) if n else None for n in match.groups()[1:])
    place = None if x is None or y is None else Point(x=x, y=y)
    named = Thing(text=match["text"].strip(), at=place, share=share)
    return QueryRegion(thing=named, importance=importance)


def _region(kind: str, text: str, field: str) -> QueryRegion:
    if kind == "thing":
        return _thing(text, field)
    parts = [part.strip() for part in text.split(",")]
    color = "#" + parts.pop(0).lstrip("#") if kind in ("color", "paint") else ""
    numbers = [_number(part, field) for part in parts]
    if kind == "paint" and len(numbers) == 4:
        # A stroke, by its corners.
        x0, y0, x1, y1 = numbers
        numbers = [(x0 + x1) / 2, (y0 + y1) / 2, abs((x1 - x0) * (y1 - y0))]
    needed = {"at": 2, "region": 1, "box": 4, "color": 0, "paint": 2}.get(kind, len(parts) // 2 * 2)
    fits = len(numbers) == needed or (len(numbers) == needed + 1 and kind != "join")
    require(fits, field, f"must be {SHAPES[kind]}, not {text[:80]!r}")
    extra = numbers.pop() if len(numbers) > needed else None
    points = [Point(x=x, y=y) for x, y in zip(numbers[::2], numbers[1::2], strict=False)]
    if color:
        return QueryRegion(paint=Paint(color=color, at=points[0] if points else None, share=extra))
    if kind == "region":
        return QueryRegion(region=whole_number(parts[0], field), importance=extra)
    if kind == "box":
        x0, y0, x1, y1 = numbers
        return QueryRegion(box=Box(x0=x0, y0=y0, x1=x1, y1=y1), importance=extra)
    if kind == "join":
        return QueryRegion(joined=Joined(at=points))
    return QueryRegion(at=points[0], importance=extra)


def _byte_count(text: str, field: str) -> int:
    match = _SIZE.fullmatch(_THOUSANDS.sub("", "".join(text[:40].lower().split())))
    if not match:
        raise InvalidArgument(f"{field}: must be a size such as 500000, 500kB or 2.5MB")
    unit = (1024 if match[3] else 1000) ** " kmg".index(match[2] or " ")
    return min(2**32 - 1, round(float(match[1].replace(",", ".")) * unit))


def _moment(text: str, field: str) -> datetime:
    """A year, month or day stands for its first moment, or for its last in an upper bound."""
    if span := dates.span_of(text):
        return span[field.startswith("max_")]
    problem = "must be a date such as 2024, 2024-06, 2024-06-30 or 2024-06-30T18:00"
    raise InvalidArgument(f"{field}: {problem}, not {text[:40]!r}")
