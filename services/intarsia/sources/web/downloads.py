"""Fetches pictures whose locations the caller has made, as politely as a crawl does."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from intarsia.domain.batches import batched
from intarsia.errors import InvalidArgument
from intarsia.sources.web import fetcher, urls
from intarsia.sources.web.fetcher import Fetcher, FetchError
from intarsia.sources.web.politeness import PoliteFetcher
from intarsia.sources.web.rules import CrawlRules
from intarsia.v1.collection_pb2 import Location
from intarsia.workflows.feeding import File

_AT_ONCE = 32


def downloaded(wanted: Sequence[Location], rules: CrawlRules) -> Iterator[list[File]]:
    """Batches of files, each with its content or an error. A batch is open until the next."""
    if not wanted:
        return
    session = Fetcher(urls.allowed_endpoints(rules.allow_private), rules.timeout)
    web = PoliteFetcher(session, rules.delay, rules.connections)

    async def fetch(location: Location) -> File:
        try:
            reply = await web.get(urls.named(location.address, "image"), fetcher.IMAGE, {})
        except (FetchError, InvalidArgument) as problem:
            return File(location, error=f"cannot be fetched: {problem}")
        error = "" if reply.body else f"answers HTTP {reply.status}"
        return File(location, stream=reply.body, error=error)

    async def fetch_all(some: list[Location]) -> list[File]:
        return await asyncio.gather(*map(fetch, some))

    # In a thread of its own, since the caller's may be running a loop, as a notebook's is.
    with contextlib.ExitStack() as stack:
        thread, runner = stack.enter_context(ThreadPoolExecutor(1)), asyncio.Runner()
        stack.callback(thread.submit, runner.close)
        thread.submit(runner.run, session.__aenter__()).result()
        stack.callback(thread.submit, runner.run, session.__aexit__())
        for some in batched(wanted, _AT_ONCE):
            yield (files := thread.submit(runner.run, fetch_all(some)).result())
            for stream in filter(None, (file.stream for file in files)):
                stream.close()
