"""Gives stored images the codes that they lack, and computes no others."""

import io

from intarsia.catalog.analysis import ONE_REGION, Analyser
from intarsia.catalog.uploads import Upload
from intarsia.domain.codes import Layout, awaited_keys, extractor_keys, layout_of
from intarsia.imaging.formats import BadImage
from intarsia.rpc.protocols import Matching
from intarsia.v1.analysis_pb2 import Analysis
from intarsia.v1.matching_pb2 import GetRecipesRequest, GetRecordsRequest, WriteRequest


def completions(uploads: list[Upload], analyser: Analyser, matching: Matching) -> WriteRequest:
    """What to write for the uploads of a reindex. Those that fail are refused."""
    both = matching.get_recipes(GetRecipesRequest())
    layout = layout_of(both.next if both.HasField("next") else both.current)
    awaited = awaited_keys(both)
    wanted = GetRecordsRequest(
        image_ids=[upload.image_id for upload in uploads],
        **dict.fromkeys(
            ("label_map", "description", "thumbnail", "tokens", "packed", "next"), True
        ),
    )
    stored = {record.image.id: record.analysis for record in matching.get_records(wanted).records}
    request = WriteRequest()
    for upload in uploads:
        if (held := stored.get(upload.image_id)) is None:
            upload.refuse(BadImage("image_id: the collection has no such image"))
            continue
        keys = layout.extractors.keys() - extractor_keys(held.description.recipe)
        deferred = keys.intersection(layout.deferred_keys)
        if keys - deferred:
            _add(request, upload, _analysis(upload, held, keys - deferred, layout, analyser))
        if deferred.intersection(awaited):
            # Always from the thumbnail, so that they are the same whenever they are made.
            upload.close()
            _add(request, upload, _analysis(upload, held, deferred, layout, analyser))
    return request


def _analysis(
    upload: Upload, held: Analysis, keys: set[str], layout: Layout, analyser: Analyser
) -> Analysis | None:
    picture = upload.decoded()
    if from_thumbnail := picture is None:
        upload.problem, upload.file = None, io.BytesIO(held.thumbnail)
        picture = upload.decoded()
    if picture is None:
        return None
    recipe, extractors = layout.recipe, [layout.extractors[key] for key in keys]
    names, has_regions = [e.name for e in extractors], any(e.regions for e in extractors)
    makes_tokens = any(extractor.makes_tokens for extractor in extractors)
    if has_regions and not held.HasField("label_map"):
        (analysis,) = analyser.analyse(
            [picture], recipe, with_thumbnails=False, packed=True, extractors=names
        )
        analysis.from_thumbnail = from_thumbnail
        return analysis
    analysis = Analysis(label_map=held.label_map if has_regions else None)
    tokens = held.tokens if held.HasField("tokens") else None
    if makes_tokens:
        tokens = tokens or analyser.tokens([picture], recipe)[0]
        analysis.MergeFrom(Analysis(tokens=tokens))
    label_map = held.label_map if has_regions else ONE_REGION
    analysis.description.CopyFrom(analyser.describe(picture, [label_map], recipe, tokens, names)[0])
    return analysis


def _add(request: WriteRequest, upload: Upload, analysis: Analysis | None) -> None:
    if analysis:
        record = request.entries.add().record
        record.image.id = upload.image_id
        record.analysis.CopyFrom(analysis)
