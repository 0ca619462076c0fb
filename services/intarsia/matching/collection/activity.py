"""What is going on around a collection: running jobs, and browser sessions that were ended."""

import time

from intarsia.errors import require, require_range
from intarsia.matching.stores import ledger
from intarsia.matching.stores.base import Change, Entry, Store
from intarsia.v1.collection_pb2 import Progress, ReportProgressRequest, Sessions

_JOB_SILENCE_SECONDS = 15


def running_jobs(store: Store) -> list[Progress]:
    return list(filter(_is_running, _jobs(store)))


def report_progress(store: Store, request: ReportProgressRequest) -> None:
    progress = request.progress
    require_range(progress.ByteSize(), "size of progress", 1, 1000)
    if request.finished:
        ended = [progress, *(job for job in _jobs(store) if not _is_running(job))]
        store.apply(Change(drop_entries=[ledger.key(ledger.JOBS, job.id) for job in ended]))
    else:
        progress.updated.GetCurrentTime()
        store.apply(Change(entries=[ledger.of_job(progress)]))


def end_sessions(store: Store, ended: Sessions) -> Sessions:
    """Record these, and return all that have yet to lapse."""
    require(
        all(len(name) <= 64 for name in ended.lapses), "lapses", "an id has 64 characters at most"
    )
    change, every = Change(), Sessions(lapses=ended.lapses)
    for entry in ledger.entries(store, ledger.SESSIONS):
        stored = Sessions.FromString(entry.value)
        if max(stored.lapses.values()) > time.time():
            every.MergeFrom(stored)
        else:
            change.drop_entries.append(entry.key)
    for name, lapses in ended.lapses.items():
        value = Sessions(lapses={name: lapses}).SerializeToString()
        change.entries.append(Entry(ledger.key(ledger.SESSIONS, name), ledger.SESSIONS, value))
    if change.entries:
        store.apply(change)
    return every


def _jobs(store: Store) -> list[Progress]:
    return [Progress.FromString(entry.value) for entry in ledger.entries(store, ledger.JOBS)]


def _is_running(job: Progress) -> bool:
    return time.time() - job.updated.ToSeconds() < _JOB_SILENCE_SECONDS
