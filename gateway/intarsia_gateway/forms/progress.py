"""A progress bar that names each file that is skipped, and the report that follows it."""

import functools
import sys
import threading
from typing import Any, Self

import click

from intarsia.v1.catalog_pb2 import IndexResponse
from intarsia.v1.collection_pb2 import Location, Progress
from intarsia.workflows.feeding import Report
from intarsia.workflows.jobs import Observer
from intarsia_gateway.forms.notices import ABOUT_AWAY
from intarsia_gateway.forms.terminal import printable

_NAMED = {IndexResponse.OUTCOME_FAILED: "failed", IndexResponse.OUTCOME_UNSUPPORTED: "skipped"}


class Stopped(Exception):
    """Ends the work that a bar is watching."""


class ProgressBar(Observer):
    """Draws only on a terminal, and only once there is work. It ends the work if `stop` is set."""

    def __init__(self, activity: str, stop: threading.Event | None = None) -> None:
        self._activity, self._stop = activity, stop or threading.Event()
        self._bar: Any = None
        self._download: Any = None
        self.failed = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def begun(self, activity: str) -> None:
        if activity != self._activity:
            self._close()
        self._activity = activity

    def fetching(self, progress: Progress) -> None:
        self._end_if_stopped()
        if progress.total and self._download is None:
            _say(f"{progress.activity}: {progress.total:,} {progress.unit}, once.")
            self._download = _bar(progress.activity, progress.total, progress.unit)
        if progress.total:
            self._download.update(progress.done - self._download.n)
        elif self._download is not None:
            self._close()

    def working(self, progress: Progress) -> None:
        self.begun(progress.activity)
        if progress.total:
            self._bar = self._bar or _bar(progress.activity, progress.total, "")
            self._bar.update(progress.done - self._bar.n)

    def expect(self, files: int) -> None:
        if self._bar is None:
            self._close()
            self._bar = _bar(self._activity, 0, "files")
        self._bar.total += files

    def answered(self, location: Location, response: IndexResponse) -> None:
        self._end_if_stopped()
        if self._bar is not None:
            self._bar.update()
        self.failed += response.outcome == IndexResponse.OUTCOME_FAILED
        if verdict := _NAMED.get(response.outcome):
            _say(printable(f"{verdict}: {location.address}: {response.reason}"))

    def _end_if_stopped(self) -> None:
        if self._stop.is_set():
            raise Stopped

    def _close(self) -> None:
        for bar in (self._bar, self._download):
            if bar is not None:
                bar.close()
        self._bar = self._download = None


def print_remarks(report: Report) -> None:
    away = [text for _, text in report.away.values()]
    for remark in (*report.remarks, *away, *([ABOUT_AWAY] if away else ())):
        click.echo(f"note: {printable(remark)}", err=True)


def print_report(report: Report) -> int:
    """Print what a run did, and return its exit code."""
    for warning in report.warnings:
        click.echo(f"warning: {printable(warning)}", err=True)
    print_remarks(report)
    click.echo(report.summary())
    return 1 if report.failed or report.warnings else 0


@functools.cache
def bars() -> Any:
    """`tqdm`. A run with nothing to do is spared its 30 ms."""
    from tqdm import tqdm

    # Its own lock would start a process of multiprocessing's, which complains if we are killed.
    tqdm.set_lock(threading.RLock())
    return tqdm


def _say(line: str) -> None:
    bars().write(line, sys.stderr)


def _bar(activity: str, total: int, unit: str) -> Any:
    return bars()(desc=activity, total=total, unit=f" {unit}", disable=None, leave=False)
