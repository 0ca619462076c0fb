"""Asks each host only for what its robots.txt allows, and no faster than it wants."""

import asyncio
import contextlib
import email.utils
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from protego import Protego
from yarl import URL

from intarsia.sources.web import urls
from intarsia.sources.web.fetcher import (
    AGENT,
    Fetcher,
    FetchError,
    Refused,
    Reply,
    Wanted,
    following,
)

_ROBOTS = Wanted(512_000, "text/plain", truncates=True)
_ROBOTS_SECONDS = 24 * 3600
_ATTEMPTS = 3
_FIRST_BACK_OFF = 0.5
_FAILURES_IN_A_ROW = 4 * _ATTEMPTS
_MOST_DOUBTS = 10
# A host that wants more patience than this is left until the next crawl.
_LONGEST_WAIT = 600
_AGENT_NAME = re.compile(r"[a-z*][\w-]*")
_WITH_VERSION = re.compile(rf"(agent[ \t]*:[ \t]*{AGENT})(?:/| +v?\d).*", re.IGNORECASE)
_VALUED_RULES = ("max-snippet", "max-image-preview", "max-video-preview", "unavailable_after")


class Disallowed(Refused):
    """The site has asked us not to."""


class HostLeft(FetchError):
    """The host is down, or wants no more requests for now."""


def robot_rules(values: Iterable[str]) -> set[str]:
    """The rules for us, such as `noindex`, in robots tags or X-Robots-Tag headers."""
    rules = set()
    for value in values:
        agent = ""
        for rule in value.lower().split(","):
            name, colon, rest = (part.strip() for part in rule.partition(":"))
            if colon and name not in _VALUED_RULES and _AGENT_NAME.fullmatch(name):
                agent, name = name, rest
            if agent in ("", "*", AGENT.lower()):
                rules.update(name.split())
    return rules | {"noindex", "nofollow"} if "none" in rules else rules


@dataclass
class _Host:
    connections: asyncio.Semaphore
    delay: float
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    not_before: float = 0
    failures: int = 0
    # Runs of failures since anything but robots.txt last answered.
    doubts: int = 0
    left_because: str = ""


class PoliteFetcher:
    """`delay` is the pause between one host's requests. With none, `connections` run at once."""

    def __init__(self, fetcher: Fetcher, delay: float, connections: int) -> None:
        self._fetcher, self._delay, self._connections = fetcher, delay, connections
        self._hosts: dict[str, _Host] = {}
        self._robots: dict[str, tuple[float, asyncio.Task[Protego]]] = {}

    async def get(
        self,
        url: URL,
        wanted: Wanted,
        headers: Mapping[str, str],
        permits: Callable[[URL], bool] = lambda _: True,
        page: str = "",
    ) -> Reply:
        """The reply after redirects, each of which must pass `permits` and robots.txt."""

        async def hop(target: URL) -> Reply:
            if not permits(target):
                raise Refused(f"redirects to {target}, which is outside this crawl")
            if not (await self.robots(target)).can_fetch(str(target), AGENT):
                # A redirect to a forbidden sign-in page says nothing about what was asked for.
                raise (Disallowed if target == url else Refused)("robots.txt forbids it")
            is_own = page and urls.may_refer(URL(page, encoded=True), target)
            return await self._patiently(
                target, wanted, {**headers, "Referer": page} if is_own else headers
            )

        return await following(url, hop)

    async def robots(self, url: URL) -> Protego:
        """The rules of a URL's origin. By RFC 9309, a host that cannot say forbids everything."""
        origin = url.origin()
        fetched, task = self._robots.get(str(origin), (0, None))
        if task is None or time.monotonic() - fetched > _ROBOTS_SECONDS:
            task = asyncio.create_task(self._read_robots(origin))
            self._robots[str(origin)] = time.monotonic(), task
        return await task

    async def _read_robots(self, origin: URL) -> Protego:
        try:
            reply = await following(
                origin / "robots.txt", lambda u: self._patiently(u, _ROBOTS, {})
            )
        except Refused:
            raise
        except FetchError as error:
            raise HostLeft(f"{origin} cannot be reached: {error}") from None
        text = reply.data().decode("utf-8-sig", "replace")
        robots = Protego.parse(_WITH_VERSION.sub(r"\1", text))
        host, delay = self._host(origin), robots.crawl_delay(AGENT) or 0
        host.delay = max(host.delay, delay)
        self._pause(host, delay, f"{origin} asks for a crawl delay of {delay:g} seconds")
        return robots

    def _host(self, url: URL) -> _Host:
        name = urls.site_of(url)
        if name not in self._hosts:
            self._hosts[name] = _Host(asyncio.Semaphore(self._connections), self._delay)
        return self._hosts[name]

    async def _patiently(self, url: URL, wanted: Wanted, headers: Mapping[str, str]) -> Reply:
        host, problem = self._host(url), ""
        for attempt in range(_ATTEMPTS):
            async with host.turn if host.delay else host.connections:
                while not host.left_because and (wait := host.not_before - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                if host.left_because:
                    raise HostLeft(host.left_because)
                pause = _FIRST_BACK_OFF * 2**attempt
                try:
                    reply = await self._fetcher.get(url, wanted, headers)
                    if reply.status < 500 and reply.status != 429:
                        host.failures, host.doubts = 0, host.doubts if wanted is _ROBOTS else 0
                        return reply
                    problem, pause = f"HTTP {reply.status}", max(pause, _retry_after(reply))
                except Refused:
                    raise
                except FetchError as error:
                    problem = str(error)
                finally:
                    host.not_before = max(host.not_before, time.monotonic() + host.delay)
                host.failures += 1
                self._pause(host, pause, f"{url.origin()} asks to be left for {pause:.0f} seconds")
            if host.failures >= _FAILURES_IN_A_ROW and wanted is not _ROBOTS:
                await self._leave_if_down(host, url, problem)
        raise FetchError(problem)

    async def _leave_if_down(self, host: _Host, url: URL, problem: str) -> None:
        """A run of broken pages is not a host that is down; its robots.txt tells them apart."""
        host.failures, host.doubts = 0, host.doubts + 1
        with contextlib.suppress(FetchError):
            await self._patiently(url.origin() / "robots.txt", _ROBOTS, {})
            if host.doubts < _MOST_DOUBTS:
                return
        host.left_because = host.left_because or f"{url.origin()} keeps failing: {problem}"

    @staticmethod
    def _pause(host: _Host, seconds: float, reason: str) -> None:
        host.not_before = max(host.not_before, time.monotonic() + seconds)
        if seconds > _LONGEST_WAIT:
            host.left_because = reason


def _retry_after(reply: Reply) -> float:
    value = reply.headers.get("Retry-After", "").strip()
    try:
        if value.isdigit():
            return float(value)
        return email.utils.parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return 0
