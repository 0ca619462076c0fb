"""Gives a spreadsheet's columns their types. Each column is read in one way, or refused."""

import contextlib
import functools
import re
import unicodedata
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NamedTuple

from intarsia.domain import fields
from intarsia.domain.fields import Scalar
from intarsia.errors import InvalidArgument
from intarsia.sources.tables.rules import TableRules

# By line: a cell that is not empty.
Column = Mapping[int, str]
Read = Callable[[str], Scalar | None]

_NOTHING = {"n/a", "na", "#n/a", "null", "none", "nan", "-", "–", "—", "?"}
_UNIT = r"(?:[$€£¥₹%]|usd|eur|gbp|chf|kr\.?|zł)"
_WRAPPED = re.compile(rf"([-+−(]?)\s*{_UNIT}?\s*([-+−]?)(.*?)\s*{_UNIT}?([)-]?)", re.IGNORECASE)
_NUMBERS = {
    name: re.compile(
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?P<gap>[{other}\s'’])(?:\d{{2,3}}(?P=gap))*\d{{3}})"
        rf"(?:[{own}](?P<part>\d+))?(?P<power>[eE][-+]?\d\d?)?"
    )
    for name, own, other in (("point", ".", ","), ("comma", ",", "."))
}
# The last two are museums' numbers, such as 1998.1.2.
_CODE = re.compile(r"0\d+|\d{16,}|\+\d{8,}|\d{4}\.(\d|\d{3,})\.\d+|\d{4}\.\d+\.(\d|\d{3,})")
_OF_A_YEAR = re.compile(r"(?:1[89]|20)\d\d\.(\d+)")
_NO_NUMBER = re.compile(r"\d+[eE]\d+|\d{4}\s*-|\(\d{4}\)")
_THOUSANDS = re.compile(r"\.\d{3}\b")
_DATED = re.compile(
    r"(.{6,20}?)(?:,?[T ]+(\d\d?):(\d\d)(?::(\d\d))?(?: ?([ap])m)?)?", re.IGNORECASE
)
_ZONED = re.compile(r"\d{4}-\d\d-\d\dT\S+")
_SHORT_YEAR = re.compile(r"\d\d?([-/. ])(\d\d?|[a-z]{3})\1\d\d", re.IGNORECASE)
_PLAIN_DATES = "%Y-%m-%d", "%d.%m.%Y", "%Y.%m.%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y"
_DATES = {"dmy": "%d-%m-%Y", "mdy": "%m-%d-%Y"}
_LIST_MARKS = "|;,"


class _Kind(NamedTuple):
    """Numbers or dates: the option that says how they are written, and a reader for each way."""

    option: str
    ways: dict[str, Read]


def typed(
    columns: Mapping[str, Column], rules: TableRules, delimiter: str, remark: Callable[[str], None]
) -> dict[str, dict[int, Scalar | list[Scalar]]]:
    """The values of each column by line. A column that leaves its way open takes another's."""
    lists = set(map(fields.name_of, rules.list_columns))
    texts = {*map(fields.name_of, rules.text_columns), *fields.TITLES, *fields.LINKS, *lists}
    values: dict[str, dict[int, Scalar | list[Scalar]]] = {n: dict(c) for n, c in columns.items()}
    for name in lists & columns.keys():
        mark = next((m for m in _LIST_MARKS if any(m in c for c in columns[name].values())), "|")
        for line, cell in columns[name].items():
            values[name][line] = list(filter(None, map(str.strip, cell.split(mark))))
    numbers = _Kind("--decimal", {way: functools.partial(_number, way) for way in _NUMBERS})
    dates = _Kind("--dates", {way: functools.partial(_date, way) for way in _DATES})
    for kind, given in ((numbers, rules.decimal), (dates, rules.dates)):
        open_ = {name: column for name, column in columns.items() if name not in texts}
        readings = {n: found for n, c in open_.items() if (found := _readings(c, kind, given))}
        proven = {way for found in readings.values() if len(found) == 1 for way in found}
        for name, found in readings.items():
            # Where commas part the cells, a point in a number is a decimal one.
            is_plain = not any(map(_may_have_thousands, columns[name].values()))
            usual = {"point"} if delimiter == "," and is_plain else set()
            way = _chosen(name, columns[name], kind, found, proven or usual)
            texts.add(name)
            values[name] = _with(found[way], name, columns[name], remark)
    for name in columns.keys() - texts:
        _refuse_short_years(name, columns[name])
    return values


def _readings(column: Column, kind: _Kind, given: str | None) -> dict[str, dict[str, Scalar]]:
    """By each way that reads the most cells, and at least half: the value of each cell's text."""
    cells = {cell for cell in column.values() if cell.lower() not in _NOTHING}
    if not cells or any(map(_CODE.fullmatch, cells)) or _count_within_years(cells):
        return {}
    found = {}
    for way in [given] if given else kind.ways:
        read = ((cell, kind.ways[way](cell)) for cell in cells if any(map(str.isdigit, cell)))
        found[way] = {cell: value for cell, value in read if value is not None}
    most = max(map(len, found.values()))
    return {way: own for way, own in found.items() if len(own) == most and 2 * most >= len(cells)}


def _may_have_thousands(cell: str) -> bool:
    return "," in cell or bool(_THOUSANDS.search(cell) and re.search(_UNIT, cell, re.IGNORECASE))


def _count_within_years(cells: set[str]) -> bool:
    """Whether they are like 1998.1 and 1998.10, which as numbers would be one."""
    counts = [found[1] for cell in cells if (found := _OF_A_YEAR.fullmatch(cell))]
    is_uneven = len(counts) == len(cells) and len(set(map(len, counts))) > 1
    return is_uneven and any(count[1:].endswith("0") for count in counts)


def _chosen(
    name: str, column: Column, kind: _Kind, found: dict[str, dict[str, Scalar]], likely: set[str]
) -> str:
    (way, one), (other_way, other) = [*found.items(), *found.items()][:2]
    if one == other:
        return way
    if len(likely) == 1 and likely <= found.keys():
        return next(iter(likely))
    line, cell = next((n, c) for n, c in column.items() if one.get(c) != other.get(c))
    raise InvalidArgument(
        f"column {name!r}: {cell!r} on line {line} is {one.get(cell, 'no value')} with "
        f"{kind.option} {way} and {other.get(cell, 'no value')} with {kind.option} {other_way}, "
        "and nothing else in the table tells which; give one of those"
    )


def _with(
    read: dict[str, Scalar], name: str, column: Column, remark: Callable[[str], None]
) -> dict[int, Scalar | list[Scalar]]:
    present = {line: cell for line, cell in column.items() if cell.lower() not in _NOTHING}
    if odd := [line for line, cell in present.items() if cell not in read]:
        more = f", and so do {len(odd) - 1:,} more" if len(odd) > 1 else ""
        cell = present[odd[0]][:40]
        remark(
            f"column {name!r}: {cell!r} on line {odd[0]} is unlike the rest, and stays text{more}"
        )
    return {line: read.get(cell, cell) for line, cell in present.items()}


def _refuse_short_years(name: str, column: Column) -> None:
    if column and all(map(_SHORT_YEAR.fullmatch, column.values())):
        line, cell = next(iter(column.items()))
        raise InvalidArgument(
            f"column {name!r}: {cell!r} on line {line} does not say its century; "
            f"write years with four digits, or give --text-column {name!r}"
        )


def _number(way: str, cell: str) -> Scalar | None:
    wrapped = _WRAPPED.fullmatch(unicodedata.normalize("NFKC", cell)) if len(cell) < 40 else None
    found = wrapped and _NUMBERS[way].fullmatch(wrapped[3])
    if not (wrapped and found and (found["whole"] or found["part"])):
        return None
    # `12E3` is likelier a code, and `1920-` or `(1940)` a year than a debt.
    if (wrapped[1] == "(") != (wrapped[4] == ")") or _NO_NUMBER.fullmatch(cell):
        return None
    whole = re.sub(r"\D", "", found["whole"])
    value = float(f"{whole or 0}.{found['part'] or 0}{found['power'] or ''}")
    value = -value if set(wrapped[1] + wrapped[2] + wrapped[4]) & set("-−(") else value
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _date(way: str, cell: str) -> Scalar | None:
    """In ISO 8601, without a time of midnight."""
    if not ((found := _DATED.fullmatch(cell)) and re.search(r"\d{4}", found[1])):
        return cell if _ZONED.fullmatch(cell) else None
    day = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", found[1])
    day = re.sub(r"\.?[\s,/-]+", "-", re.sub(r"(?<=\d\.) (?=\d)", "", day))
    hour, minute, second = (int(part or 0) for part in found.groups()[1:4])
    hour = hour % 12 + 12 * (found[5].lower() == "p") if found[5] else hour
    for pattern in (*_PLAIN_DATES, _DATES[way]):
        with contextlib.suppress(ValueError):
            moment = datetime.strptime(day, pattern).replace(
                hour=hour, minute=minute, second=second
            )
            return moment.isoformat().removesuffix("T00:00:00")
    return cell if _ZONED.fullmatch(cell) else None
