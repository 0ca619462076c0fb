"""Runs a stream of files through worker threads, in batches of whatever is waiting."""

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterator

from intarsia.catalog.uploads import Upload

_BATCH_FILES = 32
_BATCH_BYTES = 8 * 2**20
_WAITING_FILES = 4 * _BATCH_FILES
_WAITING_BYTES = 4 * _BATCH_BYTES
_UNREAD_ANSWERS = 100_000


class Pipeline[Answer]:
    """One thread reads, `workers` process, and the caller's takes the answers. All are bounded."""

    def __init__(
        self,
        uploads: Iterator[Upload],
        process: Callable[[list[Upload]], list[Answer]],
        workers: int,
    ) -> None:
        self._uploads, self._process, self._workers = uploads, process, workers
        lock = threading.Lock()
        self._room, self._work, self._news = (threading.Condition(lock) for _ in range(3))
        self._waiting: deque[Upload] = deque()
        self._waiting_bytes = 0
        self._answers: list[Answer] = []
        self._reading, self._stopped = True, False
        self._working = workers
        self._fault: BaseException | None = None

    def answers(self) -> Iterator[Answer]:
        """Answers as they come. A fault is raised after the answers of all that was done."""
        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=[job], daemon=True)
            for job in [self._read, *[self._serve] * self._workers]
        ]
        for thread in threads:
            thread.start()
        try:
            while True:
                with self._news:
                    self._news.wait_for(lambda: self._answers or not self._working)
                    ready, self._answers = self._answers, []
                    if len(ready) >= _UNREAD_ANSWERS:
                        self._work.notify_all()
                if not ready:
                    break
                yield from ready
            if self._fault:
                raise self._fault
        finally:
            self._stop(None)
            # The reader may be blocked on its source; it ends with that.
            for worker in threads[1:]:
                worker.join()

    def _read(self) -> None:
        try:
            for upload in self._uploads:
                with self._room:
                    self._waiting.append(upload)
                    self._waiting_bytes += upload.size
                    self._work.notify()
                    self._room.wait_for(self._has_room)
                    if self._stopped:
                        return
        except BaseException as fault:
            self._stop(fault)
        finally:
            with self._work:
                self._reading = False
                self._work.notify_all()

    def _has_room(self) -> bool:
        full = len(self._waiting) >= _WAITING_FILES or self._waiting_bytes >= _WAITING_BYTES
        return self._stopped or not full

    def _serve(self) -> None:
        try:
            while batch := self._take():
                answers = self._process(batch)
                with self._news:
                    self._answers += answers
                    self._news.notify()
        except BaseException as fault:
            self._stop(fault)
        finally:
            with self._news:
                self._working -= 1
                self._news.notify()

    def _take(self) -> list[Upload]:
        batch: list[Upload] = []
        with self._work:
            self._work.wait_for(self._may_take)
            # At the end of a stream, the workers share what is left.
            most = _BATCH_FILES if self._reading else -(-len(self._waiting) // self._workers)
            size = 0
            while self._waiting and len(batch) < min(most, _BATCH_FILES) and size < _BATCH_BYTES:
                batch.append(self._waiting.popleft())
                size += batch[-1].size
            self._waiting_bytes -= size
            self._room.notify()
            return [] if self._stopped else batch

    def _may_take(self) -> bool:
        has_news = bool(self._waiting) or not self._reading
        return self._stopped or (has_news and len(self._answers) < _UNREAD_ANSWERS)

    def _stop(self, fault: BaseException | None) -> None:
        with self._work:
            self._stopped, self._fault = True, self._fault or fault
            self._work.notify_all()
            self._room.notify_all()
