"""Fetches a crawl's pictures and hands them to the Catalog."""

import asyncio
import contextlib
import hashlib
from collections.abc import Callable

from yarl import URL

from intarsia.errors import NotFound
from intarsia.imaging.decode import claimed_size
from intarsia.imaging.formats import DECODER
from intarsia.rpc.protocols import Catalog
from intarsia.sources.web import fetcher, revisits, urls
from intarsia.sources.web.fetcher import FetchError, Reply
from intarsia.sources.web.frontier import ALIVE, GONE, PAGE, Frontier, Target
from intarsia.sources.web.pages import Contents
from intarsia.sources.web.politeness import Disallowed, HostLeft, PoliteFetcher, robot_rules
from intarsia.v1.catalog_pb2 import GetImageRequest, IndexResponse
from intarsia.v1.collection_pb2 import ForgetFilesRequest, Location, Page
from intarsia.workflows.feeding import File, Report, feed
from intarsia.workflows.jobs import Job
from intarsia.workflows.known import known_files, with_all_locations

_FETCHERS = 16
_INDEXERS = 2
_WAITING_FILES = 96
_READING = f" r{DECODER}"


class Harvest:
    """The pictures of one round. The Catalog's stamps, not the frontier, say what is known."""

    def __init__(
        self,
        catalog: Catalog,
        web: PoliteFetcher,
        frontier: Frontier,
        job: Job,
        report: Report,
        min_side: int,
        permits: Callable[[URL], bool],
    ) -> None:
        self._catalog, self._web, self._frontier = catalog, web, frontier
        self._job, self._report, self._min_side, self._permits = job, report, min_side, permits
        # Pictures that are too small are remembered here, under the size that they fell short of.
        self._small = f"under {min_side}"
        # By source and URL: the stamp and image id, and the places where a failure is on record.
        self.known: dict[tuple[str, str], tuple[str, str]] = {}
        # The URLs of those that their pages no longer show.
        self.dropped: set[str] = set()
        # Where pages are read, only one of those shows that a site is up.
        self.has_pages = False
        self._failed: set[tuple[str, str]] = set()

    def load(self, source: str) -> None:
        """Learn what the collection knows of a source."""
        for path, stamp, image_id in known_files(self._catalog, source, b""):
            place = source, path.decode()
            if not image_id and place in self.known:
                self._failed.add(place)
            else:
                self.known[place] = stamp, image_id

    async def take(self, targets: list[Target]) -> None:
        """Settle these pictures. Each is marked as done only once the Catalog has answered."""
        self._job.expect(len(targets))
        waiting: asyncio.Queue[tuple[Target, File]] = asyncio.Queue(_WAITING_FILES)
        remaining = iter(targets)

        async def fetch() -> None:
            for target in remaining:
                if file := await self._fetched(target):
                    await waiting.put((target, file))
                else:
                    self._job.expect(-1)
                    with self._frontier.step():
                        self._frontier.finish([target])

        async def index() -> None:
            while True:
                batch = [await waiting.get()]
                batch += [waiting.get_nowait() for _ in range(waiting.qsize())]
                for file, response in await asyncio.to_thread(self._send, [f for _, f in batch]):
                    self._count(file.location, response)
                with self._frontier.step():
                    self._frontier.finish(target for target, _ in batch)
                for _ in batch:
                    waiting.task_done()

        try:
            async with asyncio.TaskGroup() as tasks:
                indexers = [tasks.create_task(index()) for _ in range(_INDEXERS)]
                await asyncio.wait([tasks.create_task(fetch()) for _ in range(_FETCHERS)])
                await waiting.join()
                for indexer in indexers:
                    indexer.cancel()
        except ExceptionGroup as faults:
            raise faults.exceptions[0] from None

    async def forget(self, target: Target) -> None:
        """Take a picture out of the collection, if it is there."""
        if known := self.known.pop((target.source, target.url), None):
            request = ForgetFilesRequest(source=target.source, paths=[target.url.encode()])
            await asyncio.to_thread(self._catalog.forget_files, request)
            self._report.gone += bool(known[1])

    def note_alive(self, source: str) -> None:
        if not self._frontier.has(ALIVE, source):
            with self._frontier.step():
                self._frontier.add([Target(ALIVE, source, source)])

    async def page_of(self, target: Target) -> Page:
        """The page on which a known picture was last seen, if any."""
        if image_id := self.known[target.source, target.url][1]:
            with contextlib.suppress(NotFound):
                view = await asyncio.to_thread(
                    self._catalog.get_image, GetImageRequest(id=image_id)
                )
                image = await asyncio.to_thread(with_all_locations, self._catalog, view.image)
                return next((at.page for at in image.locations if at.address == target.url), Page())
        return Page()

    async def _fetched(self, target: Target) -> File | None:
        """What to tell the Catalog of a picture, if anything."""
        place = target.source, target.url
        stamp, image_id = self.known.get(place, ("", ""))
        small = self._frontier.recall(self._small, target.url)
        # What an older decoder has read is fetched again.
        validators = (
            stamp.split("\n")[:2] if stamp.endswith(_READING) else small[0] if small else []
        )
        location = Location(source=target.source, path=target.url.encode(), address=target.url)
        try:
            url, headers = URL(target.url, encoded=True), revisits.conditions(validators)
            reply = await self._web.get(url, fetcher.IMAGE, headers, self._permits, target.page)
            # An error page or a notice may carry the header too, but not for the picture.
            is_picture = reply.status == revisits.NOT_MODIFIED or (
                reply.status == 200 and not reply.media_type.startswith("text/")
            )
            rules = robot_rules(reply.headers.getall("X-Robots-Tag", ()))
            if is_picture and rules & {"noindex", "noimageindex"}:
                raise Disallowed("its X-Robots-Tag forbids indexing")
        except Disallowed as refusal:
            await self.forget(target)
            self._leave(location, IndexResponse.OUTCOME_REMOVED, str(refusal))
            return None
        except HostLeft as problem:
            self._report.warn(f"{problem}; nothing of it was removed")
            return None
        except FetchError as problem:
            return File(location, error=f"cannot be fetched: {problem}")
        if reply.status in revisits.GONE or (is_picture and target.url in self.dropped):
            if reply.body:
                reply.body.close()
            if place in self.known:
                with self._frontier.step():
                    self._frontier.add([target._replace(kind=GONE)])
            if not (image_id or is_picture):
                self._leave(location, IndexResponse.OUTCOME_FAILED, f"answers HTTP {reply.status}")
            return None
        if is_picture and not self.has_pages:
            self.note_alive(target.source)
        if reply.status != revisits.NOT_MODIFIED:
            return await self._downloaded(target, location, reply, image_id)
        await self._describe(target, location, validators, image_id)
        if image_id and (location.stamp != stamp or place in self._failed):
            return File(location, image_id=image_id)
        self._report.unchanged += bool(image_id)
        return None

    async def _downloaded(
        self, target: Target, location: Location, reply: Reply, image_id: str
    ) -> File | None:
        if not reply.body:
            return File(location, error=f"answers HTTP {reply.status}")
        validators, size = revisits.validators_of(reply), claimed_size(reply.body)
        if not size and urls.is_page_type(reply.media_type):
            reply.body.close()
            # A wiki's page about a picture, or a notice that the site is closed for now.
            if image_id or not target.page:
                return File(location, error="answers with a web page, not a picture")
            with self._frontier.step():
                self._frontier.add([target._replace(kind=PAGE)])
            return None
        if size and min(size) < self._min_side:
            reply.body.close()
            with self._frontier.step():
                self._frontier.remember(self._small, target.url, validators, Contents())
            await self.forget(target)
            return None
        await self._describe(target, location, validators, image_id)
        return File(location, stream=reply.body)

    async def _describe(
        self, target: Target, location: Location, validators: list[str], image_id: str
    ) -> None:
        """Fill in the page, and a stamp that changes with the file or with its page's words."""
        page = Page(url=target.page, title=target.title, alt=target.alt)
        if not target.page and image_id:
            # No page shows it in this round; it keeps the one that it had.
            stamp = self.known[target.source, target.url][0]
            if (
                stamp.split("\n")[:2] == validators
                and stamp.endswith(_READING)
                and (target.source, target.url) not in self._failed
            ):
                location.stamp = stamp
                return
            page = await self.page_of(target)
        if page.url:
            location.page.CopyFrom(page)
        words = hashlib.sha256(page.SerializeToString()).hexdigest()[:12]
        location.stamp = "\n".join([*validators, words]) + _READING

    def _send(self, files: list[File]) -> list[tuple[File, IndexResponse]]:
        try:
            return list(feed(self._catalog, files))
        finally:
            for stream in filter(None, (file.stream for file in files)):
                stream.close()

    def _leave(
        self, location: Location, outcome: IndexResponse.Outcome.ValueType, why: str
    ) -> None:
        self._job.expect(1)
        self._count(location, IndexResponse(outcome=outcome, reason=why))

    def _count(self, location: Location, response: IndexResponse) -> None:
        self._report.outcomes[response.outcome] += 1
        self._job.answered(location, response)
