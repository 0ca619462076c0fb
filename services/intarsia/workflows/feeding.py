"""Sends files to a Catalog in chunks, and sends again those that a broken stream left open."""

import contextlib
import io
import itertools
import os
import stat
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

from intarsia.domain.limits import CHUNK_BYTES, MAX_FILE_BYTES
from intarsia.domain.wording import absence_in_words
from intarsia.errors import Overloaded, Unavailable
from intarsia.imaging import formats
from intarsia.rpc.protocols import Catalog
from intarsia.v1.catalog_pb2 import IndexRequest, IndexResponse
from intarsia.v1.collection_pb2 import Away, Location, Source

# Seconds to wait before each further try, while no answer comes.
_PAUSES = (0.1, 0.4, 1.0, 2.0)


@dataclass(frozen=True)
class File:
    """Something to index: a path, bytes, a stream, a stored image's id, or why there is none."""

    location: Location = field(default_factory=Location)
    path: str | bytes | os.PathLike[str] | None = None
    data: bytes = b""
    image_id: str = ""
    error: str = ""
    reindex: bool = False
    # An open, seekable file; it stays open.
    stream: IO[bytes] | None = None


@dataclass
class Report:
    """What a run did, counted by outcome."""

    outcomes: Counter[int] = field(default_factory=Counter)
    unchanged: int = 0
    # Unchanged files that an earlier run had skipped.
    skipped_before: int = 0
    gone: int = 0
    pages: int = 0
    # Whole folders or sites that could not be read, in words.
    warnings: list[str] = field(default_factory=list)
    # What is worth knowing but no fault, in words.
    remarks: list[str] = field(default_factory=list)
    # By source and path: how many pictures are kept though they are not there, and why.
    away: dict[tuple[str, bytes], tuple[int, str]] = field(default_factory=dict)

    @property
    def indexed(self) -> int:
        return self.outcomes[IndexResponse.OUTCOME_INDEXED]

    @property
    def failed(self) -> int:
        return self.outcomes[IndexResponse.OUTCOME_FAILED]

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def remark(self, text: str) -> None:
        if text and text not in self.remarks:
            self.remarks.append(text)

    def warn_bare(self, name: str, state: str) -> None:
        self.warn(f"{name} {state}; nothing under it was removed from the collection")

    def warn_removed(self, name: str, pattern: str = "", *, is_fault: bool = True) -> None:
        text = f"{name} was removed; `intarsia remove --undo` lets it back in"
        if pattern:
            text = f"{name} is excluded by {pattern!r}; --unexclude lets it back in"
        (self.warn if is_fault else self.remark)(text)

    def note_away(self, source: Source, part: Away) -> None:
        self.away[source.id, part.path] = part.files, absence_in_words(source, part)

    def summary(self) -> str:
        counts = {
            "already known": self.outcomes[IndexResponse.OUTCOME_KNOWN],
            "unchanged": self.unchanged,
            "gone": self.gone,
            "kept as away": sum(files for files, _ in self.away.values()),
            "failed": self.failed,
            "unsupported": self.outcomes[IndexResponse.OUTCOME_UNSUPPORTED],
            "kept out": self.outcomes[IndexResponse.OUTCOME_REMOVED],
            "skipped as before": self.skipped_before,
            "page tried" if self.pages == 1 else "pages tried": self.pages,
        }
        rest = [f"{count:,} {name}" for name, count in counts.items() if count]
        return ", ".join([f"{self.indexed:,} indexed", *rest])


def feed(catalog: Catalog, files: Iterable[File]) -> Iterator[tuple[File, IndexResponse]]:
    """Each file with its answer, in any order."""
    outbox, pauses = _Outbox(files), iter(_PAUSES)
    while True:
        try:
            for response in catalog.index(outbox.requests()):
                pauses = iter(_PAUSES)
                yield outbox.unanswered.pop(response.key), response
            return
        except Unavailable, Overloaded:
            if (pause := next(pauses, None)) is None:
                raise
            time.sleep(pause)


def open_regular(path: str | bytes | os.PathLike[str]) -> tuple[IO[bytes], int]:
    """Open a file without ever waiting on a pipe or device, and give its size."""
    file = open(path, "rb", 0, opener=_without_waiting)  # noqa: SIM115
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):
        file.close()
        raise OSError(0, "not a regular file")
    return file, status.st_size


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


class _Outbox:
    """Hands files to one stream at a time, and remembers those without an answer."""

    def __init__(self, files: Iterable[File]) -> None:
        self._files = zip(map(str, itertools.count()), files, strict=False)
        self._lock = threading.Lock()
        self._stream = 0
        self.unanswered: dict[str, File] = {}

    def requests(self) -> Iterator[IndexRequest]:
        with self._lock:
            self._stream += 1
            return self._requests(self._stream, list(self.unanswered.items()))

    def _requests(self, stream: int, again: list[tuple[str, File]]) -> Iterator[IndexRequest]:
        for key, file in again:
            yield from _chunks(key, file)
        while True:
            with self._lock:
                # A broken stream's reader may still be running; it must take no more.
                if stream != self._stream or not (item := next(self._files, None)):
                    return
                self.unanswered[item[0]] = item[1]
            yield from _chunks(*item)


@contextlib.contextmanager
def _opened(file: File) -> Iterator[tuple[IO[bytes], int]]:
    if file.path is None:
        stream = file.stream or io.BytesIO(file.data)
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        yield stream, size
    else:
        stream, size = open_regular(file.path)
        with stream:
            yield stream, size


def _chunks(key: str, file: File) -> Iterator[IndexRequest]:
    request = IndexRequest(
        key=key,
        location=file.location,
        image_id=file.image_id,
        error=file.error,
        reindex=file.reindex,
    )
    try:
        with _opened(file) as (stream, left):
            request.size = left
            data = stream.read(min(left, CHUNK_BYTES))
            # The first chunk is enough for the Catalog to say why it will not take a video.
            if left > CHUNK_BYTES and (left > MAX_FILE_BYTES or not formats.sniff(data)):
                left = 0
            while data and (left := left - len(data)) > 0:
                request.data, request.more = data, True
                yield request
                request = IndexRequest()
                data = stream.read(min(left, CHUNK_BYTES))
            request.data = data
    except OSError as error:
        request.error = f"cannot be read: {error.strerror}"
    yield request
