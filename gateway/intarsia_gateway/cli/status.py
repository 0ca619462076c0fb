"""The `status` command."""

import click

from intarsia_gateway.cli import options
from intarsia_gateway.cli.options import Connection
from intarsia_gateway.forms.terminal import print_json, printable


@click.command()
@click.option("--unsupported", is_flag=True, help="Also list the files that are no pictures.")
@options.json_output
@options.connection
def status(unsupported: bool, as_json: bool, connection: Connection) -> None:
    """Show what the collection holds, what is away or kept out, and each file that failed."""
    from intarsia.domain import wording
    from intarsia.v1.collection_pb2 import SkippedFile
    from intarsia_gateway.forms import notices

    client = connection.client()
    state = client.status()
    if as_json:
        return print_json(state)
    lines = [
        ("Images:", f"{state.images:,}"),
        ("Store:", f"{state.store}, format {state.format_version}"),
        ("Recipe:", wording.summary(state.recipe)),
    ]
    if state.HasField("next_recipe"):
        lines.append(("Reindexing:", f"to {wording.summary(state.next_recipe)}"))
    lines += [("Note:", text) for text in notices.about_recipe(state)]
    lines += [("Running:", notices.job_in_words(job)) for job in state.jobs]
    for source in state.sources:
        machine = f" on {source.machine}" if source.machine else ""
        removed = " (removed)" if b"" in source.removed_paths else ""
        lines.append(("Source:", f"{source.address}{machine}{removed}"))
        lines += [("  Away:", wording.absence_in_words(source, part)) for part in source.away]
        for removal in (r for r in source.removals if r.pattern or r.path):
            heading = "  Excluded:" if removal.pattern else "  Removed:"
            lines.append((heading, wording.removal_in_words(source, removal)))
    if state.more_sites:
        lines.append(("Source:", f"and {state.more_sites:,} more sites"))
    if any(source.away for source in state.sources):
        lines.append(("Note:", notices.ABOUT_AWAY))
    click.echo("\n".join(printable(f"{heading:14}{text}") for heading, text in lines))
    for heading, count, kind, listed in (
        ("Unsupported:", state.unsupported, SkippedFile.KIND_UNSUPPORTED, unsupported),
        ("Failed:", state.failed, SkippedFile.KIND_FAILED, True),
    ):
        click.echo(f"{heading:14}{count:,}")
        for file in client.skipped(kind) if listed else ():
            click.echo(printable(f"  {file.location.address}: {file.reason}"))
    return None
