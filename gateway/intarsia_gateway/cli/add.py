"""The `add` command."""

import sys
from pathlib import Path

import click

from intarsia.sources.tables.rules import TableRules
from intarsia.sources.web.rules import CrawlRules
from intarsia_gateway.cli import crawl, options, recipe
from intarsia_gateway.cli.options import Connection
from intarsia_gateway.cli.recipe import Choice


@click.command()
@click.argument("file", type=options.EXISTING_FILE)
@options.gathered(
    "rules",
    TableRules,
    click.option("--id-column", default="id", metavar="NAME", help="The column of ids."),
    click.option("--image-column", default="image", metavar="NAME", help="That of the pictures."),
    click.option("--text-column", "text_columns", multiple=True, metavar="NAME",
                 help="Keep this column as text."),
    click.option("--list-column", "list_columns", multiple=True, metavar="NAME",
                 help="Split this column's cells at | ; or ,"),
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark."),
    click.option("--dates", type=click.Choice(["dmy", "mdy"]), help="Day or month first."),
    click.option("--encoding", metavar="NAME", help="Unless UTF-8, UTF-16 or Windows-1252."),
    click.option("--name", metavar="NAME", help="Files of one name are one table; default: FILE."),
    click.option("--prune", is_flag=True, help="Delete the items whose rows have gone."),
    click.option("--replace", is_flag=True, help="Take over ids that are another table's."),
    click.option("--refetch", is_flag=True, help="Fetch unchanged URLs again."),
)  # fmt: skip
@options.gathered("fetching", CrawlRules, crawl.fetching)
@recipe.choice
@options.workers
@options.connection
def add(
    file: Path, rules: TableRules, fetching: CrawlRules, choice: Choice, connection: Connection
) -> None:
    """Load a CSV or JSON Lines table of items, or bring them in step with it.

    Each row has an id, a picture and any fields. A picture is a URL, or a path from the table's
    folder. Only what changed is read. A bad row is named and skipped, and its item stays as it was.
    """
    from intarsia_gateway.forms.progress import ProgressBar, print_report

    client = connection.client(may_create=True)
    recipe.apply(client, choice)
    with ProgressBar("Adding") as bar:
        report = client.add_table(file, rules, fetching, bar)
    sys.exit(print_report(report))
