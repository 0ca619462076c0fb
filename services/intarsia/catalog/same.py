"""The method `same`: the index proposes pictures, and their local features and pixels confirm."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from intarsia.catalog.analysis import Analyser, decode_thumbnail
from intarsia.compute import cores
from intarsia.domain import queries, rasters
from intarsia.domain.batches import batched
from intarsia.domain.limits import MAX_PAGE, WORKING_SIDE
from intarsia.errors import InvalidArgument, require
from intarsia.imaging.decode import Decoded
from intarsia.imaging.versions import Version, View, version_in
from intarsia.rpc.protocols import Matching
from intarsia.v1.analysis_pb2 import Analysis, Outline, Point, Recipe, Ring
from intarsia.v1.matching_pb2 import GetRecordsRequest
from intarsia.v1.query_pb2 import Hit, Query, SearchResponse

# The example is read this large, since a stored picture may be a small part of it.
_SIDE, _MOST_SIDE = 640, 4096
_CANDIDATES, _REGIONS = 16, 4
_GREY_CHROMA = 4


def side_for(query: Query) -> int:
    """The long side at which to decode the example, so that its box is large enough."""
    shares = (max(r.box.x1 - r.box.x0, r.box.y1 - r.box.y0) or 1 for r in query.regions)
    return round(min(_MOST_SIDE, _SIDE / next(shares, 1)))


def find(
    query: Query,
    picture: Decoded,
    recipe: Recipe,
    analyser: Analyser,
    matching: Matching,
    search: Callable[[Query], SearchResponse],
) -> SearchResponse:
    """All the proven hits, best first, as far as the limit goes."""
    shapes = [(region.WhichOneof("shape"), region.unwanted) for region in query.regions]
    require(shapes in ([], [("box", False)]), "regions", "`same` takes one box at most")
    require(
        not (query.text or query.marks or query.page_token),
        "method",
        "`same` takes no words, marks or page token",
    )
    image = picture.working
    if query.regions:
        box = query.regions[0].box
        x0, y0, x1, y1 = np.multiply([box.x0, box.y0, box.x1, box.y1], image.size * 2)
        image = image.crop((int(x0), int(y0), int(np.ceil(x1)), int(np.ceil(y1))))
        image = image.resize(rasters.fitted(*image.size, _SIDE))
    small = replace(picture, working=image.resize(rasters.fitted(*image.size, WORKING_SIDE)))
    (analysis,) = analyser.analyse([small], recipe, with_thumbnails=False, packed=True)
    is_grey = np.ptp(np.asarray(small.working), axis=2).max() <= _GREY_CHROMA
    example, proposing = View.of(image), _proposing(query, analysis, is_grey)
    assert example.points and example.mirrored.points  # Once, and not on every thread.
    seen, hits, count = set[str](), list[Hit](), _CANDIDATES
    while True:
        for asked in proposing:
            asked.limit = count
        found = {hit.image.id: hit for asked in proposing for hit in search(asked).hits}
        new = [image_id for image_id in found if image_id not in seen]
        seen.update(new)
        versions = _versions(example, new, matching)
        hits += (_hit(found[i], version) for i, version in versions.items())
        # Where many are versions, there may be more behind them.
        if (
            2 * len(hits) < count
            or not versions
            or count >= min(MAX_PAGE, 2 * queries.limit_of(query))
        ):
            break
        count = min(MAX_PAGE, 2 * count)
    hits.sort(
        key=lambda hit: (-round(hit.score, 1), -hit.image.width * hit.image.height, hit.image.id)
    )
    return SearchResponse(
        hits=[h for h in hits if h.score >= query.min_score][: queries.limit_of(query)]
    )


def _proposing(query: Query, analysis: Analysis, is_grey: bool) -> list[Query]:
    """By the whole picture, and by its largest regions, which a crop or a page around it keeps."""
    whole, anywhere = Query(analysis=analysis, filter=query.filter), {"shape": 0, "position": 0}
    labels, _ = rasters.labels_of(analysis.label_map, "label_map")
    parts = Query(analysis=analysis, filter=query.filter, combine="any")
    parts.weights.update(anywhere | ({"color": 0} if is_grey else {}))
    for number in np.argsort(-np.bincount(labels.ravel())[1:], kind="stable")[:_REGIONS]:
        parts.regions.add(region=number + 1)
    return [whole, parts]


def _versions(example: View, ids: list[str], matching: Matching) -> dict[str, Version]:
    requests = (GetRecordsRequest(image_ids=batch, thumbnail=True) for batch in batched(ids))
    records = [record for request in requests for record in matching.get_records(request).records]

    def version(jpeg: bytes) -> Version | None:
        try:
            return version_in(example, View.of(decode_thumbnail(jpeg, "thumbnail").working))
        except InvalidArgument:
            return None

    found = cores.helpers("same").map(version, [record.analysis.thumbnail for record in records])
    return {r.image.id: each for r, each in zip(records, found, strict=True) if each}


def _hit(proposed: Hit, version: Version) -> Hit:
    hit = Hit(image=proposed.image, items=proposed.items)
    x, y = version.corners.mean(axis=0).clip(0, 1)
    hit.place.CopyFrom(Outline(rings=[Ring(xy=version.corners.ravel())], inside=Point(x=x, y=y)))
    hit.score, hit.mirrored = version.agreement, version.is_mirrored
    return hit
