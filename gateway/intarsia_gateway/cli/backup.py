"""The `export` and `import` commands."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from intarsia.errors import Damaged, Unavailable, require
from intarsia_gateway.cli import options
from intarsia_gateway.cli.options import Connection
from intarsia_gateway.forms.terminal import printable

if TYPE_CHECKING:
    from intarsia.client import Client


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@options.connection
def export(file: Path, connection: Connection) -> None:
    """Write the whole collection to FILE, or to standard output with `-`.

    The backup holds descriptors, thumbnails and locations, but no originals. An existing FILE is
    replaced only by a complete one. Of a damaged store, all that can be read is saved.
    """
    require(file.parent.is_dir(), "FILE", f"there is no folder {file.parent}")
    client = connection.client()
    # A mistyped collection must not replace a good backup with an empty one.
    with contextlib.suppress(Unavailable):
        require(client.status().images, "collection", "is empty, so there is nothing to export")
    try:
        if str(file) == "-":
            client.export_to(sys.stdout.buffer)
        elif file.exists() and not file.is_file():
            with file.open("wb") as pipe:
                client.export_to(pipe)
        else:
            _export_whole(client, file)
    except Damaged as damage:
        for name in damage.unreadable:
            click.echo(f"not exported: {printable(name)}", err=True)
        raise


def _export_whole(client: Client, file: Path) -> None:
    descriptor, partial = tempfile.mkstemp(".partial", f".{file.name}.", file.parent)
    damage = None
    try:
        with open(descriptor, "wb") as out, _counting(out, "write", "Exporting") as counted:
            try:
                client.export_to(counted)
            except Damaged as error:
                # The backup that is there may hold what this one lacks.
                damage, file = error, Path(f"{file}.incomplete") if file.exists() else file
            out.flush()
            os.fsync(descriptor)
        os.replace(partial, file)
    finally:
        Path(partial).unlink(missing_ok=True)
    click.echo(f"Wrote {file.stat().st_size / 1e6:,.1f} MB to {click.format_filename(file)}")
    if damage:
        raise damage


@click.command("import")
@click.argument("file", type=click.File("rb"))
@options.connection
def import_(file: IO[bytes], connection: Connection) -> None:
    """Add a backup to the collection; `-` reads standard input.

    Where the two disagree, the collection wins. Importing twice changes nothing, so an
    interrupted import can be run again.
    """
    with _counting(file, "read", "Importing") as counted:
        images = connection.client(may_create=True).import_from(counted)
    click.echo(f"{images:,} images imported")


def _counting(file: IO[bytes], method: str, activity: str) -> Any:
    from intarsia_gateway.forms.progress import bars

    return bars().wrapattr(file, method, desc=activity, disable=None, leave=False)
