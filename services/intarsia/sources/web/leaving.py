"""Decides which of a crawl's pictures leave. Nothing does on doubt."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from yarl import URL

from intarsia.domain.batches import batched
from intarsia.sources.web.fetcher import FetchError, Wanted
from intarsia.sources.web.frontier import ALIVE, GONE, IMAGE, PAGE, SHUNNED, Frontier, Target
from intarsia.sources.web.harvest import Harvest
from intarsia.sources.web.pages import Contents
from intarsia.sources.web.politeness import PoliteFetcher
from intarsia.workflows.feeding import Report

_AT_ONCE = 16
_ANY_ANSWER = Wanted(0, reads=lambda _: False)


class Leaving:
    """`is_wanted` is false for what is excluded. `look_at` reads a page without following it."""

    def __init__(
        self,
        harvest: Harvest,
        frontier: Frontier,
        web: PoliteFetcher,
        report: Report,
        is_wanted: Callable[[URL], bool],
        look_at: Callable[[Target], Awaitable[Contents]],
    ) -> None:
        self._harvest, self._frontier, self._web, self._report = harvest, frontier, web, report
        self._is_wanted, self._look_at = is_wanted, look_at

    async def settle_unseen(self, is_complete: bool) -> None:
        """Known pictures that no page has led to. Until all are read, only exclusions count."""
        frontier, harvest = self._frontier, self._harvest
        unseen = [Target(IMAGE, url, source) for source, url in harvest.known]
        by_page: dict[Target, list[Target]] = {}
        for target in (target for target in unseen if not frontier.has(IMAGE, target.url)):
            shown_on = (await harvest.page_of(target)).url
            is_excluded = shown_on and not self._is_wanted(URL(shown_on, encoded=True))
            if is_excluded or (is_complete and frontier.has(SHUNNED, target.url)):
                await harvest.forget(target)
            elif is_complete:
                by_page.setdefault(Target(PAGE, shown_on, target.source, 1), []).append(target)
        for pages in batched(by_page, _AT_ONCE):
            every = await asyncio.gather(*map(self._look_at, pages))
            with frontier.step():
                for page, contents in zip(pages, every, strict=True):
                    shown = {url for url, _, _ in contents.images}
                    # Its style sheets were not read, unless the crawl came by.
                    is_whole = contents.is_answer and (
                        not contents.styles or frontier.has(PAGE, page.url)
                    )
                    harvest.dropped.update(
                        t.url for t in by_page[page] if is_whole and t.url not in shown
                    )
                    frontier.add(
                        t for t in by_page[page] if self._is_wanted(URL(t.url, encoded=True))
                    )

    async def settle_gone(self, origins: dict[str, URL]) -> None:
        """Pictures that answered 404, or that their page has dropped, leave if their site is up."""
        frontier, is_up = self._frontier, dict[str, bool]()
        while targets := frontier.pending(GONE, 1000):
            for target in (target for target in targets if target.source in origins):
                if target.source not in is_up:
                    is_up[target.source] = await self._is_up(target.source, origins[target.source])
                if is_up[target.source]:
                    await self._harvest.forget(target)
            with frontier.step():
                frontier.discard(targets)

    async def _is_up(self, source: str, origin: URL) -> bool:
        if self._frontier.has(ALIVE, source):
            return True
        with contextlib.suppress(FetchError):
            if (await self._web.get(origin / "", _ANY_ANSWER, {})).status == 200:
                return True
        self._report.warn(f"{origin} answers nothing but errors; nothing of it was removed")
        return False
