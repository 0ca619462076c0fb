"""The Catalog service."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from intarsia import cores
from intarsia.catalog.analysis import Analyser, decode_field, facts_of
from intarsia.catalog.indexing import Indexer
from intarsia.catalog.pipeline import Pipeline
from intarsia.catalog.searching import Search, fetch_record
from intarsia.catalog.sharing import Cores
from intarsia.catalog.uploads import Upload, assembled
from intarsia.errors import InvalidArgument
from intarsia.v1 import catalog_pb2 as pb
from intarsia.v1.matching_pb2 import GetRecipesRequest, GetRecordsRequest
from intarsia.v1.query_pb2 import SearchResponse

if TYPE_CHECKING:
    from intarsia.descriptor.service import DescriptorService
    from intarsia.matching.service import MatchingService
    from intarsia.segmentation.service import SegmentationService


class CatalogService:
    """Implements protos/intarsia/v1/catalog.proto, over local or remote services alike."""

    def __init__(
        self,
        segmentation: "SegmentationService",
        descriptor: "DescriptorService",
        matching: "MatchingService",
        workers: int = 0,
    ) -> None:
        self._analyser, self._matching = Analyser(segmentation, descriptor), matching
        self._workers = workers or cores.available()
        self._cores = Cores(self._workers)
        self._indexer = Indexer(self._analyser, matching, self._cores)
        self.load_model = descriptor.load_model
        self.get_status = matching.get_status
        self.list_images = matching.list_images
        self.list_files = matching.list_files
        self.list_skipped = matching.list_skipped
        self.forget_files = matching.forget_files
        self.remove_images = matching.remove_images
        self.put_source = matching.put_source
        self.delete_source = matching.delete_source
        self.report_progress = matching.report_progress
        self.set_recipe = matching.set_recipe
        self.export = matching.export
        self.import_ = matching.import_
        self.find_duplicates = matching.find_duplicates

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
            image=facts_of(picture, upload.image_id, upload.size),
            analysis=analysis,
            regions=self._analyser.regions_of(analysis),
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
        )
        record = fetch_record(self._matching, parts, "id")
        view = pb.ImageView(image=record.image, analysis=record.analysis)
        if request.regions:
            view.regions.extend(self._analyser.regions_of(record.analysis))
        for part in ("label_map", "description"):
            if not getattr(request, part):
                view.analysis.ClearField(part)
        return view

    def warm_up(self) -> None:
        """Warm up the services that run in this process."""
        self._matching.warm_up()
        self._analyser.segmentation.warm_up()
        self._analyser.descriptor.warm_up()
        recipe = self._matching.get_recipes(GetRecipesRequest()).current
        if recipe.HasField("model"):
            self.load_model(recipe.model)

    def check(self) -> None:
        """Raise Unavailable unless every service behind this one can work."""
        self._analyser.segmentation.check()
        self._analyser.descriptor.check()
        self._matching.check()
