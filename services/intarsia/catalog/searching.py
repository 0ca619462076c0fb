"""Answers a Query: finds or makes its descriptors, and has Matching rank them."""

import functools
import io
from collections.abc import Sequence

from intarsia.catalog import probes
from intarsia.catalog.analysis import ONE_REGION, Analyser, decode_field, decode_thumbnail
from intarsia.domain import methods, queries
from intarsia.domain.codes import layout_of, layout_within
from intarsia.domain.ids import id_of
from intarsia.errors import InvalidArgument, NotFound, RecipeChanged, require
from intarsia.imaging.decode import Decoded
from intarsia.rpc.protocols import Matching
from intarsia.v1.analysis_pb2 import Analysis, Description, Feature, LabelMap, Recipe
from intarsia.v1.catalog_pb2 import SearchRequest
from intarsia.v1.collection_pb2 import ItemRequest, Record
from intarsia.v1.descriptor_pb2 import DescribeTextRequest
from intarsia.v1.matching_pb2 import GetRecipesRequest, GetRecordsRequest, RankRequest
from intarsia.v1.query_pb2 import Hit, Query, SearchResponse
from intarsia.v1.segmentation_pb2 import TraceRequest


def fetch_record(matching: Matching, request: GetRecordsRequest, field: str) -> Record:
    """The one record that the request names, or NotFound."""
    records = matching.get_records(request).records
    if not records:
        raise NotFound(f"{field}: there is no image {request.image_ids[0][:40]!r}")
    return records[0]


class Search:
    """One search."""

    def __init__(self, request: SearchRequest, analyser: Analyser, matching: Matching) -> None:
        self._query, self._file = request.query, request.image
        self._analyser, self._matching = analyser, matching
        self._example: Analysis | None = None

    def run(self) -> SearchResponse:
        query = self._query
        queries.validate(query)
        if query.HasField("item_id"):
            item = self._matching.get_item(ItemRequest(id=query.item_id))
            query = self._query = Query.FromString(query.SerializeToString())
            query.image_id = item.image_id
        has_example = query.WhichOneof("example")
        require(not (has_example and self._file), "image", f"is given, and so is {has_example}")
        if query.method == methods.SAME:
            require(has_example or self._file, "method", "`same` needs an example picture")
            return self._the_same()
        is_wanted = any(not region.unwanted for region in query.regions)
        if not (has_example or self._file or is_wanted or query.text):
            if query.marks:
                query = self._query = _from_marks(query)
            elif not query.regions:
                return self._matching.rank(RankRequest(query=query))
        try:
            response = self._by_likeness(query.analysis if has_example == "analysis" else None)
        except RecipeChanged:
            response = self._by_likeness(None)
        if query.outlines:
            self._add_outlines(response.hits)
        return response

    def _the_same(self) -> SearchResponse:
        from intarsia.catalog import same

        if self._query.HasField("image_id"):
            stored = GetRecordsRequest(image_ids=[self._query.image_id], thumbnail=True)
            self._example = fetch_record(self._matching, stored, "image_id").analysis
        picture = (
            decode_field(self._file, "image", same.side_for(self._query))
            if self._file
            else self._picture
        )

        def search(query: Query) -> SearchResponse:
            return Search(SearchRequest(query=query), self._analyser, self._matching).run()

        recipe = self._current_recipe()
        return same.find(self._query, picture, recipe, self._analyser, self._matching, search)

    def _by_likeness(self, given: Analysis | None) -> SearchResponse:
        query = self._query
        example = self._example = self._carried(given) if given else self._current_analysis()
        # An example says what it was made by, unless words need more of the recipe.
        is_worded = query.text or any(region.HasField("thing") for region in query.regions)
        recipe = example.description.recipe if example and not is_worded else self._current_recipe()
        layout = layout_of(recipe)

        def describe(masks: list[LabelMap]) -> Sequence[Description]:
            tokens = example.tokens if example and example.HasField("tokens") else None
            names = [extractor.name for extractor in recipe.extractors if extractor.regions]
            return self._analyser.describe(self._picture, masks, recipe, tokens, names)

        def describe_text(text: str) -> Feature:
            words = DescribeTextRequest(text=text, recipe=recipe)
            return self._analyser.descriptor.describe_text(words)

        found, numbers = probes.probes_for(
            query.regions, example, layout, describe, describe_text, lambda: self._picture.working
        )
        request = RankRequest(query=_without_example(query), recipe=recipe)
        if example:
            request.example.CopyFrom(example.description)
        if any(r.unwanted and queries.kind_of(r) == queries.PART for r in query.regions):
            request.left_out = query.image_id
        if query.distinct:
            own = id_of(io.BytesIO(self._file)) if self._file else query.analysis_id
            request.left_out = query.image_id or own
        if query.text:
            request.whole.append(describe_text(query.text))
        # Two points in one region ask for it once; as two, they would need two regions in a hit.
        asked = [
            (n, r.unwanted) if n else i
            for i, (n, r) in enumerate(zip(numbers, query.regions, strict=True))
        ]
        kept = [index for index, region in enumerate(asked) if asked.index(region) == index]
        request.query.regions.extend(query.regions[index] for index in kept)
        request.probes.extend(found[index] for index in kept)
        response = self._matching.rank(request)
        if len(kept) < len(asked):
            for match in (match for hit in response.hits for match in hit.matches):
                match.query_region = kept[match.query_region]
        response.query_regions.extend(numbers)
        return response

    def _carried(self, given: Analysis) -> Analysis:
        """An analysis from the caller, checked and packed; RecipeChanged if it is out of date."""
        description, current = given.description, layout_of(self._current_recipe())
        require(description.HasField("recipe"), "recipe", "is missing from the analysis")
        layout = layout_within([current], description.recipe)
        if layout.required_keys != current.required_keys:
            raise RecipeChanged("recipe: the analysis lacks some of the collection's extractors")
        description.CopyFrom(layout.describe(layout.pack(description, "analysis.description")))
        return given

    def _current_analysis(self) -> Analysis | None:
        """The example's packed analysis by the recipe that the collection uses now."""
        query = self._query
        if query.HasField("image_id"):
            is_redrawn = probes.needs_pixels(query.regions)
            request = GetRecordsRequest(
                image_ids=[query.image_id],
                label_map=bool(query.regions),
                description=True,
                packed=True,
                thumbnail=is_redrawn,
                tokens=is_redrawn,
            )
            return fetch_record(self._matching, request, "image_id").analysis
        if self._file or query.HasField("analysis"):
            picture, recipe = self._picture, self._current_recipe()
            if query.regions:
                return self._analyser.analyse(
                    [picture], recipe, with_thumbnails=False, packed=True
                )[0]
            return Analysis(description=self._analyser.describe(picture, [ONE_REGION], recipe)[0])
        return None

    @functools.cached_property
    def _picture(self) -> Decoded:
        if self._file:
            return decode_field(self._file, "image")
        stored = self._example if self._query.HasField("image_id") else None
        return decode_thumbnail((stored or self._query.analysis).thumbnail, "analysis.thumbnail")

    def _current_recipe(self) -> Recipe:
        return self._matching.get_recipes(GetRecipesRequest()).current

    def _add_outlines(self, hits: Sequence[Hit]) -> None:
        by_id = {hit.image.id: hit for hit in hits if hit.matches}
        if not by_id:
            return
        stored = self._matching.get_records(GetRecordsRequest(image_ids=by_id, label_map=True))
        request, matches = TraceRequest(), []
        for record in stored.records:
            label_map = record.analysis.label_map
            # A reindex may have replaced the map since the ranking.
            present = [m for m in by_id[record.image.id].matches if m.region in label_map.labels]
            request.items.add(label_map=label_map, regions=[match.region for match in present])
            matches += present
        outlines = self._analyser.segmentation.trace(request).outlines
        for match, outline in zip(matches, outlines, strict=True):
            match.outline.CopyFrom(outline)


def _from_marks(query: Query) -> Query:
    """A query of marks alone, with the first right one as its example."""
    first = next((mark for mark in query.marks if mark.good), None)
    if first is None:
        raise InvalidArgument("marks: with nothing else to look for, one must be right")
    filled = Query(image_id=first.image_id)
    filled.MergeFrom(query)
    filled.marks.remove(first)
    if first.region:
        filled.regions.add(region=first.region)
    return filled


def _without_example(query: Query) -> Query:
    bare = Query()
    bare.CopyFrom(query)
    bare.ClearField("example")
    bare.ClearField("regions")
    return bare
