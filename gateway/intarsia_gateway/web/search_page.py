"""The search page. Its form is its whole state, so a URL or a POST brings back the same page."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aiohttp import web
from google.protobuf.message import DecodeError

from intarsia.domain import methods, queries, rasters
from intarsia.errors import FailedPrecondition, InvalidArgument, NotFound, PermissionDenied
from intarsia.v1.analysis_pb2 import Region
from intarsia.v1.catalog_pb2 import GetImageRequest, ImageView
from intarsia.v1.collection_pb2 import Facet, Filter
from intarsia.v1.query_pb2 import Query, QueryRegion, SearchResponse
from intarsia_gateway.forms import fields
from intarsia_gateway.web import api, rendering
from intarsia_gateway.web.site import Audience, Call, Routes

routes = Routes()
_PAGE_SIZE, _NAMED_SHOWN = 40, 8
_HUES = 10
_ARTICLE = re.compile(r"\b(?:an?|the) ", re.IGNORECASE)
_COLOR = re.compile(r"#[0-9a-f]{6}")


@dataclass
class Choice:
    """A row of the query panel: one of the example's regions, or a shape that the user drew."""

    kind: str
    text: str
    hue: int
    asked: QueryRegion | None = None
    region: Region | None = None
    # For joined regions, those that were joined.
    parts: Sequence[Region] = ()


class Named(NamedTuple):
    """The first pictures that have some words in their text."""

    words: str
    reply: SearchResponse


@routes.add("GET /search.json", Audience.SEARCHERS)
@routes.add("POST /search.json", Audience.SEARCHERS)
def search_json(call: Call) -> SearchResponse:
    return api.run_query(call, _query(call, _uploaded(call)))


@routes.add("GET /search", Audience.SEARCHERS)
@routes.add("POST /search", Audience.SEARCHERS)
def search(call: Call) -> web.Response:
    upload = _uploaded(call)
    if upload and call.field("part") == "same":
        same = Query(analysis=upload.analysis, method=methods.SAME, limit=_NAMED_SHOWN)
        return rendering.page(call, "same.html", hits=api.run_query(call, same).hits)
    query, reply, message = _query(call, upload), None, ""
    queries.validate(query)
    upload_is_lost = bool(call.field("upload")) and not upload
    try:
        if not upload_is_lost and (query.regions or query.marks or not call.field("canvas")):
            reply = api.run_query(call, query)
    except (InvalidArgument, FailedPrecondition, PermissionDenied, NotFound) as error:
        # Such as all sliders at zero: the controls must stay, so that it can be put right.
        message = str(error)
    values = {
        "query": query,
        "reply": reply,
        "problem": message,
        "is_lost": upload_is_lost,
        "named": _named(call, query),
    }
    if call.field("part") == "results":
        hues = _hues(reply.query_regions if reply else [])
        return rendering.page(call, "results.html", hues=hues, is_upload=bool(upload), **values)
    view = upload
    if query.HasField("image_id"):
        request = GetImageRequest(id=query.image_id, regions=True, label_map=True)
        view = call.visible(call.catalog.get_image(request))
    status = call.visible(api.status(call))
    numbers = [_selected(region, view) for region in query.regions]
    return rendering.page(
        call,
        "search.html",
        status=status,
        defaults=_shown_weights(query, status.facets),
        view=view,
        is_upload=bool(upload),
        carried=base64.urlsafe_b64encode(upload.SerializeToString()).decode() if upload else "",
        picture=base64.b64encode(upload.analysis.thumbnail).decode() if upload else "",
        choices=_choices(call, view, numbers),
        hues=_hues(reply.query_regions if reply else numbers),
        btc=methods.btc_method(query.method),
        **values,
    )


def _uploaded(call: Call) -> ImageView | None:
    """The upload's analysis: made now, or carried back by the form so that it is made once."""
    if call.request.method == "POST" and (example := api.example_of(call)) is not None:
        return call.site.client.analyze(example)
    if not call.field("analysis"):
        return None
    try:
        view = ImageView.FromString(base64.urlsafe_b64decode(call.field("analysis")))
        for region in view.regions:
            sizes = [len(ring.xy) for ring in region.outline.rings]
            in_frame = 0 <= region.center.x <= 1 and 0 <= region.center.y <= 1
            if not (_COLOR.fullmatch(region.color) and in_frame) or any(
                s % 2 or not s for s in sizes
            ):
                raise ValueError
    except (ValueError, DecodeError):
        raise InvalidArgument("analysis: is damaged; choose the picture again") from None
    return view


def _query(call: Call, upload: ImageView | None) -> Query:
    query = fields.query_of(call.fields)
    if query.method == "btc" and call.field("space"):
        query.method = f"btc:{call.field('space')}:{call.field('level') or 4}"
    if upload:
        query.analysis.CopyFrom(upload.analysis)
    elif image_id := call.field("image"):
        query.image_id = image_id
    if not query.HasField("limit"):
        query.limit = _PAGE_SIZE
    query.outlines = True
    # A form without a script sends every slider, and one at rest must not outweigh other kinds'.
    sliders = [name for name in query.weights if f"w.{name}" in call.fields]
    if sliders and len(set(map(queries.kind_of, query.regions))) > 1:
        at_rest = _shown_weights(query, api.status(call).facets)
        for name in (name for name in sliders if query.weights[name] == at_rest.get(name)):
            del query.weights[name]
    return query


def _shown_weights(query: Query, facets: Sequence[Facet]) -> dict[str, float]:
    """Where the sliders rest: at the defaults of the query's foremost kind of region."""
    kinds = set(map(queries.kind_of, query.regions))
    if query.WhichOneof("example") or queries.PART in kinds or not kinds:
        return queries.default_weights(queries.PART, facets)
    return queries.default_weights(
        queries.THING if queries.THING in kinds else queries.PAINT, facets
    )


def _named(call: Call, query: Query) -> Named | None:
    """For a search by words alone: the pictures whose names, captions or labels have them."""
    wanted = [region.thing.text for region in query.regions if not region.unwanted]
    words = _ARTICLE.sub("", " ".join(wanted))
    if query.WhichOneof("example") or query.page_token or not (wanted and all(wanted)):
        return None
    narrowed = Filter.FromString(query.filter.SerializeToString())
    narrowed.words = f"{query.filter.words} {words}".strip()
    try:
        reply = api.run_query(call, Query(filter=narrowed, limit=_NAMED_SHOWN))
    except (InvalidArgument, PermissionDenied):
        return None  # Such as words without a letter; the search itself says what is wrong.
    return Named(narrowed.words, reply) if reply.hits else None


def _selected(region: QueryRegion, view: ImageView | None) -> int:
    """The number of the example's region that a query region selects, or 0."""
    if view and region.HasField("at"):
        labels, _ = rasters.labels_of(view.analysis.label_map, "analysis.label_map")
        return rasters.region_at(labels, region.at.x, region.at.y)
    return region.region


def _hues(numbers: Sequence[int]) -> list[int]:
    """A colour for each query region. A region's follows its number, so that it never changes."""
    drawn = iter(range(_HUES - 1, -1, -1))
    return [(number - 1) % _HUES if number else next(drawn) for number in numbers]


def _choices(call: Call, view: ImageView | None, numbers: list[int]) -> list[Choice]:
    by_number = {}
    for region in view.regions if view else ():
        inside = region.outline.inside
        text = f"{inside.x:g},{inside.y:g}"
        by_number[region.number] = Choice("at", text, _hues([region.number])[0], region=region)
    drawn = []
    asked_for = zip(fields.regions_of(call.fields), numbers, _hues(numbers), strict=True)
    for (kind, text, asked), number, hue in asked_for:
        if number not in by_number:
            joined = {_selected(QueryRegion(at=at), view) for at in asked.joined.at}
            parts = [region for region in view.regions if region.number in joined] if view else []
            drawn.append(Choice(kind, text, hue, asked, parts=parts))
        elif not by_number[number].asked:
            by_number[number].asked = asked
    return [*drawn, *by_number.values()]
