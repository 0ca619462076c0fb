"""The Catalog service."""

import importlib
from collections.abc import Iterable, Iterator

from intarsia.catalog.analysis import Analyser, decode_field, image_of
from intarsia.catalog.indexing import Indexer
from intarsia.catalog.items import put_item
from intarsia.catalog.pipeline import Pipeline
from intarsia.catalog.regions import regions_of
from intarsia.catalog.searching import Search, fetch_record
from intarsia.catalog.sharing import Cores
from intarsia.catalog.uploads import Upload, assembled
from intarsia.compute import cores
from intarsia.errors import InvalidArgument
from intarsia.rpc.protocols import Descriptor, Matching, Segmentation
from intarsia.v1 import catalog_pb2 as pb
from intarsia.v1.collection_pb2 import Item
from intarsia.v1.matching_pb2 import GetRecipesRequest, GetRecordsRequest
from intarsia.v1.query_pb2 import SearchResponse


class CatalogService:
    """Implements protos/intarsia/v1/catalog.proto, over local or remote services alike."""

    def __init__(
        self,
        segmentation: Segmentation,
        descriptor: Descriptor,
        matching: Matching,
        workers: int = 0,
    ) -> None:
        self._analyser, self._matching = Analyser(segmentation, descriptor), matching
        self._workers = workers or cores.available()
        self._cores = Cores(self._workers)
        self._indexer = Indexer(self._analyser, matching, self._cores)
        self.load_model = descriptor.load_model
        self.fetch_model = descriptor.fetch_model
        self.get_status = matching.get_status
        self.list_images = matching.list_images
        self.list_files = matching.list_files
        self.list_skipped = matching.list_skipped
        self.forget_files = matching.forget_files
        self.remove_images = matching.remove_images
        self.remove_files = matching.remove_files
        self.forget_away = matching.forget_away
        self.move_files = matching.move_files
        self.list_locations = matching.list_locations
        self.end_sessions = matching.end_sessions
        self.put_source = matching.put_source
        self.delete_source = matching.delete_source
        self.report_progress = matching.report_progress
        self.set_recipe = matching.set_recipe
        self.export = matching.export
        self.import_ = matching.import_
        self.find_duplicates = matching.find_duplicates
        self.list_fields = matching.list_fields
        self.list_vectors = matching.list_vectors
        self.get_item = matching.get_item
        self.patch_item = matching.patch_item
        self.delete_item = matching.delete_item

    def index(self, requests: Iterable[pb.IndexRequest]) -> Iterator[pb.IndexResponse]:
        # The extra worker keeps the cores busy while another waits for the store.
        return Pipeline(assembled(requests), self._indexer.process, self._workers + 1).answers()

    def analyze(self, requests: Iterable[pb.AnalyzeRequest]) -> pb.ImageView:
        upload = Upload(pb.IndexRequest())
        try:
            for request in requests:
                upload.add(request.data)
                if upload.problem:
                    break
            if not upload.finish().file:
                raise InvalidArgument(f"image: {upload.problem}")
            assert upload.file is not None
            upload.file.seek(0)
            picture = decode_field(upload.file, "image")
        finally:
            upload.close()
        recipe = self._matching.get_recipes(GetRecipesRequest()).current
        (analysis,) = self._analyser.analyse([picture], recipe)
        return pb.ImageView(
            image=image_of(picture, upload.image_id, upload.size),
            analysis=analysis,
            regions=regions_of(analysis, self._analyser.segmentation),
        )

    def search(self, request: pb.SearchRequest) -> SearchResponse:
        self._cores.spare_one()
        return Search(request, self._analyser, self._matching).run()

    def get_image(self, request: pb.GetImageRequest) -> pb.ImageView:
        parts = GetRecordsRequest(
            image_ids=[request.id],
            label_map=request.label_map or request.regions,
            description=request.description or request.regions,
            thumbnail=request.thumbnail,
            tokens=request.tokens,
        )
        record = fetch_record(self._matching, parts, "id")
        view = pb.ImageView(image=record.image, analysis=record.analysis)
        if request.regions:
            view.regions.extend(regions_of(record.analysis, self._analyser.segmentation))
        for part in ("label_map", "description"):
            if not getattr(request, part):
                view.analysis.ClearField(part)
        return view

    def put_item(self, request: pb.PutItemRequest) -> Item:
        return put_item(request, self._indexer, self._matching)

    def warm_up(self) -> None:
        """Warm up the services that run in this process."""
        self._matching.warm_up()
        self._analyser.segmentation.warm_up()
        self._analyser.descriptor.warm_up()
        importlib.import_module("intarsia.imaging.planes")

    def check(self) -> None:
        """Raise Unavailable unless every service behind this one can work."""
        self._analyser.segmentation.check()
        self._analyser.descriptor.check()
        self._matching.check()
