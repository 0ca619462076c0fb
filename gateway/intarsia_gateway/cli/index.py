"""The commands that change a collection's images."""

import os
import sys
from typing import Any, TextIO

import click

from intarsia_gateway.cli import crawl, options
from intarsia_gateway.cli.output import printable
from intarsia_gateway.cli.recipe import apply_recipe, recipe_of


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@click.option(
    "--urls",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    help="A list of pictures' URLs, one a line; `-` reads standard input.",
)
@options.exclude
@options.analysis
@crawl.fetching
@options.collection
def index(paths: tuple[str, ...], urls: TextIO | None, **given: Any) -> None:
    """Add folders, files or pictures' URLs, or bring them in step.

    Only what changed since the last run is read. Files that are gone leave the collection, unless
    a whole PATH is missing or empty. Nothing on disk is changed.
    """
    from intarsia_gateway.cli.progress import ProgressBar, print_report

    named = [path for path in paths if "://" in path and not os.path.lexists(path)]
    local = [path for path in paths if path not in named]
    listed = [line for line in map(str.strip, urls or ()) if line and not line.startswith("#")]
    if not paths and not listed:
        raise click.UsageError("Give a PATH to index.")
    client = options.client_of(given)
    options.require_known_or_present(client, local)
    apply_recipe(client, given)
    reports = []
    with ProgressBar("Indexing") as bar:
        if named or listed:
            # A list may come from anywhere, so its hosts do not count as named by the operator.
            rules = crawl.rules_of({**given, "min_side": 0, "trusted_seeds": len(named)})
            reports.append(client.index_urls(*named, *listed, rules=rules, observer=bar))
        if local:
            reports.append(client.index(*local, exclude=given["exclude"], observer=bar))
    sys.exit(max(map(print_report, reports)))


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
        done = "may come back, at the next scan or upload" if undo else f"{count:,} removed"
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
    recipe = recipe_of(given, base, client.catalog.load_model)
    with ProgressBar("Reindexing") as bar:
        report = client.reindex(recipe, bar)
    click.echo(f"{report.indexed:,} analysed again. Recipe: {recipes.summary(recipe)}")
