"""The folders that `serve` follows, and the thread in which it indexes them."""

import contextlib
import threading
from collections.abc import Sequence

import click

from intarsia.client import Client
from intarsia.domain import context
from intarsia.domain.locations import is_within, shown
from intarsia.domain.removals import Bars
from intarsia.domain.sources import is_away
from intarsia.errors import Unavailable
from intarsia.sources.folders import watch
from intarsia.v1.collection_pb2 import Source
from intarsia.workflows.jobs import SCANNING, Job
from intarsia.workflows.local import PathList, absolute, is_local, scope_in
from intarsia_gateway.forms.progress import ProgressBar, Stopped, print_report
from intarsia_gateway.forms.terminal import printable

_FILE_NAME = "followed"
_MOST_NAMED = 5
_REPORT_SECONDS = 10


def paths_to_follow(client: Client, named: Sequence[str], unfollow: Sequence[str]) -> list[bytes]:
    """Those named now, and those that `serve` has followed before. Says which, and which not."""
    remembered, dropped = PathList(client.data / _FILE_NAME), list(map(absolute, unfollow))
    remembered.discard([p for p in remembered.read() if any(is_within(p, d) for d in dropped)])
    remembered.add(paths := list(map(absolute, named)))
    try:
        sources = list(client.status().sources)
    except Unavailable:
        # The store may come later, and the list is the operator's own.
        return sorted(remembered.read())
    earlier = [p for p in sorted(remembered.read()) if p not in paths and _is_held(p, sources)]
    if earlier:
        click.echo(f"Following, as before: {_listed(earlier)}", err=True)
    unfollowed = [
        source.root
        for source in filter(is_local, sources)
        if not is_away(source)
        and b"" not in source.removed_paths
        and not any(_overlaps(source, path) for path in paths + earlier)
    ]
    if unfollowed:
        hint = "name a folder to `intarsia serve` once to have it followed"
        click.echo(f"Not following: {_listed(unfollowed)}; {hint}", err=True)
    return paths + earlier


def start_following(
    client: Client, paths: Sequence[bytes], stop: threading.Event
) -> threading.Thread:
    """Start the thread. The status says `indexing` from now until the first scan has ended."""
    waiting = contextlib.ExitStack()
    # A store that takes no writes just now must not keep the server from listening.
    with context.request(None, _REPORT_SECONDS):
        waiting.enter_context(Job(client.catalog, SCANNING))
    said: object = None

    def scan(changed: watch.Changed) -> None:
        nonlocal said
        with ProgressBar(SCANNING, stop) as bar, Job(client.catalog, SCANNING, bar) as job:
            waiting.close()
            report = client.sync(paths, (), job, changed)
        state = (report.warnings, report.away) if changed is None else said
        if report.outcomes or report.gone or state != said or (changed and report.away):
            print_report(report)
        said = state

    def follow() -> None:
        with waiting, contextlib.suppress(Stopped):
            watch.Watch(paths, absolute(client.data), stop).follow(scan)

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    return thread


def _is_held(path: bytes, sources: list[Source]) -> bool:
    """Whether a path is still part of the collection: neither removed nor forgotten."""
    scopes = ((source, scope_in(source, path)) for source in sources)
    return any(scope is not None and not Bars(s.removals).on(scope) for s, scope in scopes)


def _overlaps(source: Source, path: bytes) -> bool:
    return is_within(source.root, path) or scope_in(source, path) is not None


def _listed(paths: Sequence[bytes]) -> str:
    more = f" and {len(paths) - _MOST_NAMED:,} more" if len(paths) > _MOST_NAMED else ""
    return printable(", ".join(map(shown, paths[:_MOST_NAMED]))) + more
