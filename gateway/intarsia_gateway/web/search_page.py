"""The search page. Its form is its whole state, so a URL or a POST brings back the same page."""

import base64
import re
from typing import Any, NamedTuple

from aiohttp import web

from intarsia.domain import methods
from intarsia.errors import FailedPrecondition, InvalidArgument, NotFound, PermissionDenied
from intarsia.v1.catalog_pb2 import GetImageRequest, ImageView
from intarsia.v1.collection_pb2 import Filter, ListImagesRequest
from intarsia.v1.query_pb2 import Hit, Query, SearchResponse
from intarsia_gateway.web import api, asking, choices, filtering, paging, problems, rendering
from intarsia_gateway.web.site import Audience, Call, Routes

routes = Routes()
_NAMED_SHOWN = 8
_ARTICLE = re.compile(r"\b(?:an?|the) ", re.IGNORECASE)


class Named(NamedTuple):
    """The first pictures that have some words in their text."""

    words: str
    reply: SearchResponse


@routes.add("GET /search.json", Audience.SEARCHERS)
@routes.add("POST /search.json", Audience.SEARCHERS)
def search_json(call: Call) -> SearchResponse:
    return api.run_query(call, asking.strictly(call, asking.uploaded(call)))


@routes.add("GET /search", Audience.SEARCHERS)
@routes.add("POST /search", Audience.SEARCHERS)
def search(call: Call) -> web.Response:
    filtering.apply_clearing(call)
    upload = asking.uploaded(call)
    if upload and call.field("part") == "same":
        same = Query(analysis=upload.analysis, method=methods.SAME, limit=_NAMED_SHOWN)
        return rendering.page(call, "same.html", hits=api.run_query(call, same).hits)
    asked = asking.leniently(call, upload)
    query, view, results = asked.query, upload, _results(call, asked, upload)
    if call.field("part") == "results":
        # Whether the header's box is the filter's words depends on the recipe.
        known = call.visible(api.status(call)) if call.field("words") else None
        return rendering.page(call, "results.html", status=known, **results)
    if query.HasField("image_id"):
        request = GetImageRequest(id=query.image_id, regions=True, label_map=True)
        view = call.visible(call.catalog.get_image(request))
    status = call.visible(api.status(call))
    return rendering.page(
        call,
        "search.html",
        status=status,
        offer=filtering.offer(call, status),
        defaults=asking.shown_weights(query, list(status.facets)),
        view=view,
        carried=base64.urlsafe_b64encode(upload.SerializeToString()).decode() if upload else "",
        picture=base64.b64encode(upload.analysis.thumbnail).decode() if upload else "",
        choices=choices.choices_of(asked.parts, view),
        btc=methods.btc_method(query.method),
        hits=_identical(call, upload) if upload else [],
        **results,
    )


def _results(call: Call, asked: asking.Asked, upload: ImageView | None) -> dict[str, Any]:
    query, reply, total = asked.query, None, 0
    is_lost = bool(call.field("upload")) and not upload
    problem = problems.plain(asked.problem) if asked.problem else ""
    is_blank = call.field("canvas") and not (query.regions or query.marks)
    try:
        if not (problem or is_lost or is_blank):
            reply = api.run_query(call, query)
            counting = ListImagesRequest(filter=query.filter, page_size=1, with_total=True)
            total = call.catalog.list_images(counting).total
    except (InvalidArgument, FailedPrecondition, PermissionDenied, NotFound) as error:
        # Such as all sliders at zero: the controls must stay, so that it can be put right.
        problem = problems.plain(error)
    selected = list(reply.query_regions if reply else ()) or [0] * len(asked.parts)
    return {
        "query": query,
        "reply": reply,
        "total": total,
        "page": paging.page_of(call, query.limit),
        "problem": problem,
        "notes": asked.notes,
        "is_upload": bool(upload),
        "is_lost": is_lost,
        "named": None if asked.problem else _named(call, query),
        "keys": [
            choices.key_of(*part[:2], n) for part, n in zip(asked.parts, selected, strict=True)
        ],
    }


def _identical(call: Call, upload: ImageView) -> list[Hit]:
    """The upload's own file, if the collection has it. It is no result."""
    return list(api.run_query(call, Query(filter=Filter(image_ids=[upload.image.id]))).hits)


def _named(call: Call, query: Query) -> Named | None:
    """For a search by words alone: the pictures whose names, captions or labels have them."""
    wanted = [region.thing.text for region in query.regions if not region.unwanted]
    words = _ARTICLE.sub("", " ".join(wanted))
    is_later = query.page_token or query.skip
    if query.WhichOneof("example") or is_later or not (wanted and all(wanted)):
        return None
    narrowed = Filter.FromString(query.filter.SerializeToString())
    narrowed.words = f"{query.filter.words} {words}".strip()
    try:
        reply = api.run_query(call, Query(filter=narrowed, limit=_NAMED_SHOWN))
    except InvalidArgument, PermissionDenied:
        return None  # Such as words without a letter; the search itself says what is wrong.
    return Named(narrowed.words, reply) if reply.hits else None
