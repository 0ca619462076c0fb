"""The Python client: one typed interface to a collection, in this process or on a server.

    with Client.connect("localhost:50051") as client:
        reply = client.search(Query(regions=[at(0.4, 0.6)]), image="boat.jpg")

Every method raises the errors of `intarsia.errors`.
"""

# Or `inspect.signature` fails on the types that are imported only for checking.
from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, TYPE_CHECKING, Self

import platformdirs

from intarsia.compute import cores
from intarsia.domain.fields import struct_of, where
from intarsia.domain.ids import is_image_id
from intarsia.domain.items import location_of, tidy_item
from intarsia.domain.limits import CHUNK_BYTES, MAX_PAGE
from intarsia.domain.locations import shown
from intarsia.errors import IntarsiaError, require
from intarsia.rpc.contracts import Access
from intarsia.rpc.paging import pages
from intarsia.rpc.protocols import Catalog
from intarsia.sources.tables.rules import TableRules
from intarsia.sources.web.rules import CrawlRules
from intarsia.v1 import collection_pb2 as pb
from intarsia.v1.analysis_pb2 import Point, Recipe
from intarsia.v1.catalog_pb2 import (
    AnalyzeRequest,
    GetImageRequest,
    ImageView,
    IndexResponse,
    PutItemRequest,
    SearchRequest,
)
from intarsia.v1.collection_pb2 import Condition, Filter, Item, Location
from intarsia.v1.query_pb2 import Mark, Query, QueryRegion, SearchResponse, Thing
from intarsia.wiring import Services, Wiring
from intarsia.workflows import backup, known, notebooks, reindexing, removal
from intarsia.workflows.feeding import File, Report, feed
from intarsia.workflows.items import put_with_picture
from intarsia.workflows.jobs import SCANNING, Job, Observer
from intarsia.workflows.local import absolute
from intarsia.workflows.models import REINDEXING, Models
from intarsia.workflows.originals import Originals
from intarsia.workflows.pictures import Picture, opened
from intarsia.workflows.rows import rows

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from intarsia.sources.tables.loading import TableReport
    from intarsia.workflows.arrays import VectorBatch

__all__ = [
    "Client", "Condition", "CrawlRules", "File", "Filter", "Item", "Location", "Mark", "Picture",
    "Query", "QueryRegion", "TableRules", "at", "rows", "thing", "where",
]  # fmt: skip

PathLike = str | os.PathLike[str]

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
        self._reach = notebooks.Reach(self.catalog, functools.partial(_reopened, wiring))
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
        self._reach.catalog = None
        self.services.close()

    def search(self, query: Query | None = None, image: Picture | None = None) -> SearchResponse:
        """Run a query, with `image` as its example if one is given."""
        problem = f"must be a Query, not {type(query).__name__}; give a picture as `image`"
        require(query is None or isinstance(query, Query | dict), "query", problem)
        notebooks.offer(self._reach)
        request = SearchRequest(query=query)
        if image is not None:
            with opened(image) as file:
                head = file.read(_INLINE_BYTES)
                if 0 < len(head) < _INLINE_BYTES:
                    request.image = head
                else:
                    view = self.catalog.analyze(_chunks(file, head))
                    request.query.analysis.CopyFrom(view.analysis)
        return self.catalog.search(request)

    def search_many(
        self,
        queries: Query | Iterable[Query] | None = None,
        images: Iterable[Picture] | None = None,
    ) -> list[SearchResponse]:
        """Replies in order: to each query, to one query with each picture, or to pairs of them."""
        is_one = isinstance(images, str | bytes) or not isinstance(images, Iterable | None)
        is_one |= getattr(images, "ndim", 0) in (2, 3) or hasattr(images, "read")
        require(not is_one, "images", "must be a list of pictures, not one picture")
        pairs: Sequence[tuple[Query | None, Picture | None]]
        if queries is None or isinstance(queries, Query):
            pairs = [(queries, image) for image in ([None] if images is None else images)]
        elif images is None:
            pairs = [(query, None) for query in queries]
        else:
            asked, given = list(queries), list(images)
            require(len(asked) == len(given), "images", "must be as many as the queries")
            pairs = list(zip(asked, given, strict=True))

        def search(number: int) -> SearchResponse:
            try:
                return self.search(*pairs[number])
            except IntarsiaError as error:
                raise type(error)(f"{error} (in search {number} of the batch)") from None

        # One more than the cores, since each search also waits for the store or the network.
        with ThreadPoolExecutor(cores.available() + 1, "search") as pool:
            return list(pool.map(search, range(len(pairs))))

    def vectors(self, regions: bool = False, feature: str = "") -> Iterator[VectorBatch]:
        """Batches of every image's vector, or every region's, in no order.

        They are scaled so that a distance of 1 is a clear difference. docs/methods.md has the
        features; by default it is the one that searches by picture use, or what regions show.
        """
        from intarsia.workflows import arrays

        return arrays.vectors(self.catalog, regions, feature)

    def masks(self, image: Picture) -> NDArray[np.bool_]:
        """Regions × rows × columns, for a picture or a stored image's id. Region 1 comes first."""
        from intarsia.workflows import arrays

        if isinstance(image, str) and is_image_id(image):
            return arrays.masks(self.catalog.get_image(GetImageRequest(id=image, label_map=True)))
        return arrays.masks(self.analyze(image))

    def analyze(self, image: Picture) -> ImageView:
        """A picture's regions and descriptors. Put its `analysis` in queries to reuse it."""
        with opened(image) as file:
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

    def put_item(
        self, item_id: str, image: Picture | None = None, fields: Mapping[str, object] = {}
    ) -> Item:
        """Add or replace an item. Without a picture, it keeps the one that it has."""
        require(isinstance(item_id, str), "item_id", "must be a text")
        item = Item(id=item_id, fields=struct_of(fields))
        if image is None:
            return self.catalog.put_item(PutItemRequest(item=item))
        tidy_item(item)
        address = shown(absolute(image)) if isinstance(image, str | os.PathLike) else ""
        self._prepare(report := Report(), None)
        with opened(image) as file:
            stored = put_with_picture(self.catalog, File(location_of(item, address), stream=file))
        self._followed_up(report, None)
        return stored

    def get_item(self, item_id: str) -> Item:
        return self.catalog.get_item(pb.ItemRequest(id=item_id))

    def patch_item(self, item_id: str, fields: Mapping[str, object]) -> Item:
        """Set some of an item's fields, and drop those that are None."""
        return self.catalog.patch_item(pb.PatchItemRequest(id=item_id, fields=struct_of(fields)))

    def delete_item(self, item_id: str) -> None:
        """Its picture leaves too, unless another item or a file has it."""
        self.catalog.delete_item(pb.ItemRequest(id=item_id))

    def add_table(
        self,
        path: PathLike,
        rules: TableRules | None = None,
        fetching: CrawlRules | None = None,
        observer: Observer | None = None,
    ) -> TableReport:
        """Bring the items in step with a CSV or JSON Lines table."""
        from intarsia.sources.tables.loading import Load

        load = Load(self.catalog, Path(path), rules or TableRules())
        self._prepare(load.report, observer)
        with Job(self.catalog, SCANNING, observer) as job:
            load.run(job, fetching or CrawlRules(), Originals(self.data))
        self._followed_up(load.report, observer)
        return load.report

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


@contextlib.contextmanager
def _reopened(wiring: Wiring) -> Iterator[Catalog]:
    with Services(dataclasses.replace(wiring, may_create=False)) as services:
        yield services.catalog


def _several(patterns: Sequence[str]) -> Sequence[str]:
    """A string is a sequence too, and its `*` alone would match everything."""
    return [patterns] if isinstance(patterns, str) else patterns


def _chunks(file: IO[bytes], head: bytes = b"") -> Iterator[AnalyzeRequest]:
    yield AnalyzeRequest(data=head)
    while data := file.read(CHUNK_BYTES):
        yield AnalyzeRequest(data=data)
