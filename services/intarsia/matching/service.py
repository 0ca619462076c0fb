"""The Matching service."""

from intarsia.domain import queries
from intarsia.domain.codes import layout_of
from intarsia.domain.items import item_at
from intarsia.domain.limits import MAX_PAGE
from intarsia.errors import RecipeChanged, require, require_range
from intarsia.matching.collection.calls import CollectionCalls
from intarsia.matching.collection.intake import Intake
from intarsia.matching.collection.meeting import put_meeting_first
from intarsia.matching.duplicates.files import PathOf
from intarsia.matching.duplicates.finder import DuplicateFinder
from intarsia.matching.ranker import Ranker
from intarsia.matching.stores import records
from intarsia.matching.stores.base import RecipeBook, Store, Stored, layouts_of
from intarsia.v1 import matching_pb2 as pb
from intarsia.v1.collection_pb2 import (
    FindDuplicatesRequest,
    FindDuplicatesResponse,
    ListImagesRequest,
    SkippedFile,
)
from intarsia.v1.query_pb2 import Hit, Query, SearchResponse


class MatchingService(CollectionCalls):
    """Implements protos/intarsia/v1/matching.proto."""

    def __init__(self, store: Store, book: RecipeBook, path_of: PathOf) -> None:
        super().__init__(store, book)
        self._intake = Intake(store, self._removals)
        self._ranker = Ranker(store, self._sources, self._folding)
        self._duplicates = DuplicateFinder(store, self._sources, path_of)

    def get_recipes(self, request: pb.GetRecipesRequest) -> pb.Recipes:
        return self._store.recipes()

    def lookup(self, request: pb.LookupRequest) -> pb.LookupResponse:
        require_range(len(request.image_ids), "number of image_ids", 0, MAX_PAGE)
        both, known = self._store.recipes(), self._store.decoders(request.image_ids)
        unknown = [image_id for image_id in request.image_ids if image_id not in known]
        removed = self._removals.removed_images(unknown)
        return pb.LookupResponse(
            missing=[image_id for image_id in unknown if image_id not in removed],
            outdated=[image_id for image_id, decoder in known.items() if decoder < request.decoder],
            recipes=both,
        )

    def write(self, request: pb.WriteRequest) -> pb.WriteResponse:
        require_range(len(request.entries), "number of entries", 0, MAX_PAGE)
        layouts, entries = layouts_of(self._store.recipes()), list[Stored | SkippedFile]()
        for index, entry in enumerate(request.entries):
            require(entry.WhichOneof("entry"), f"entries[{index}]", "is empty")
            if entry.HasField("record"):
                entries.append(
                    put := records.to_stored(entry.record, layouts, f"entries[{index}].record")
                )
                put.replaces = entry.replaces
            else:
                entries.append(entry.skipped)
        with self._store.transaction():
            return self._intake.write(entries)

    def get_records(self, request: pb.GetRecordsRequest) -> pb.GetRecordsResponse:
        require_range(len(request.image_ids), "number of image_ids", 0, MAX_PAGE)
        try:
            return self._records(request)
        except RecipeChanged:
            return self._records(request)

    def rank(self, request: pb.RankRequest) -> SearchResponse:
        queries.validate(request.query)
        recipe = request.recipe
        if request.HasField("recipe") or request.probes or request.whole:
            layout = layout_of(recipe if recipe.extractors else self._book.complete(recipe))
            conditions = self._conditions_of(request.query.filter)
            response = self._ranker.rank(request, layout, conditions)
            for hit in response.hits:
                put_meeting_first(self._store, hit.image, conditions)
        else:
            response = self._by_facts(request.query)
        for hit in response.hits:
            for at in hit.image.locations:
                if at.item and not at.filtered_out:
                    hit.items.append(item_at(at, hit.image.id))
        return response

    def find_duplicates(self, request: FindDuplicatesRequest) -> FindDuplicatesResponse:
        return self._duplicates.page(request)

    def warm_up(self) -> None:
        """Load the kernels and the store's tables, so that the first search is quick."""
        from intarsia.matching.ranking import tables

        tables.warm_up(layout_of(self._book.first()))
        self._store.warm_up()

    def check(self) -> None:
        """Raise Unavailable unless the store answers."""
        self._store.recipes()

    def close(self) -> None:
        self._duplicates.close()
        self._store.close()

    def _by_facts(self, query: Query) -> SearchResponse:
        request = ListImagesRequest(
            filter=query.filter,
            order=query.order,
            page_size=queries.limit_of(query),
            page_token=query.page_token,
            skip=query.skip,
            shots=True,
        )
        page = self.list_images(request)
        hits = [Hit(image=image) for image in page.images]
        return SearchResponse(hits=hits, next_page_token=page.next_page_token)

    def _records(self, request: pb.GetRecordsRequest) -> pb.GetRecordsResponse:
        layout = layouts_of(self._store.recipes())[-1 if request.next else 0]
        keys = [
            *([layout.labels_key] if request.label_map or request.description else []),
            *([layout.tokens_key] if request.tokens and layout.tokens_key else []),
            *(layout.extractors if request.description else ()),
        ]
        found = self._store.read(request.image_ids, keys, request.thumbnail)
        self._sources.mark_images(stored.image for stored in found.values())
        return pb.GetRecordsResponse(
            records=[
                records.to_record(
                    found[i], layout, named=not request.packed, labels=request.label_map
                )
                for i in request.image_ids
                if i in found
            ]
        )
