"""The commands that change a collection's images."""

import sys
from typing import Any

import click

from intarsia_gateway.cli import options
from intarsia_gateway.cli.output import printable


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@options.exclude
@options.analysis
@options.collection
def index(paths: tuple[str, ...], exclude: tuple[str, ...], **given: Any) -> None:
    """Add folders or files to the collection, or bring it in step with them.

    Only what changed since the last run is read. Files that are gone leave the collection, unless
    a whole PATH is missing or empty. Nothing on disk is changed.
    """
    from intarsia_gateway.cli.progress import ProgressBar, print_report

    if not paths:
        raise click.UsageError("Give a PATH to index.")
    client = options.client_of(given)
    options.require_known_or_present(client, paths)
    options.apply_recipe(client, given)
    with ProgressBar("Indexing") as bar:
        report = client.index(*paths, exclude=exclude, observer=bar)
    sys.exit(print_report(report))


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@click.option("--undo", is_flag=True, help="Let the targets back in at the next scan.")
@options.collection
def remove(targets: tuple[str, ...], undo: bool, **given: Any) -> None:
    """Take images, folders or sites out of the collection.

    A TARGET is an image's id, path or URL, a folder, or a site's address. It stays out at later
    scans. Nothing on disk is changed.
    """
    client = options.client_of(given)
    for target in targets:
        count = client.remove(target, undo)
        done = "the next scan brings it back" if undo else f"{count:,} removed"
        click.echo(f"{printable(target)}: {done}")


@click.command()
@options.analysis
@options.collection
def reindex(**given: Any) -> None:
    """Bring the collection to another recipe, while searches go on.

    Images are analysed again from their originals where those are in reach, and otherwise from
    their thumbnails. With no option, an interrupted reindex is taken up where it stopped.
    """
    from intarsia import recipes
    from intarsia_gateway.cli.progress import ProgressBar

    client = options.client_of(given)
    status = client.status()
    base = status.next_recipe if status.HasField("next_recipe") else status.recipe
    recipe = options.recipe_of(given, base)
    with ProgressBar("Reindexing") as bar:
        report = client.reindex(recipe, bar)
    click.echo(f"{report.indexed:,} analysed again. Recipe: {recipes.summary(recipe)}")
