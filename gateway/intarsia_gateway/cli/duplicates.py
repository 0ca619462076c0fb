"""The `duplicates` command."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from intarsia_gateway.cli import options
from intarsia_gateway.cli.options import Connection
from intarsia_gateway.forms.terminal import print_table, printable

if TYPE_CHECKING:
    from intarsia.v1.collection_pb2 import DuplicateGroup

_HEADINGS = {
    "alike": "Alike, but not safe to delete:",
    "edits": "Edited versions, which are no copies:",
}


@click.command()
@click.option("--edits", is_flag=True, help="Also pair pictures with their crops and other edits.")
@click.option("--between", nargs=2, metavar="A B", help="Only what has a file in both folders.")
@options.json_output
@options.connection
def duplicates(
    edits: bool, between: tuple[str, str] | None, as_json: bool, connection: Connection
) -> None:
    """Group the copies of one picture, best copy first.

    A copy is an identical file, or a resized, recompressed, mirrored or quarter-turned one whose
    deletion loses nothing. Pairs that are only alike are listed apart. No file is ever touched.
    """
    from intarsia_gateway.forms.progress import ProgressBar

    client, kinds = connection.client(), ["copies", "alike", *["edits"] * edits]
    with ProgressBar("Comparing") as bar:
        found = {kind: list(client.duplicates(kind, between or (), bar)) for kind in kinds}
    if as_json:
        return _print_json(found)
    for kind, groups in found.items():
        if groups and kind in _HEADINGS:
            click.echo(f"\n{_HEADINGS[kind]}")
        if groups:
            print_table([["group", "", "pixels", "bytes", "file", ""], *_rows(kind, groups)])
    return click.echo(_summary(found["copies"]), err=True)


def _print_json(found: dict[str, list[DuplicateGroup]]) -> None:
    import orjson

    from intarsia_gateway.forms.encoding import to_json

    lists = {
        "groups" if kind == "copies" else kind: [orjson.loads(to_json(group)) for group in groups]
        for kind, groups in found.items()
    }
    click.echo(orjson.dumps({**lists, "nextPageToken": ""}, option=orjson.OPT_INDENT_2))


def _rows(kind: str, groups: Sequence[DuplicateGroup]) -> Iterator[list[str]]:
    for number, group in enumerate(groups, start=1):
        files = [(image, at) for image in group.images for at in image.locations]
        for position, (image, location) in enumerate(files):
            size = [f"{image.width}×{image.height}", f"{image.file_size:,}"]
            verdicts = {"copies": "copy" if position else "best", "edits": f"{group.score:.2f}"}
            why = f"({group.reason})" if group.reason and not position else ""
            address = printable(location.address or image.id)
            yield [str(number), verdicts.get(kind, kind), *size, address, why]


def _summary(groups: Sequence[DuplicateGroup]) -> str:
    from intarsia.domain.copies import spare_bytes
    from intarsia.domain.wording import file_size

    if not groups:
        return "No duplicates."
    counted = f"{len(groups):,} group{'s' * (len(groups) > 1)}"
    spare = file_size(sum(map(spare_bytes, groups)))
    return f"{counted} of copies; deleting the copies would free {spare}."
