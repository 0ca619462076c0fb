"""The `duplicates` command."""

import click

from intarsia_gateway.cli import options
from intarsia_gateway.cli.options import Connection
from intarsia_gateway.forms.terminal import print_json, print_table, printable


@click.command()
@options.json_output
@options.connection
def duplicates(as_json: bool, connection: Connection) -> None:
    """Group the copies of one picture, best copy first.

    Copies are identical files, and resized, recompressed, mirrored or quarter-turned ones. The
    best has the most pixels, then the largest file. No file is ever touched.
    """
    from intarsia.v1.collection_pb2 import FindDuplicatesResponse

    groups = list(connection.client().duplicates())
    if as_json:
        return print_json(FindDuplicatesResponse(groups=groups))
    rows = [["group", "", "pixels", "bytes", "file"]]
    for number, group in enumerate(groups, start=1):
        files = [(image, at) for image in group.images for at in image.locations]
        for position, (image, location) in enumerate(files):
            size = [f"{image.width}×{image.height}", f"{image.file_size:,}"]
            verdict = "copy" if position else "best"
            rows.append([str(number), verdict, *size, printable(location.address or image.id)])
    return print_table(rows) if groups else click.echo("No duplicates.", err=True)
