"""Text for a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from google.protobuf.message import Message

    from intarsia.v1.collection_pb2 import Image


def printable(text: str) -> str:
    """The text with control characters spelled out, so that a file name cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_json(message: Message) -> None:
    from intarsia_gateway.forms.encoding import to_json

    click.echo(to_json(message, indent=True))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Columns padded to line up. The first row is the heading."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        click.secho(line.rstrip(), bold=not number)


def where(image: Image) -> str:
    """An image's first address, and how many more it has."""
    first, more = next((at for at in image.locations if at.address), None), image.location_count - 1
    away = " (away)" if first and first.away else ""
    return (
        printable(first.address if first else image.id)
        + away
        + (f" (+{more:,} more)" if more > 0 else "")
    )
