"""The `status` command."""

from typing import Any

import click

from intarsia_gateway.cli import options
from intarsia_gateway.cli.output import print_json, printable


@click.command()
@click.option("--unsupported", is_flag=True, help="Also list the files that are no pictures.")
@options.json_output
@options.collection
def status(unsupported: bool, as_json: bool, **given: Any) -> None:
    """Show what the collection holds, and each file that failed."""
    from intarsia import recipes
    from intarsia.v1.collection_pb2 import SkippedFile

    client = options.client_of(given)
    state = client.status()
    if as_json:
        return print_json(state)
    lines = [
        f"Images:       {state.images:,}",
        f"Store:        {state.store}, format {state.format_version}",
        f"Recipe:       {recipes.summary(state.recipe)}",
    ]
    if state.HasField("next_recipe"):
        lines.append(f"Reindexing:   to {recipes.summary(state.next_recipe)}")
    lines += [f"Running:      {job.activity}, {job.done:,} of {job.total:,}" for job in state.jobs]
    for source in state.sources:
        machine = f" on {source.machine}" if source.machine else ""
        removed = " (removed)" if b"" in source.removed_paths else ""
        lines.append(f"Source:       {source.address}{machine}{removed}")
    click.echo("\n".join(map(printable, lines)))
    for heading, count, kind, listed in (
        ("Unsupported:", state.unsupported, SkippedFile.KIND_UNSUPPORTED, unsupported),
        ("Failed:", state.failed, SkippedFile.KIND_FAILED, True),
    ):
        click.echo(f"{heading:14}{count:,}")
        for file in client.skipped(kind) if listed else ():
            click.echo(printable(f"  {file.location.address}: {file.reason}"))
    return None
