"""The four services behind channels. Each has the methods of its protocol."""

from intarsia.rpc.channel import Remote
from intarsia.rpc.contracts import Access
from intarsia.v1 import analysis_pb2 as analysis
from intarsia.v1 import catalog_pb2 as catalog
from intarsia.v1 import collection_pb2 as pb
from intarsia.v1 import descriptor_pb2 as descriptor
from intarsia.v1 import matching_pb2 as matching
from intarsia.v1 import query_pb2 as query
from intarsia.v1 import segmentation_pb2 as segmentation


class _RemoteCollection(Remote):
    def __init__(self, service: str, address: str, access: Access) -> None:
        super().__init__(service, address, access)
        self.get_status = self._unary("GetStatus", pb.GetStatusRequest, pb.Status)
        self.list_images = self._unary("ListImages", pb.ListImagesRequest, pb.ListImagesResponse)
        self.list_files = self._downstream("ListFiles", pb.ListFilesRequest, pb.ListFilesResponse)
        self.list_skipped = self._unary(
            "ListSkipped", pb.ListSkippedRequest, pb.ListSkippedResponse
        )
        self.forget_files = self._unary("ForgetFiles", pb.ForgetFilesRequest, pb.Done)
        self.remove_images = self._unary("RemoveImages", pb.RemoveImagesRequest, pb.Removed)
        self.remove_files = self._unary("RemoveFiles", pb.Removal, pb.Removed)
        self.forget_away = self._unary("ForgetAway", pb.ForgetAwayRequest, pb.Removed)
        self.move_files = self._unary("MoveFiles", pb.MoveFilesRequest, pb.Done)
        self.list_locations = self._unary(
            "ListLocations", pb.ListLocationsRequest, pb.ListLocationsResponse
        )
        self.end_sessions = self._unary("EndSessions", pb.Sessions, pb.Sessions)
        self.put_source = self._unary("PutSource", pb.PutSourceRequest, pb.Done)
        self.delete_source = self._unary("DeleteSource", pb.DeleteSourceRequest, pb.Done)
        self.report_progress = self._unary("ReportProgress", pb.ReportProgressRequest, pb.Done)
        self.set_recipe = self._unary("SetRecipe", pb.SetRecipeRequest, pb.Done)
        self.export = self._downstream("Export", pb.ExportRequest, pb.BackupItem)
        self.import_ = self._upstream("Import", pb.BackupItem, pb.ImportResponse)
        self.find_duplicates = self._unary(
            "FindDuplicates", pb.FindDuplicatesRequest, pb.FindDuplicatesResponse
        )
        self.list_fields = self._unary("ListFields", pb.ListFieldsRequest, pb.ListFieldsResponse)
        self.list_vectors = self._downstream("ListVectors", pb.ListVectorsRequest, pb.Vectors)
        self.get_item = self._unary("GetItem", pb.ItemRequest, pb.Item)
        self.patch_item = self._unary("PatchItem", pb.PatchItemRequest, pb.Item)
        self.delete_item = self._unary("DeleteItem", pb.ItemRequest, pb.Done)


class RemoteSegmentation(Remote):
    def __init__(self, address: str, access: Access) -> None:
        super().__init__("segmentation", address, access)
        self.segment = self._unary(
            "Segment", segmentation.SegmentRequest, segmentation.SegmentResponse
        )
        self.trace = self._unary("Trace", segmentation.TraceRequest, segmentation.TraceResponse)


class RemoteDescriptor(Remote):
    def __init__(self, address: str, access: Access) -> None:
        super().__init__("descriptor", address, access)
        self.encode = self._unary("Encode", descriptor.EncodeRequest, descriptor.EncodeResponse)
        self.describe = self._unary(
            "Describe", descriptor.DescribeRequest, descriptor.DescribeResponse
        )
        self.describe_text = self._unary(
            "DescribeText", descriptor.DescribeTextRequest, analysis.Feature
        )
        self.load_model = self._unary("LoadModel", analysis.Model, analysis.Model)
        self.fetch_model = self._downstream("FetchModel", analysis.Model, pb.Progress)


class RemoteMatching(_RemoteCollection):
    def __init__(self, address: str, access: Access) -> None:
        super().__init__("matching", address, access)
        self.get_recipes = self._unary("GetRecipes", matching.GetRecipesRequest, matching.Recipes)
        self.lookup = self._unary("Lookup", matching.LookupRequest, matching.LookupResponse)
        self.write = self._unary("Write", matching.WriteRequest, matching.WriteResponse)
        self.get_records = self._unary(
            "GetRecords", matching.GetRecordsRequest, matching.GetRecordsResponse
        )
        self.rank = self._unary("Rank", matching.RankRequest, query.SearchResponse)


class RemoteCatalog(_RemoteCollection):
    def __init__(self, address: str, access: Access) -> None:
        super().__init__("catalog", address, access)
        self.index = self._caller("Index", catalog.IndexRequest, catalog.IndexResponse)
        self.analyze = self._upstream("Analyze", catalog.AnalyzeRequest, catalog.ImageView)
        self.search = self._unary("Search", catalog.SearchRequest, query.SearchResponse)
        self.get_image = self._unary("GetImage", catalog.GetImageRequest, catalog.ImageView)
        self.put_item = self._unary("PutItem", catalog.PutItemRequest, pb.Item)
        self.load_model = self._unary("LoadModel", analysis.Model, analysis.Model)
        self.fetch_model = self._downstream("FetchModel", analysis.Model, pb.Progress)
