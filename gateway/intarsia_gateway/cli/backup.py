"""The `export` and `import` commands."""

import os
import sys
import tempfile
from pathlib import Path
from typing import IO, Any, cast

import click

from intarsia.errors import require
from intarsia_gateway.cli import options


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@options.collection
def export(file: Path, **given: Any) -> None:
    """Write the whole collection to FILE, or to standard output with `-`.

    The backup holds descriptors, thumbnails and locations, but no originals. An existing FILE is
    replaced only once the new one is complete.
    """
    require(file.parent.is_dir(), "FILE", f"there is no folder {file.parent}")
    client = options.client_of(given)
    # A mistyped --data must not replace a good backup with an empty one.
    require(client.status().images, "collection", "is empty, so there is nothing to export")
    if str(file) == "-":
        return client.export_to(sys.stdout.buffer)
    if file.exists() and not file.is_file():
        with file.open("wb") as pipe:
            return client.export_to(pipe)
    descriptor, partial = tempfile.mkstemp(".partial", f".{file.name}.", file.parent)
    try:
        with open(descriptor, "wb") as out, _counting(out, "write", "Exporting") as counted:
            client.export_to(counted)
            out.flush()
            os.fsync(descriptor)
        os.replace(partial, file)
    finally:
        Path(partial).unlink(missing_ok=True)
    return click.echo(f"Wrote {file.stat().st_size / 1e6:,.1f} MB to {click.format_filename(file)}")


@click.command("import")
@click.argument("file", type=click.File("rb"))
@options.collection
def import_(file: IO[bytes], **given: Any) -> None:
    """Add a backup to the collection; `-` reads standard input.

    Importing twice changes nothing, so an interrupted import can be run again.
    """
    with _counting(file, "read", "Importing") as counted:
        images = options.client_of(given).import_from(counted)
    click.echo(f"{images:,} images imported")


def _counting(file: IO[bytes], method: str, activity: str) -> Any:
    from tqdm import tqdm

    return tqdm.wrapattr(file, cast(Any, method), desc=activity, disable=None, leave=False)
