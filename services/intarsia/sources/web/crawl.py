"""One round of a crawl: sitemaps, then pages breadth first, with their pictures as they turn up."""

import asyncio
import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from yarl import URL

from intarsia.domain.removals import url_matches
from intarsia.domain.sources import SITE, site_id
from intarsia.rpc.protocols import Catalog
from intarsia.sources.web import pages, revisits, sitemaps, styles, urls
from intarsia.sources.web.fetcher import Fetcher, FetchError, Reply, Wanted
from intarsia.sources.web.frontier import (
    IMAGE,
    LISTED,
    PAGE,
    SHUNNED,
    SITEMAP,
    STYLE,
    Frontier,
    Target,
)
from intarsia.sources.web.harvest import Harvest
from intarsia.sources.web.leaving import Leaving
from intarsia.sources.web.pages import Contents
from intarsia.sources.web.politeness import Disallowed, HostLeft, PoliteFetcher
from intarsia.sources.web.rules import CrawlRules
from intarsia.v1.collection_pb2 import PutSourceRequest, Source
from intarsia.workflows import removal
from intarsia.workflows.feeding import Report
from intarsia.workflows.jobs import Job
from intarsia.workflows.known import sources_of

_WANTED = {
    PAGE: Wanted(
        10_000_000,
        "text/html,application/xhtml+xml,*/*;q=0.1",
        lambda kind: urls.is_page_type(kind) or _is_xml(kind),
    ),
    SITEMAP: Wanted(sitemaps.MAX_SITEMAP_BYTES),
    STYLE: Wanted(styles.MAX_STYLE_BYTES, "text/css,*/*;q=0.1", truncates=True),
}
# Of sitemaps and of style sheets: how many in a round, and how deep they may lead to others.
_MAX_LISTS = 1000
_MAX_SITEMAP_DEPTH = 3
_PAGES_A_STEP = 16
_IMAGES_A_STEP = 2000
# A long sweep spends this share of a round on what it read long ago.
_REVISITS = 0.2


def crawl(
    catalog: Catalog,
    seeds: Sequence[str],
    rules: CrawlRules,
    folder: Path,
    job: Job,
    kind: str = PAGE,
) -> Report:
    """Crawl from pages, or with the kind IMAGE fetch just those pictures. `folder` keeps state."""
    starts = [urls.named(seed, "URL") for seed in seeds]
    endpoints = urls.allowed_endpoints(rules.allow_private)
    endpoints.update(map(urls.endpoint, starts[: rules.trusted_seeds]))
    name = hashlib.sha256("\n".join([kind, *sorted(map(str, starts))]).encode()).hexdigest()[:16]

    async def run(frontier: Frontier) -> Report:
        async with Fetcher(endpoints, rules.timeout) as fetcher:
            web = PoliteFetcher(fetcher, rules.delay, rules.connections)
            return await _Round(catalog, web, frontier, rules, job).run(starts, kind)

    with contextlib.closing(Frontier(folder / f"{name}.sqlite")) as frontier:
        return asyncio.run(run(frontier))


class _Round:
    def __init__(
        self,
        catalog: Catalog,
        web: PoliteFetcher,
        frontier: Frontier,
        rules: CrawlRules,
        job: Job,
    ) -> None:
        self._catalog, self._web, self._frontier, self._rules = catalog, web, frontier, rules
        self._report = Report()
        self._harvest = Harvest(
            catalog, web, frontier, job, self._report, rules.min_side, self._is_wanted
        )
        self._leaving = Leaving(
            self._harvest, frontier, web, self._report, self._is_wanted, self._look_at
        )
        self._has_new_exclusions = False
        # Source ids by site.
        self._sources: dict[str, str] = {}
        # The patterns given now, and those that the sites remember.
        self._excluded = list(rules.exclude)

    async def run(self, starts: list[URL], kind: str) -> Report:
        frontier, rules = self._frontier, self._rules
        starts = self._register(starts)
        self._harvest.has_pages = kind == PAGE
        if self._has_new_exclusions:
            frontier.restart()
        with frontier.step():
            frontier.add(Target(kind, str(url), self._sources[urls.site_of(url)]) for url in starts)
        if kind == PAGE:
            await self._find_sitemaps(starts)
        await self._follow_lists()
        while batch := frontier.pending(
            PAGE, min(_PAGES_A_STEP, rules.max_pages - frontier.finished(PAGE))
        ):
            await self._read(batch)
            await self._follow_lists()
        left = frontier.waiting(PAGE) if kind == PAGE else 0
        if kind == PAGE:
            await self._take_listed()
            if not left or self._has_new_exclusions:
                await self._leaving.settle_unseen(is_complete=not left)
            await self._take_images()
            self._report.pages = frontier.finished(PAGE)
        await self._leaving.settle_gone(
            {self._sources[urls.site_of(u)]: u.origin() for u in starts}
        )
        if not left:
            frontier.end_sweep()
            return self._report
        frontier.end_round(int(_REVISITS * rules.max_pages))
        self._report.remark(
            f"stopped at --max-pages {rules.max_pages:,}, with {left:,} more found; "
            "the next round goes on from there"
        )
        return self._report

    async def _follow_lists(self) -> None:
        """The sitemaps and style sheets that are waiting, and then the pictures."""
        for kind in (SITEMAP, STYLE):
            while one := self._frontier.pending(
                kind, min(1, _MAX_LISTS - self._frontier.finished(kind))
            ):
                await self._read(one)
        await self._take_images()

    def _register(self, starts: list[URL]) -> list[URL]:
        """Make a source of each site, and leave out those that were removed."""
        sites = {urls.site_of(url): url for url in starts}
        stored = {s.id: s for s in sources_of(self._catalog, list(map(site_id, sites)))}
        for site, url in sites.items():
            source_id, origin = site_id(site), str(url.origin())
            if source_id not in stored:
                source = Source(id=source_id, kind=SITE, root=origin.encode(), address=origin)
                self._catalog.put_source(PutSourceRequest(source=source))
                stored[source_id] = source
            elif stored[source_id].removed_paths:
                self._report.warn_removed(origin)
                continue
            source = stored[source_id]
            held = {removal.pattern for removal in source.removals}
            self._has_new_exclusions |= not held.issuperset(self._rules.exclude)
            self._report.gone += removal.exclude(self._catalog, source, b"", self._rules.exclude)
            self._excluded += (
                r.pattern for r in source.removals if r.pattern not in self._excluded
            )
            self._sources[site] = source_id
            self._harvest.load(source_id)
        return [url for url in starts if urls.site_of(url) in self._sources]

    async def _find_sitemaps(self, starts: list[URL]) -> None:
        for origin in dict.fromkeys(url.origin() for url in starts):
            with contextlib.suppress(FetchError):  # The site's first page will tell of this.
                listed = list((await self._web.robots(origin)).sitemaps) or ["/sitemap.xml"]
                found = filter(None, (urls.absolute(text, origin) for text in listed))
                source = self._sources[urls.site_of(origin)]
                with self._frontier.step():
                    self._frontier.add(Target(SITEMAP, str(url), source) for url in found)

    async def _take_images(self) -> None:
        while targets := self._frontier.pending(IMAGE, _IMAGES_A_STEP):
            await self._harvest.take(targets)

    async def _read(self, targets: list[Target]) -> None:
        """Fetch together, then record in order, so that timing decides nothing."""
        results = await asyncio.gather(*map(self._contents, targets))
        with self._frontier.step():
            for target, (validators, contents) in zip(targets, results, strict=True):
                self._frontier.remember(target.kind, target.url, validators, contents)
                self._frontier.add(self._next_targets(target, contents))
            self._frontier.finish(targets)

    async def _contents(self, target: Target) -> tuple[list[str], Contents]:
        """What a page or sitemap offers now, or failing that what it offered last."""
        before = self._frontier.recall(target.kind, target.url) or ([], Contents())
        url, is_seed = URL(target.url, encoded=True), target.kind == PAGE and not target.depth
        if target.depth > self._rules.depth and target.kind == PAGE:
            return before
        permits = self._is_ours if target.kind == PAGE else self._is_wanted
        if is_seed:
            # It may redirect to a page that --include would not follow.
            permits = self._is_on_site
        if not permits(url):
            return before
        try:
            headers = revisits.conditions(before[0])
            reply = await self._web.get(url, _WANTED[target.kind], headers, permits, target.page)
            if target.kind == PAGE and reply.status in (200, revisits.NOT_MODIFIED):
                self._harvest.note_alive(target.source)
            if reply.status == 200:
                contents = await asyncio.to_thread(_parsed, target, reply)
                return revisits.validators_of(reply), contents
            if reply.status != revisits.NOT_MODIFIED:
                if reply.status in revisits.GONE:
                    before = [], Contents(is_answer=True, is_gone=True)
                raise FetchError(f"answers HTTP {reply.status}")
        except HostLeft as problem:
            self._report.warn(f"{problem}; nothing of it was removed")
        except FetchError as problem:
            if isinstance(problem, Disallowed):
                before = [], Contents(indexable=False, images=before[1].images)
            if is_seed:
                self._report.warn(f"{url}: {problem}")
        return before

    def _next_targets(self, origin: Target, contents: Contents) -> Iterator[Target]:
        depth = 1 if origin.kind == SITEMAP else origin.depth + 1
        # Only a start page's feeds, since every other page may have one of its own comments.
        if origin.depth < (1 if origin.kind == PAGE else _MAX_SITEMAP_DEPTH):
            yield from (
                Target(SITEMAP, url, origin.source, origin.depth + 1) for url in contents.sitemaps
            )
        if origin.kind == STYLE:
            sheets = contents.styles if origin.depth < _MAX_SITEMAP_DEPTH else ()
            yield from (origin._replace(url=url, depth=depth) for url in sheets)
        elif contents.indexable:
            yield from (
                Target(STYLE, u, origin.source, 0, origin.url, contents.title)
                for u in contents.styles
            )
        for text in contents.pages if depth <= self._rules.depth else ():
            if self._is_ours(url := URL(text, encoded=True)):
                page = origin.url if origin.kind == PAGE and contents.indexable else ""
                yield Target(
                    PAGE, text, self._sources[urls.site_of(url)], depth, page, contents.title
                )
        kind = LISTED if origin.kind == SITEMAP else IMAGE if contents.indexable else SHUNNED
        for text, page, alt in contents.images:
            title = origin.title if text == origin.url or origin.kind == STYLE else contents.title
            if self._is_wanted(URL(text, encoded=True)):
                yield Target(kind, text, origin.source, depth, page or origin.page, title, alt)

    async def _look_at(self, page: Target) -> Contents:
        """What a page offers now, as far as this crawl may know."""
        # What it offered in an earlier round may have been an outage's notice.
        if self._frontier.is_fresh(PAGE, page.url):
            return (self._frontier.recall(PAGE, page.url) or ([], Contents()))[1]
        is_ours = page.url and self._rules.depth and self._is_ours(URL(page.url, encoded=True))
        return (await self._contents(page))[1] if is_ours else Contents()

    async def _take_listed(self) -> None:
        """Pictures that only a sitemap lists, unless their page forbids it."""
        frontier = self._frontier
        while listed := frontier.listed_on_read_pages(_IMAGES_A_STEP):
            with frontier.step():
                for target in listed:
                    _, page = frontier.recall(PAGE, target.page) or ([], Contents())
                    if self._rules.depth and self._is_ours(URL(target.page, encoded=True)):
                        kind = IMAGE if page.indexable else SHUNNED
                        frontier.add([target._replace(kind=kind, title=page.title)])
                frontier.finish(listed)

    def _is_wanted(self, url: URL) -> bool:
        return not url_matches(str(url), self._excluded)

    def _is_ours(self, url: URL) -> bool:
        included = not self._rules.include or url_matches(str(url), self._rules.include)
        return self._is_on_site(url) and included and self._is_wanted(url)

    def _is_on_site(self, url: URL) -> bool:
        return urls.site_of(url) in self._sources


def _is_xml(media_type: str) -> bool:
    """Such as a feed, which can be a start page."""
    return media_type.endswith(("/xml", "/rss+xml", "/atom+xml"))


def _parsed(target: Target, reply: Reply) -> Contents:
    if target.kind == STYLE:
        return pages.read_style(reply.url, reply.data().decode("utf-8-sig", "replace"))
    if target.kind == SITEMAP or _is_xml(reply.media_type):
        return sitemaps.read_sitemap(reply.url, reply.data())
    if reply.media_type.startswith("image/") and (target.page or not target.depth):
        # A link with no telling ending has led to a picture.
        return Contents(images=[(target.url, target.page, "")], is_answer=True)
    robots = reply.headers.getall("X-Robots-Tag", ())
    content_type = reply.headers.get("Content-Type", "")
    return pages.read_page(reply.url, reply.data(), content_type, robots, reply.session_ids)
