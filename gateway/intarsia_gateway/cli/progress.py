"""A progress bar that names each file that is skipped."""

import sys
from typing import Any, Self

import click
from tqdm import tqdm

from intarsia.sources.feed import Report
from intarsia.sources.jobs import Observer
from intarsia.v1.catalog_pb2 import IndexResponse
from intarsia.v1.collection_pb2 import Location
from intarsia_gateway.cli.output import printable

_NAMED = {IndexResponse.OUTCOME_FAILED: "failed", IndexResponse.OUTCOME_UNSUPPORTED: "skipped"}


class ProgressBar(Observer):
    """Draws only on a terminal, and only once there is work."""

    def __init__(self, activity: str) -> None:
        self._activity = activity
        self._bar: Any = None
        self.failed = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def expect(self, files: int) -> None:
        if self._bar is None:
            self._bar = tqdm(desc=self._activity, total=0, unit=" files", disable=None, leave=False)
        self._bar.total += files

    def answered(self, location: Location, response: IndexResponse) -> None:
        if self._bar is not None:
            self._bar.update()
        self.failed += response.outcome == IndexResponse.OUTCOME_FAILED
        if verdict := _NAMED.get(response.outcome):
            tqdm.write(printable(f"{verdict}: {location.address}: {response.reason}"), sys.stderr)


def print_report(report: Report) -> int:
    """Print what a run did, and return its exit code."""
    for warning in report.warnings:
        click.echo(f"warning: {printable(warning)}", err=True)
    click.echo(report.summary())
    return 1 if report.failed or report.warnings else 0
