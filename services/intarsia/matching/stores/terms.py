"""Fields as terms: a name that includes the kind of value, and a 64-bit key that sorts as it does.

Every condition is then a set of spans of keys, which is all that a store has to know.
"""

import hashlib
import math
import re
import struct
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from intarsia.domain import dates, fields
from intarsia.domain.fields import Fields, Scalar
from intarsia.domain.limits import MAX_PAGE
from intarsia.errors import require, require_range
from intarsia.v1.collection_pb2 import Condition

TEXT, NUMBER, DATE = "text", "number", "date"
# The name under which the files of each folder are counted.
FOLDERS = ""
LOWEST, HIGHEST = -(2**63), 2**63 - 1

_MOST_SHOWN = 80
_DATE = re.compile(r"\d{4}-\d\d(-|$)")
_NUMBER = re.compile(r"[-+]?(\d+[.]?\d*|[.]\d+|\d+,\d\d?)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_YEARS = [(datetime(year, 1, 1, tzinfo=UTC) - _EPOCH) // _TICK for year in (1, 9999)]

# A term's name, and its least and greatest key.
Span = tuple[str, int, int]


class Term(NamedTuple):
    """`text` is set for a text that is short enough to be offered as a filter."""

    name: str
    key: int
    text: str = ""


class Clause(NamedTuple):
    """A location must have a term in one of the spans."""

    field: str
    spans: tuple[Span, ...]
    # The kinds that its bounds, or else its values, can be.
    kinds: tuple[str, ...]

    def holds(self, terms: Sequence[Term]) -> bool:
        return any(
            t.name == n and low <= t.key <= high for t in terms for n, low, high in self.spans
        )


def name_for(kind: str, field: str) -> str:
    return f"{kind}:{field}"


def terms_of(written: Fields) -> list[Term]:
    found = (_term(name, v) for name, value in written.items() for v in fields.each_of(value))
    return list({term[:2]: term for term in found}.values())


def clause_of(condition: Condition) -> Clause:
    """A value in a condition is tried as each kind that it can be."""
    name = fields.name_of(condition.field)
    field = f"filter.where: {name[:100]}"
    require_range(len(condition.any_of), "number of filter.where.any_of", 0, MAX_PAGE)
    bounds = [(part.name, value) for part, value in condition.ListFields() if part.number > 2]
    require(bounds or condition.any_of, field, "needs a value or a bound")
    limits = dict.fromkeys((NUMBER, DATE) if bounds else (TEXT, NUMBER, DATE), (LOWEST, HIGHEST))
    for part, value in bounds:
        readings, scalar = {}, fields.scalar_in(value)
        for kind, first, last in (r for r in _readings(scalar) if r[0] in limits):
            low, high = limits[kind]
            low = max(low, {"min": first, "above": last + 1}.get(part, low))
            readings[kind] = low, min(high, {"max": last, "below": first - 1}.get(part, high))
        problem = f"{str(scalar)[:40]!r} is no number, nor a date such as 2024-06-30"
        require(limits := readings, field, problem)
    equal = [span for value in condition.any_of for span in _readings(fields.scalar_in(value))]
    spans = [
        (name_for(kind, name), max(first, limits[kind][0]), min(last, limits[kind][1]))
        for kind, first, last in equal or [(kind, LOWEST, HIGHEST) for kind in limits]
        if kind in limits
    ]
    kinds = tuple(limits) if bounds else tuple(dict.fromkeys(kind for kind, _, _ in equal))
    if kinds == (DATE,) and not equal:
        spans.append((name_for(NUMBER, name), *_years_begun(*limits[DATE])))
    return Clause(name, tuple(spans), kinds)


def _years_begun(first: int, last: int) -> tuple[int, int]:
    """A bare year among dates is held as a number. It counts as its first day."""
    before, end = (_EPOCH + min(max(t, _YEARS[0]), _YEARS[1]) * _TICK for t in (first - 1, last))
    return _number_key(before.year + 1), _number_key(end.year)


def _term(field: str, value: Scalar) -> Term:
    if not isinstance(value, str):
        return Term(name_for(NUMBER, field), _number_key(value))
    if _DATE.match(value) and (span := dates.span_of(value)):
        return Term(name_for(DATE, field), (span[0] - _EPOCH) // _TICK)
    shown = " ".join(value.split())
    return Term(name_for(TEXT, field), _text_key(value), shown if len(shown) <= _MOST_SHOWN else "")


def _readings(value: Scalar) -> Iterator[Span]:
    """Each kind that a value can be, with its first and last key."""
    text = str(value).strip()
    yield TEXT, _text_key(text), _text_key(text)
    if _NUMBER.fullmatch(text) and math.isfinite(number := float(text.replace(",", "."))):
        yield NUMBER, _number_key(number), _number_key(number)
    if (len(text) == 4 or _DATE.match(text)) and (span := dates.span_of(text)):
        yield DATE, (span[0] - _EPOCH) // _TICK, (span[1] - _EPOCH) // _TICK


def _number_key(number: float) -> int:
    (bits,) = struct.unpack("<q", struct.pack("<d", abs(number)))
    return int(-bits if number < 0 else bits)


def _text_key(text: str) -> int:
    digest = hashlib.blake2b(fields.folded(text).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
