"""The `crawl` command."""

import re
import sys
import time

import click

from intarsia.errors import Overloaded, Unavailable
from intarsia.sources.web.rules import CrawlRules
from intarsia_gateway.cli import options, recipe
from intarsia_gateway.cli.options import Connection, setting
from intarsia_gateway.cli.recipe import Choice
from intarsia_gateway.forms.terminal import printable

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_COUNT = click.IntRange(0)

fetching = options.together(
    setting("--delay", "Seconds between requests to one host.", type=click.FloatRange(0, 3600),
            default=CrawlRules.delay),
    setting("--connections", "Requests to one host at once, with no delay.",
            type=click.IntRange(1, 16), default=CrawlRules.connections),
    setting("--timeout", "Seconds that one request may take.", type=click.FloatRange(0.1, 3600),
            default=CrawlRules.timeout),
    setting("--allow-private", "A further host that may have a private address.",
            metavar="HOST:PORT", multiple=True),
)  # fmt: skip


def _seconds(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,5})([smhd])", text)):
        raise click.BadParameter("must be like 90s, 30m, 24h or 7d")
    return int(match[1]) * _UNITS[match[2]]


@click.command()
@click.argument("urls", nargs=-1, required=True, metavar="URL...")
@setting("--every", "Crawl again at this interval, such as 24h.", callback=_seconds, metavar="TIME")
@options.gathered(
    "rules",
    CrawlRules,
    setting("--depth", "Most links from a start page.", type=_COUNT, default=CrawlRules.depth),
    setting("--max-pages", "Most pages a round.", type=_COUNT, default=CrawlRules.max_pages),
    setting(
        "--min-side", "Least width and height, in pixels.", type=_COUNT, default=CrawlRules.min_side
    ),
    setting(
        "--include", "Follow only pages whose URL or path matches.", metavar="GLOB", multiple=True
    ),
    options.exclude,
    options.unexclude,
    fetching,
)
@recipe.choice
@options.workers
@options.connection
def crawl(
    urls: tuple[str, ...],
    every: float | None,
    unexclude: tuple[str, ...],
    rules: CrawlRules,
    choice: Choice,
    connection: Connection,
) -> None:
    """Index the pictures of web sites, and keep them in step.

    It follows links on the given sites only, but takes their pictures from any public host. It
    obeys robots.txt and robots tags. An interrupted crawl goes on where it stopped.
    """
    from intarsia_gateway.forms.progress import ProgressBar, print_report

    client = connection.client(may_create=True)
    recipe.apply(client, choice)
    for pattern in unexclude:
        client.unexclude(pattern, *urls)
    while True:
        started = time.monotonic()
        try:
            with ProgressBar("Crawling") as bar:
                code = print_report(client.crawl(*urls, rules=rules, observer=bar))
        except (Unavailable, Overloaded) as error:
            if every is None:
                raise
            click.echo(f"warning: {printable(str(error))}", err=True)
            time.sleep(min(60, every))
            continue
        if every is None:
            sys.exit(code)
        time.sleep(max(0, started + every - time.monotonic()))
