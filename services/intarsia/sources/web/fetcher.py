"""HTTP requests that are bounded in size and time, and kept away from private addresses."""

import asyncio
import contextlib
import socket
import tempfile
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import IO, Any, Self

import aiohttp
from multidict import CIMultiDictProxy
from yarl import URL

from intarsia.domain.locations import without_login
from intarsia.errors import InvalidArgument
from intarsia.sources.web import proxies, urls

AGENT = "Intarsia"
MAX_IMAGE_BYTES = 256_000_000
MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_IN_MEMORY_BYTES = 2 * 2**20
_QUERY_SECONDS = 20
_SHORTEST_SESSION_ID = 16
# Real sites send content security policies of tens of kilobytes.
_MAX_HEADER_BYTES = 65_536


class FetchError(Exception):
    """No usable answer came; the message says why."""


class Refused(FetchError):
    """Trying again would not help."""


class _PrivateAddress(OSError):
    pass


@dataclass(frozen=True)
class Wanted:
    """What a request is for."""

    max_bytes: int
    accept: str = "*/*"
    # Given the media type, whether the body is worth reading.
    reads: Callable[[str], bool] = lambda _: True
    # Keep the start of a body that is too large, instead of refusing it.
    truncates: bool = False


IMAGE = Wanted(MAX_IMAGE_BYTES, "image/jpeg,image/png,image/*;q=0.9,*/*;q=0.1")


@dataclass
class Reply:
    """One answer. Only one with status 200 can have a body; whoever takes it closes it."""

    url: URL
    status: int
    headers: CIMultiDictProxy[str]
    media_type: str
    body: IO[bytes] | None = None
    # The values of the site's cookies that are long enough to be its names for this crawl.
    session_ids: Collection[str] = ()

    def data(self) -> bytes:
        if not self.body:
            return b""
        with self.body:
            return self.body.read()


class Fetcher:
    """Calls public addresses, and any address behind a host and port in `trusted`."""

    def __init__(self, trusted: Collection[tuple[str, int]] = (), seconds: float = 60) -> None:
        self._trusted, self._seconds = trusted, seconds

    async def __aenter__(self) -> Self:
        agent = f"{AGENT}/{metadata.version('intarsia')} (self-hosted image search crawler)"
        self._cookies = aiohttp.CookieJar(unsafe=True, quote_cookie=False)
        # Two pools, so that a connection to a trusted host can never serve another name.
        self._sessions = {
            trusted: aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(socket_factory=None if trusted else _public_socket),
                max_field_size=_MAX_HEADER_BYTES,
                max_line_size=_MAX_HEADER_BYTES,
                cookie_jar=self._cookies,
                headers={"User-Agent": agent},
                timeout=aiohttp.ClientTimeout(total=self._seconds),
            )
            for trusted in (False, True)
        }
        return self

    async def __aexit__(self, *_: object) -> None:
        for session in self._sessions.values():
            await session.close()

    async def get(self, url: URL, wanted: Wanted, headers: Mapping[str, str] = {}) -> Reply:
        """One request. Redirects are the caller's to follow, so that each hop is judged."""
        is_trusted, proxy = urls.endpoint(url) in self._trusted, proxies.proxy_for(url)
        is_private = Refused(f"{url.host_port_subcomponent} is a private address")
        if proxy and not (is_trusted or await proxies.is_public(url)):
            raise is_private
        # The proxy itself is usually on a private address.
        session = self._sessions[is_trusted or bool(proxy)]
        headers = {"Accept": wanted.accept, **headers}
        try:
            async with session.get(
                url, headers=headers, allow_redirects=False, proxy=proxy
            ) as response:
                reply = Reply(url, response.status, response.headers, response.content_type)
                # Its own too, since another reply may have replaced them in the jar.
                cookies = *response.cookies.values(), *self._cookies.filter_cookies(url).values()
                reply.session_ids = {
                    c.value for c in cookies if len(c.value) >= _SHORTEST_SESSION_ID
                }
                if reply.status == 200 and wanted.reads(reply.media_type):
                    reply.body = await _read(response, wanted)
                return reply
        except TimeoutError:
            raise FetchError(f"no whole answer within {self._seconds:g} seconds") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if isinstance(error.__cause__, _PrivateAddress):
                raise is_private from None
            if isinstance(error, aiohttp.ClientHttpProxyError | aiohttp.ClientProxyConnectionError):
                raise FetchError("the proxy does not let it through") from None
            raise FetchError(without_login(str(error)) or type(error).__name__) from None


async def following(url: URL, get: Callable[[URL], Awaitable[Reply]]) -> Reply:
    """The reply at the end of a chain of redirects."""
    for _ in range(MAX_REDIRECTS + 1):
        reply = await get(url)
        if reply.status not in _REDIRECTS:
            return reply
        target = urls.absolute(reply.headers.get("Location", ""), url)
        if target is None:
            raise Refused("redirects to something that is not http or https")
        url = target
    raise Refused(f"redirects more than {MAX_REDIRECTS} times")


def fetch_picture(text: str, field: str, trusted: bool = False) -> bytes:
    """A query's picture. `trusted` is for a URL that the operator gave, and covers its host."""
    url = urls.named(text, field)

    async def fetch() -> Reply:
        async with (
            asyncio.timeout(_QUERY_SECONDS),
            Fetcher([urls.endpoint(url)] if trusted else []) as fetcher,
        ):
            return await following(
                url, lambda hop: fetcher.get(hop, Wanted(60_000_000, IMAGE.accept))
            )

    try:
        reply = asyncio.run(fetch())
    except (FetchError, TimeoutError) as error:
        problem = str(error) or f"no whole answer within {_QUERY_SECONDS} seconds"
        raise InvalidArgument(f"{field}: cannot be fetched: {problem}") from None
    if reply.status != 200:
        raise InvalidArgument(f"{field}: answers HTTP {reply.status}")
    return reply.data()


def _public_socket(address: Any) -> socket.socket:
    """Judges the very address that is about to be connected to, so DNS cannot trick it."""
    family, kind, protocol, _, (host, *_) = address
    try:
        if urls.is_public(host):
            return socket.socket(family, kind, protocol)
    except ValueError:
        pass  # Such as 127.1, which the system would still connect to.
    raise _PrivateAddress("a private address")


async def _read(response: aiohttp.ClientResponse, wanted: Wanted) -> IO[bytes]:
    too_large = Refused(f"larger than {wanted.max_bytes // 10**6} MB")
    if (response.content_length or 0) > wanted.max_bytes and not wanted.truncates:
        raise too_large
    with contextlib.ExitStack() as on_failure:
        body = on_failure.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES))
        # The chunks are already decompressed, so the limit holds for a compression bomb too.
        async for chunk in response.content.iter_any():
            body.write(chunk)
            if body.tell() > wanted.max_bytes:
                if not wanted.truncates:
                    raise too_large
                body.truncate(wanted.max_bytes)
                break
        body.seek(0)
        on_failure.pop_all()
    return body
