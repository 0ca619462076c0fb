"""Decides which of a crawl's pictures leave. Nothing does on doubt."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from yarl import URL

from intarsia.domain.batches import batched
from intarsia.domain.sources import site_id
from intarsia.sources.web import urls
from intarsia.sources.web.fetcher import FetchError, Wanted
from intarsia.sources.web.frontier import ALIVE, GONE, IMAGE, PAGE, SHUNNED, STYLE, Frontier, Target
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
        looks, dropped, shows_any = set[object](), set[str](), frontier.has_any(IMAGE)
        for pages in batched(by_page, _AT_ONCE):
            every = await asyncio.gather(*map(self._look_at, pages))
            with frontier.step():
                for page, contents in zip(pages, every, strict=True):
                    shown, own = frozenset(url for url, _, _ in contents.images), by_page[page]
                    looks.add(page if contents.is_gone else (contents.title, shown))
                    if self._is_whole(page, contents):
                        dropped.update(t.url for t in own if t.url not in shown)
                    frontier.add(t for t in own if self._is_wanted(URL(t.url, encoded=True)))
        is_notice = len(looks) == 1 and (len(by_page) > 1 or not shows_any)
        if is_notice and 2 * len(dropped) > len(harvest.known) and looks.isdisjoint(by_page):
            self._report.warn("its pages show a notice in place of its pictures; none was removed")
        else:
            harvest.dropped |= dropped

    def _is_whole(self, page: Target, contents: Contents) -> bool:
        """Whether the page was read, and its site's style sheets, which may hold backgrounds."""
        sheets, frontier = list(contents.styles), self._frontier
        for sheet in sheets:
            read = frontier.has(STYLE, sheet) and frontier.recall(STYLE, sheet)
            if read and read[1].is_answer:
                sheets += (other for other in read[1].styles if other not in sheets)
            elif site_id(urls.site_of(URL(sheet, encoded=True))) == page.source:
                return False
        return contents.is_answer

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
