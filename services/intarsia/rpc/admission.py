"""A bounded queue in front of the cores: a few calls work, some wait, and the rest are refused."""

import contextlib
import hmac
import ipaddress
import threading
from collections.abc import Iterator

from intarsia.compute import cores
from intarsia.errors import InvalidArgument, Overloaded

_CALLS_PER_CORE = 16
_MIN_TOKEN_LENGTH = 16


def default_capacity() -> int:
    """How many calls a server holds at once, working or waiting."""
    return _CALLS_PER_CORE * cores.available()


class Admission:
    """Counts the calls in hand."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._places = threading.BoundedSemaphore(capacity)

    @contextlib.contextmanager
    def admit(self) -> Iterator[None]:
        if not self._places.acquire(blocking=False):
            raise Overloaded(f"busy with {self._capacity} calls; try again shortly")
        try:
            yield
        finally:
            self._places.release()


def is_loopback(host: str) -> bool:
    """Whether a host name or address can only be this machine."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def require_token_beyond_loopback(host: str, token: str) -> None:
    """Refuse to listen where others can connect, unless they need a token worth having."""
    if token and not (token.isascii() and token.isprintable()):
        raise InvalidArgument("--token: must be printable ASCII")
    if not is_loopback(host) and len(token) < _MIN_TOKEN_LENGTH:
        raise InvalidArgument(
            f"--host: listening on {host} needs a token of {_MIN_TOKEN_LENGTH} characters or more; "
            "set INTARSIA_TOKEN"
        )


def same_secret(given: str, expected: str) -> bool:
    """Compare in constant time."""
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
