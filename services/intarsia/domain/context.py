"""What travels with a request through every service: its id and its deadline."""

import contextlib
import re
import secrets
import time
from collections.abc import Iterator
from contextvars import ContextVar

from intarsia.errors import DeadlineExceeded

REQUEST_ID_HEADER = "x-request-id"
_SAFE_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)

request_id: ContextVar[str] = ContextVar("request_id", default="")
_deadline: ContextVar[float] = ContextVar("deadline", default=float("inf"))


@contextlib.contextmanager
def request(given_id: str | None, seconds: float | None) -> Iterator[str]:
    """Run a block as one request, under the caller's id if that is safe to log."""
    chosen = given_id if given_id and _SAFE_ID.fullmatch(given_id) else secrets.token_hex(8)
    before = request_id.get(), _deadline.get()
    request_id.set(chosen)
    _deadline.set(float("inf") if seconds is None else time.monotonic() + seconds)
    try:
        yield chosen
    finally:
        request_id.set(before[0])
        _deadline.set(before[1])


def seconds_left(most: float) -> float:
    """The time that the next step may take; DeadlineExceeded if there is none."""
    left = _deadline.get() - time.monotonic()
    if left <= 0:
        raise DeadlineExceeded("the request's time ran out")
    return min(left, most)
