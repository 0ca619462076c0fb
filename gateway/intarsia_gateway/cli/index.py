"""The commands that change a collection's images."""

import dataclasses
import os
import sys
from collections.abc import Sequence
from typing import TextIO

import click

from intarsia.errors import require
from intarsia.sources.web.rules import CrawlRules
from intarsia_gateway.cli import crawl, options, recipe
from intarsia_gateway.cli.options import Connection
from intarsia_gateway.cli.recipe import Choice
from intarsia_gateway.forms.terminal import printable

_MOST_NAMED = 20


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@click.option(
    "--urls",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    help="A list of pictures' URLs, one a line; `-` reads standard input.",
)
@options.gathered("rules", CrawlRules, options.exclude, options.unexclude, crawl.fetching)
@recipe.choice
@options.workers
@options.connection
def index(
    paths: tuple[str, ...],
    urls: TextIO | None,
    unexclude: tuple[str, ...],
    rules: CrawlRules,
    choice: Choice,
    connection: Connection,
) -> None:
    """Add folders, files or pictures' URLs, or bring them in step.

    Only what changed since the last run is read. Deleted files leave the collection; those of a
    drive or folder that is not there are kept as away. Nothing on disk is changed.
    """
    from intarsia_gateway.forms.progress import ProgressBar, print_report

    named = [path for path in paths if "://" in path and not os.path.lexists(path)]
    local = [path for path in paths if path not in named]
    listed = [line for line in map(str.strip, urls or ()) if line and not line.startswith("#")]
    if not paths and not listed:
        raise click.UsageError("Give a PATH to index.")
    client = connection.client(may_create=True)
    options.require_known_or_present(client, local)
    recipe.apply(client, choice)
    for pattern in unexclude:
        client.unexclude(pattern, *paths)
    reports = []
    with ProgressBar("Indexing") as bar:
        if named or listed:
            # A list may come from anywhere, so its hosts do not count as named by the operator.
            rules = dataclasses.replace(rules, min_side=0, trusted_seeds=len(named))
            reports.append(client.index_urls(*named, *listed, rules=rules, observer=bar))
        if local:
            reports.append(client.index(*local, exclude=rules.exclude, observer=bar))
    sys.exit(max(map(print_report, reports)))


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@click.option("--undo", is_flag=True, help="Let the targets back in at the next scan.")
@click.option("--item", is_flag=True, help="The targets are ids of items, to delete for good.")
@options.connection
def remove(targets: tuple[str, ...], undo: bool, item: bool, connection: Connection) -> None:
    """Take images, folders or sites out of the collection.

    A TARGET is an image's id, path or URL, a folder, or a site's address. Its pictures stay out at
    later scans, under any name. Each location that leaves is listed. Nothing on disk is changed.
    """
    from intarsia.workflows import removal

    client = connection.client()
    require(not (item and undo), "--undo", "cannot bring back an item")
    for target in targets:
        if item:
            client.delete_item(target)
            click.echo(f"{printable(target)}: deleted")
            continue
        removed, _ = removal.remove(client.catalog, target, undo)
        count = len(removed.addresses)
        done = "may come back, at the next scan or upload" if undo else f"{count:,} removed"
        click.echo(f"{printable(target)}: {done}")
        _print_indented(removed.addresses)
        if removed.still_at:
            click.echo("Some of its pictures stay, since these files hold them too:")
            _print_indented(removed.still_at)


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@options.connection
def forget(paths: tuple[str, ...], connection: Connection) -> None:
    """Forget the pictures that are away: all of them, or those under each PATH.

    `intarsia status` lists what is away. A drive that returns after all is indexed anew.
    """
    client = connection.client()
    count = sum(map(client.forget, paths or [None]))
    click.echo(f"{count:,} forgotten" if count else "Nothing is away.")


@click.command()
@recipe.choice
@options.workers
@options.connection
def reindex(choice: Choice, connection: Connection) -> None:
    """Bring the collection to another recipe, while searches go on.

    Only the codes that images lack are made: from originals where those are needed and in reach,
    and otherwise from thumbnails. With no option, an interrupted reindex is taken up where it
    stopped; and if there is none, the collection gets today's best recipe.
    """
    from intarsia import recipes
    from intarsia_gateway.forms.progress import ProgressBar, print_remarks

    client = connection.client()
    status = client.status()
    if status.HasField("next_recipe"):
        wanted = choice.applied_to(status.next_recipe, renews=True)
    elif choice == Choice(model_folder=choice.model_folder):
        wanted = recipes.best_for(
            status.postponed_recipe if status.HasField("postponed_recipe") else status.recipe
        )
    else:
        wanted = choice.applied_to(status.recipe, renews=True)
    wanted = choice.with_local_weights(wanted, client.data, client.catalog.load_model)
    with ProgressBar("Reindexing") as bar:
        report = client.reindex(wanted, bar)
    print_remarks(report)
    click.echo(f"{report.indexed:,} analysed again. Recipe: {recipes.summary(wanted)}")


def _print_indented(addresses: Sequence[str]) -> None:
    click.echo("".join(f"  {printable(address)}\n" for address in sorted(addresses)), nl=False)
