"""Hands a search's hits over: as paths, as CSV or as copies."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from intarsia_gateway.forms.terminal import printable

if TYPE_CHECKING:
    from intarsia.client import Client
    from intarsia.v1.query_pb2 import SearchResponse


def print_paths(client: Client, reply: SearchResponse) -> int:
    """Into a pipe, each as its very bytes, unless it would pass for two. Returns the exit code."""
    from intarsia.domain.locations import shown
    from intarsia.workflows.handing import why_out_of_reach
    from intarsia.workflows.originals import path_of

    sources, code = client.status().sources, 0
    for image in (hit.image for hit in reply.hits):
        present = (at for at in image.locations if not at.away)
        paths = (path_of(at, sources) or at.address.encode() for at in present)
        if not (path := next(filter(None, paths), None)):
            click.echo(f"warning: no path: {printable(why_out_of_reach(image))}", err=True)
            code = 1
        else:
            click.echo(printable(shown(path)) if sys.stdout.isatty() or b"\n" in path else path)
    return code


def print_csv(reply: SearchResponse) -> None:
    import io

    from intarsia.workflows import rows

    rows.write_csv(rows.rows(reply), text := io.StringIO())
    lines = text.getvalue().splitlines()
    click.echo(
        "\n".join(map(printable, lines)) if sys.stdout.isatty() else text.getvalue().encode(),
        nl=sys.stdout.isatty(),
    )


def copy(client: Client, reply: SearchResponse, folder: Path) -> int:
    """Returns the exit code."""
    from intarsia.workflows import handing
    from intarsia.workflows.known import with_all_locations
    from intarsia.workflows.originals import Originals

    # The user's own rights apply, and only a file with the image's hash is taken.
    originals, sources = Originals(client.data, [os.sep.encode()]), client.status().sources
    images = (with_all_locations(client.catalog, hit.image) for hit in reply.hits)
    done = list(handing.copy_to(folder, images, lambda image: originals.open(image, sources)))
    missing = [handing.why_out_of_reach(each) for each in done if not isinstance(each, Path)]
    for line in missing:
        click.echo(f"warning: not copied: {printable(line)}", err=True)
    click.echo(f"{len(done) - len(missing):,} copied to {printable(str(folder))}", err=True)
    return 1 if missing else 0
