"""The Python client: one typed interface to a collection, in this process or on a server.

    with Client.connect("localhost:50051") as client:
        reply = client.search(Query(regions=[at(0.4, 0.6)]), image="boat.jpg")

Every method raises the errors of `intarsia.errors`.
"""

import contextlib
import io
import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Self

import platformdirs

from intarsia.domain.limits import CHUNK_BYTES, MAX_PAGE
from intarsia.rpc.contracts import Access
from intarsia.rpc.paging import pages
from intarsia.sources.web.rules import CrawlRules
from intarsia.v1 import collection_pb2 as pb
from intarsia.v1.analysis_pb2 import Point, Recipe
from intarsia.v1.catalog_pb2 import (
    AnalyzeRequest,
    GetImageRequest,
    ImageView,
    IndexResponse,
    SearchRequest,
)
from intarsia.v1.collection_pb2 import Filter, Location
from intarsia.v1.query_pb2 import Mark, Query, QueryRegion, SearchResponse, Thing
from intarsia.wiring import Services, Wiring
from intarsia.workflows import backup, known, reindexing, removal
from intarsia.workflows.feeding import File, Report, feed
from intarsia.workflows.jobs import SCANNING, Job, Observer
from intarsia.workflows.local import absolute
from intarsia.workflows.models import REINDEXING, Models
from intarsia.workflows.originals import Originals

__all__ = [
    "Client", "CrawlRules", "File", "Filter", "Location", "Mark", "Query", "QueryRegion", "at",
    "thing",
]  # fmt: skip

PathLike = str | os.PathLike[str]
# A picture: its path, its bytes, or an open file.
Picture = PathLike | bytes | IO[bytes]

_INLINE_BYTES = 16 * CHUNK_BYTES


def default_data_folder() -> Path:
    """Where the embedded store lives unless told otherwise."""
    return platformdirs.user_data_path("intarsia", appauthor=False)


def at(x: float, y: float, importance: float | None = None) -> QueryRegion:
    """The example's region at a point, in fractions of the image from its top left."""
    return QueryRegion(at=Point(x=x, y=y), importance=importance)


def thing(
    text: str,
    place: tuple[float, float] | None = None,
    share: float | None = None,
    *,
    importance: float | None = None,
    unwanted: bool = False,
) -> QueryRegion:
    """A region named in words, perhaps with its centre and its share of the image."""
    named = Thing(text=text, at=Point(x=place[0], y=place[1]) if place else None, share=share)
    return QueryRegion(thing=named, importance=importance, unwanted=unwanted)


class Client:
    """A collection. `catalog` has every call of catalog.proto, for what these methods lack."""

    def __init__(self, wiring: Wiring) -> None:
        self.services = Services(wiring)
        self.catalog = self.services.catalog
        self.data = wiring.data
        self.models = Models(self.catalog, Originals(self.data))
        # A server gives its own pictures their words, whoever has added them.
        self._follows_up = "catalog" not in wiring.addresses

    @classmethod
    def open(cls, data: PathLike | None = None) -> Self:
        """Run the services in this process, on the embedded store in a folder."""
        return cls(Wiring(Path(data) if data else default_data_folder()))

    @classmethod
    def connect(cls, address: str, token: str = "", tls_ca: PathLike | None = None) -> Self:
        """Call the Catalog at `HOST:PORT`."""
        access = Access(token, tls_ca=Path(tls_ca) if tls_ca else None)
        return cls(Wiring(default_data_folder(), addresses={"catalog": address}, access=access))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.services.close()

    def search(self, query: Query | None = None, image: Picture | None = None) -> SearchResponse:
        """Run a query, with `image` as its example if one is given."""
        request = SearchRequest(query=query)
        if image is not None:
            with _opened(image) as file:
                head = file.read(_INLINE_BYTES)
                if 0 < len(head) < _INLINE_BYTES:
                    request.image = head
                else:
                    view = self.catalog.analyze(_chunks(file, head))
                    request.query.analysis.CopyFrom(view.analysis)
        return self.catalog.search(request)

    def analyze(self, image: Picture) -> ImageView:
        """A picture's regions and descriptors. Put its `analysis` in queries to reuse it."""
        with _opened(image) as file:
            return self.catalog.analyze(_chunks(file))

    def get_image(self, image_id: str) -> ImageView:
        """A stored image with its regions and its whole analysis."""
        parts = dict.fromkeys(("label_map", "description", "thumbnail", "regions", "tokens"), True)
        view = self.catalog.get_image(GetImageRequest(id=image_id, **parts))
        known.with_all_locations(self.catalog, view.image)
        return view

    def images(self, filter: Filter | None = None, order: str = "") -> Iterator[pb.Image]:
        """All the images that pass a filter, each with all its locations."""
        request = pb.ListImagesRequest(filter=filter, order=order, page_size=MAX_PAGE)
        listed = (i for page in pages(self.catalog.list_images, request) for i in page.images)
        return (known.with_all_locations(self.catalog, image) for image in listed)

    def status(self) -> pb.Status:
        return self.catalog.get_status(pb.GetStatusRequest())

    def skipped(
        self, kind: pb.SkippedFile.Kind.ValueType = pb.SkippedFile.KIND_FAILED
    ) -> Iterator[pb.SkippedFile]:
        """The files that are not in the collection, and why."""
        return known.skipped_files(self.catalog, kind)

    def duplicates(
        self,
        kind: str = "copies",
        between: Sequence[PathLike] = (),
        observer: Observer | None = None,
    ) -> Iterator[pb.DuplicateGroup]:
        """The groups of copies, each with its best first; or the pairs that are `alike` or `edits`.

        `between` names two folders, and keeps what has a file in each.
        """
        request = pb.FindDuplicatesRequest(page_size=MAX_PAGE, kind=kind, no_wait=True)
        request.between.extend(removal.address_of(os.fspath(folder)) for folder in between)
        while (page := self.catalog.find_duplicates(request)).HasField("progress"):
            (observer or Observer()).working(page.progress)
        request.no_wait, request.page_token = False, page.next_page_token
        later = pages(self.catalog.find_duplicates, request) if page.next_page_token else ()
        return (group for each in itertools.chain([page], later) for group in each.groups)

    def index(
        self, *paths: PathLike, exclude: Sequence[str] = (), observer: Observer | None = None
    ) -> Report:
        """Bring the collection in step with folders and files on this machine.

        `exclude` is a glob or several. The folders remember them until `unexclude`.
        """
        with Job(self.catalog, SCANNING, observer) as job:
            report = self.sync(paths, exclude, job)
        return self._followed_up(report, observer)

    def sync(
        self,
        paths: Iterable[PathLike | bytes],
        exclude: Sequence[str],
        job: Job,
        changed: Sequence[bytes] | None = None,
    ) -> Report:
        """`index` within a job of the caller's, and perhaps only for the paths that changed."""
        from intarsia.sources.folders.scan import sync

        named = list(map(absolute, [paths] if isinstance(paths, str | bytes) else paths))
        Originals(self.data).remember(named)
        patterns, own = _several(exclude), [absolute(self.data)]
        return sync(
            self.catalog,
            named,
            job,
            exclude=patterns,
            own_folders=own,
            changed=changed,
            before_reading=lambda report: self._prepare(report, job.observer),
        )

    def exclude(self, patterns: Sequence[str], *paths: PathLike) -> int:
        """Have folders remember exclusions without scanning them. Returns the files that left."""
        from intarsia.sources.folders.scan import exclude

        return exclude(self.catalog, map(absolute, paths), _several(patterns))

    def unexclude(self, pattern: str, *targets: PathLike) -> None:
        """Lift an exclusion from folders or sites, so that the next scan takes what it matched."""
        removal.unexclude(self.catalog, [os.fspath(t) for t in targets], pattern)

    def forget(self, target: PathLike | None = None) -> int:
        """Forget the files that are away: all, or those under a path. Returns their number."""
        path = None if target is None else os.fspath(target)
        return len(removal.forget_away(self.catalog, path).addresses)

    def crawl(
        self, *urls: str, rules: CrawlRules | None = None, observer: Observer | None = None
    ) -> Report:
        """Index the pictures of the sites that these pages are on."""
        return self._from_web("page", urls, rules or CrawlRules(), observer)

    def index_urls(
        self, *urls: str, rules: CrawlRules | None = None, observer: Observer | None = None
    ) -> Report:
        """Index the pictures at these URLs."""
        return self._from_web("image", urls, rules or CrawlRules(min_side=0), observer)

    def _from_web(
        self, kind: str, urls: Sequence[str], rules: CrawlRules, observer: Observer | None
    ) -> Report:
        from intarsia.sources.web.crawl import crawl

        self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._prepare(before := Report(), observer)
        with Job(self.catalog, "Crawling", observer) as job:
            report = crawl(self.catalog, urls, rules, self.data / "crawls", job, kind)
        report.remarks += before.remarks
        return self._followed_up(report, observer)

    def _prepare(self, report: Report, observer: Observer | None) -> None:
        report.remark(self.models.prepare(observer))
        if self._follows_up:
            self.models.prefetch()

    def _followed_up(self, report: Report, observer: Observer | None) -> Report:
        if self._follows_up:
            report.remark(self.models.follow_up(observer))
        return report

    def add(self, files: Iterable[File]) -> Iterator[tuple[File, IndexResponse]]:
        """Index files under locations of the caller's own. Nothing is sent until this is read."""
        self._prepare(report := Report(), None)
        yield from feed(self.catalog, files)
        for remark in self._followed_up(report, None).remarks:
            logging.getLogger("intarsia").warning("%s", remark)

    def remove(self, target: PathLike, undo: bool = False) -> int:
        """Take out an image (by id, path or URL), a folder or a site. No file is touched."""
        removed, is_image = removal.remove(self.catalog, os.fspath(target), undo)
        return 1 if is_image else len(removed.addresses)

    def set_recipe(self, recipe: Recipe) -> None:
        """Choose the recipe of an empty collection; one with images needs `reindex`."""
        self.catalog.set_recipe(pb.SetRecipeRequest(recipe=recipe))

    def reindex(self, recipe: Recipe, observer: Observer | None = None) -> Report:
        """Bring the collection to another recipe, from the originals where they are in reach."""
        self.models.fetch((e for e in recipe.extractors if not e.deferred), observer)
        with Job(self.catalog, REINDEXING, observer) as job:
            report = reindexing.reindex(self.catalog, recipe, Originals(self.data), job)
        report.remark(self.models.follow_up(observer))
        return report

    def export_to(self, file: IO[bytes]) -> None:
        """Write a backup of the whole collection; of a damaged one, the rest, and then Damaged."""
        backup.export_to(self.catalog, file)

    def import_from(self, file: IO[bytes]) -> int:
        """Add a backup to the collection, and return how many of its images are now in it."""
        return backup.import_from(self.catalog, file)


def _several(patterns: Sequence[str]) -> Sequence[str]:
    """A string is a sequence too, and its `*` alone would match everything."""
    return [patterns] if isinstance(patterns, str) else patterns


def _opened(image: Picture) -> contextlib.AbstractContextManager[IO[bytes]]:
    if isinstance(image, str | os.PathLike):
        return open(image, "rb")
    return contextlib.nullcontext(io.BytesIO(image) if isinstance(image, bytes) else image)


def _chunks(file: IO[bytes], head: bytes = b"") -> Iterator[AnalyzeRequest]:
    yield AnalyzeRequest(data=head)
    while data := file.read(CHUNK_BYTES):
        yield AnalyzeRequest(data=data)
