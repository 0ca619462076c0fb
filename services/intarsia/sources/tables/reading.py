"""A CSV or JSON Lines file as rows, each with an id, a picture and typed fields."""

import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import charset_normalizer
import orjson

from intarsia.domain import fields
from intarsia.domain.limits import MAX_FIELDS, MAX_TABLE_BYTES
from intarsia.domain.locations import is_web_url
from intarsia.errors import InvalidArgument, require
from intarsia.imaging.formats import has_picture_suffix
from intarsia.sources.tables import cells
from intarsia.sources.tables.rules import TableRules

_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEAD_CHARACTERS, _MOST_ABOVE_HEADER = 200_000, 100
_WORKBOOKS = b"PK\3\4", b"\xd0\xcf\x11\xe0"
# How people keep a spreadsheet from turning `007` into 7; and what it makes of a long number.
_GUARDED = re.compile(r'="(.*)"|\'([-=+@\d].*)', re.DOTALL)
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")


@dataclass
class Row:
    """One with a `problem` is skipped."""

    line: int
    id: str = ""
    image: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    problem: str = ""


def read_table(path: Path, rules: TableRules, remark: Callable[[str], None]) -> list[Row]:
    text = _text_of(path, rules.encoding, remark)
    if text.lstrip().startswith("{"):
        rows, delimiter = list(_json_rows(text, rules)), ","
    else:
        rows, delimiter = _csv_rows(text, rules)
    _give_types([row for row in rows if row.id and row.image], rules, delimiter, remark)
    first_lines: dict[str, int] = {}
    for row in (row for row in rows if not row.problem):
        if not (row.id and row.image):
            row.problem = f"has no {rules.image_column if row.id else rules.id_column}"
        elif _ROUNDED.fullmatch(row.id):
            row.id, row.problem = "", f"a spreadsheet has rounded its id to {row.id}"
        elif first_lines.setdefault(row.id, row.line) != row.line:
            row.problem = f"repeats the id {row.id[:100]!r} of line {first_lines[row.id]}"
    return rows


def _text_of(path: Path, encoding: str | None, remark: Callable[[str], None]) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_TABLE_BYTES + 1)
    require(
        len(data) <= MAX_TABLE_BYTES, "FILE", f"past the limit of {MAX_TABLE_BYTES // 10**6} MB"
    )
    require(not data.startswith(_WORKBOOKS), "FILE", "is a workbook; save it as CSV")
    tried = [encoding] if encoding else _ENCODINGS
    fits = charset_normalizer.from_bytes(data, cp_isolation=tried, threshold=math.inf)
    # In our order, since the library takes a column of prices in € for garbage.
    best = next((fit for name in _ENCODINGS for fit in fits if fit.encoding == name), fits.best())
    if best is None:
        raise InvalidArgument(f"FILE: is no text in {' or '.join(tried)}; name its --encoding")
    if best.encoding == _ENCODINGS[-1] and not (encoding or data.isascii()):
        remark("the table is not UTF-8, and was read as Windows-1252; --encoding names another")
    return str(best).lstrip("\ufeff")


def _json_rows(text: str, rules: TableRules) -> Iterator[Row]:
    for line, record in enumerate(io.StringIO(text, newline=None), start=1):
        if record.strip():
            try:
                given = orjson.loads(record)
                values = {_name_of(key): value for key, value in given.items()}
            except ValueError, AttributeError:
                yield Row(line, problem="is no JSON object")
                continue
            item_id = values.pop(_name_of(rules.id_column), None)
            image = values.pop(_name_of(rules.image_column), None)
            if isinstance(values.get("fields"), dict):
                values |= values.pop("fields")
            item_id = str(item_id).strip() if type(item_id) in (str, int) else ""
            yield Row(line, item_id, image.strip() if isinstance(image, str) else "", values)


def _csv_rows(text: str, rules: TableRules) -> tuple[list[Row], str]:
    """With the delimiter."""
    keys = _name_of(rules.id_column), _name_of(rules.image_column)
    delimiter, header_line, names = _header(text[:_HEAD_CHARACTERS], keys)
    for name in map(_name_of, (*rules.text_columns, *rules.list_columns)):
        require(name in names, "FILE", f"has no column {name!r}; it has {', '.join(names)}")
    rows, column = [], names.index(keys[1])

    def names_a_picture(line: str) -> bool:
        own = [cell.strip('" \r\n') for cell in line.split(delimiter)[column:]]
        return bool(own) and (has_picture_suffix(own[0]) or is_web_url(own[0]))

    for line, record in _records(text, delimiter, names_a_picture):
        if line <= header_line or record == [] or (record and list(map(_name_of, record)) == names):
            continue
        if record is None:
            rows.append(Row(line, problem="has a quotation mark out of place"))
            continue
        own = {name: cell for name, cell in zip(names, record, strict=False) if name and cell}
        rows.append(row := Row(line, own.pop(keys[0], ""), own.pop(keys[1], ""), own))
        if len(record) > len(names):
            # Its cells have shifted, so what stands for its id may be none.
            row.id, row.values = "", {}
            row.problem = f"has {len(record)} cells, where the header has {len(names)}"
    return rows, delimiter


def _give_types(
    rows: list[Row], rules: TableRules, delimiter: str, remark: Callable[[str], None]
) -> None:
    """Texts become numbers, dates or lists, column by column."""
    columns: dict[str, dict[int, str]] = {}
    for row in rows:
        for name in [name for name, value in row.values.items() if isinstance(value, str)]:
            if cell := row.values.pop(name).strip():
                columns.setdefault(name, {})[row.line] = cell
    by_line = {row.line: row for row in rows}
    for name, values in cells.typed(columns, rules, delimiter, remark).items():
        for line, value in values.items():
            by_line[line].values[name] = value


def _header(head: str, keys: tuple[str, str]) -> tuple[str, int, list[str]]:
    """The delimiter, line and names of the first row that names both columns."""
    widest: list[str] = []
    for delimiter in _DELIMITERS:
        for line, record in itertools.islice(_records(head, delimiter), _MOST_ABOVE_HEADER):
            names = list(map(_name_of, record or ()))
            if set(keys) <= set(names):
                for name, count in Counter(filter(None, names)).most_common(1):
                    require(count == 1, "FILE", f"line {line} names the column {name!r} twice")
                require(len(names) <= MAX_FIELDS + 2, "FILE", f"has over {MAX_FIELDS} fields")
                return delimiter, line, names
            widest = max(widest, names, key=len)
    require(widest, "FILE", "is empty")
    require(not head.lstrip().startswith("["), "FILE", "is a JSON array; give one object a line")
    raise InvalidArgument(
        f"FILE: no row names the columns {keys[0]!r} and {keys[1]!r}; name others with "
        f"--id-column and --image-column, from: {', '.join(widest)[:300]}"
    )


def _records(
    text: str, delimiter: str, is_row: Callable[[str], bool] = lambda line: False
) -> Iterator[tuple[int, list[str] | None]]:
    """Each row's first line, and its cells up to the last that is filled; None if it is broken."""
    lines = io.StringIO(text, newline=None).readlines()
    start = 0
    while start < len(lines):
        remaining = (lines[at] for at in range(start, len(lines)))
        reader = csv.reader(remaining, delimiter=delimiter, skipinitialspace=True, strict=True)
        first = start
        try:
            for record in reader:
                own = lines[start : first + reader.line_num]
                if len(own) > 1 and is_row(own[0]) and any(map(is_row, own[1:])):
                    raise csv.Error("two stray quotation marks make one cell of whole rows")
                record = list(map(_cell, record))
                while record and not record[-1]:
                    record.pop()
                yield start + 1, record
                start = first + reader.line_num
        except csv.Error:
            # Only this line is given up, though its quotation mark has swallowed more.
            yield (start := start + 1), None


def _cell(text: str) -> str:
    guarded = _GUARDED.fullmatch(text := text.strip())
    return guarded[1] or guarded[2] or "" if guarded else text


def _name_of(heading: str) -> str:
    return fields.name_of(re.sub("[<>=]", " ", heading))
