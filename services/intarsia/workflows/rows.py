"""Hits as flat rows, for a data frame or a spreadsheet."""

import csv
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any
from urllib.parse import unquote

from intarsia.domain import fields
from intarsia.domain.locations import is_web_url
from intarsia.v1.collection_pb2 import Image, Location
from intarsia.v1.query_pb2 import Hit, SearchResponse

Row = dict[str, Any]

COLUMNS = "image_id", "score", "item", "address", "width", "height", "format", "file_size", "taken"
# Where a spreadsheet would see a formula: at the start of a cell, however it splits the line.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@＝＋－＠])")


def file_name_of(location: Location) -> str:
    address = location.address
    return posixpath.basename(
        unquote(address.partition("?")[0]) if is_web_url(address) else address
    )


def rows(hits: SearchResponse | Iterable[Hit | Image]) -> list[Row]:
    """One for each hit or image, or for each of its items: `pandas.DataFrame(rows(reply))`.

    Each field is a column too, with `field.` before its name if that is taken.
    """
    every = hits.hits if isinstance(hits, SearchResponse) else hits
    return [row for hit in every for row in _rows_of(hit)]


def write_csv(table: Sequence[Row], file: IO[str]) -> None:
    """Text that could be taken for a formula gets an apostrophe before it."""
    names = list(dict.fromkeys([*COLUMNS, *(name for row in table for name in row)]))
    writer = csv.writer(file)
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in table)


def _rows_of(hit: Hit | Image) -> Iterator[Row]:
    image = hit.image if isinstance(hit, Hit) else hit
    items = [at for at in image.locations if at.item and not at.filtered_out]
    for location in items or image.locations[:1] or [Location()]:
        values = (
            image.id,
            hit.score if isinstance(hit, Hit) else None,
            location.item or None,
            location.address or None,
            *(image.width, image.height, image.format, image.file_size),
            image.taken.ToDatetime() if image.HasField("taken") else None,
        )
        written = fields.at(location, image).items()
        yield dict(zip(COLUMNS, values, strict=True)) | {
            f"field.{name}" if name in COLUMNS else name: value for name, value in written
        }


def _cell(value: object) -> object:
    text = fields.shown(value) if isinstance(value, list) else value
    return _FORMULA.sub(r"\1'", text) if isinstance(text, str) else text
