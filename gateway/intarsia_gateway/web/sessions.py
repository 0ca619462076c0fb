"""Browser sessions: signed cookies that any replica can check, and that signing out ends."""

import contextlib
import hashlib
import hmac
import secrets
import time

from intarsia.errors import FailedPrecondition
from intarsia.rpc.admission import same_secret
from intarsia.rpc.protocols import Catalog
from intarsia.v1 import collection_pb2 as pb

COOKIE = "intarsia_session"
SECONDS = 30 * 24 * 3600
# Another replica's sign-out takes this long to hold here.
_REMEMBERED_SECONDS = 2


class Sessions:
    """A cookie is `ID.LAPSES.SIGNATURE`. It does not reveal the token, and lapses with it."""

    def __init__(self, token: str, catalog: Catalog) -> None:
        self._token, self._catalog = token, catalog
        self._ended: set[str] = set()
        self._asked = -1e9

    def begin(self) -> str:
        return self._signed(f"{secrets.token_hex(16)}.{int(time.time()) + SECONDS}")

    def is_genuine(self, cookie: str) -> bool:
        """Whether it was given out, and has not lapsed."""
        content = cookie.rpartition(".")[0]
        is_signed = bool(self._token and cookie.isascii()) and same_secret(
            cookie, self._signed(content)
        )
        return is_signed and int(content.partition(".")[2]) > time.time()

    def is_open(self, cookie: str) -> bool:
        return self.is_genuine(cookie) and cookie.partition(".")[0] not in self._ended

    @property
    def is_stale(self) -> bool:
        return time.monotonic() - self._asked > _REMEMBERED_SECONDS

    def refresh(self) -> None:
        """Learn which sessions were ended through any replica."""
        if self.is_stale:
            self._ended.update(self._catalog.end_sessions(pb.Sessions()).lapses)
            self._asked = time.monotonic()

    def end(self, cookie: str) -> None:
        if self.is_open(cookie):
            name, lapses, _ = cookie.split(".")
            self._ended.add(name)
            # A read-only collection cannot record it, so it holds for this process alone.
            with contextlib.suppress(FailedPrecondition):
                self._catalog.end_sessions(pb.Sessions(lapses={name: int(lapses)}))

    def _signed(self, content: str) -> str:
        signature = hmac.new(self._token.encode(), f"session {content}".encode(), hashlib.sha256)
        return f"{content}.{signature.hexdigest()}"
