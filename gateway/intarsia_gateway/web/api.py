"""The HTTP API: the Catalog's calls as JSON. Each docstring is a route's OpenAPI summary."""

import io
from typing import IO
from urllib.parse import quote

import orjson
from aiohttp import web

from intarsia.client import File, Picture
from intarsia.errors import InvalidArgument, NotFound, require
from intarsia.imaging.decode import decode
from intarsia.imaging.formats import FORMATS
from intarsia.sources.web.fetcher import fetch_picture
from intarsia.v1 import collection_pb2 as pb
from intarsia.v1.catalog_pb2 import GetImageRequest, ImageView, IndexResponse
from intarsia.v1.query_pb2 import Query, SearchResponse
from intarsia.workflows.feeding import feed
from intarsia.workflows.known import with_all_locations
from intarsia_gateway.forms import encoding, fields
from intarsia_gateway.web import openapi, rendering
from intarsia_gateway.web.lanes import Load
from intarsia_gateway.web.privacy import require_modest, restrict
from intarsia_gateway.web.site import API_ROUTES, Audience, Call, Routes

routes = Routes()
_PAGING = ("page_size", "page_token")
_PREVIEW_SIDE = 1600
_SKIPPED_KINDS = {
    "failed": pb.SkippedFile.KIND_FAILED,
    "unsupported": pb.SkippedFile.KIND_UNSUPPORTED,
    "removed": pb.SkippedFile.KIND_REMOVED,
}
# An image's id is its content, so what is made from that alone never changes.
_FOREVER = {"Cache-Control": "private, max-age=31536000, immutable"}


def run_query(call: Call, query: Query, example: Picture | None = None) -> SearchResponse:
    """Search on this caller's behalf."""
    restrict(query.filter, call.visitor)
    return call.visible(call.site.client.search(query, example))


def example_of(call: Call) -> IO[bytes] | None:
    """The picture that a request brings, as a file or by URL."""
    url = call.field("url")
    require(not (url and call.upload), "url", "is given, and so is image")
    picture = io.BytesIO(fetch_picture(url, "url")) if url else call.upload
    if picture and not call.is_trusted:
        require_modest(picture, "url" if url else "image")
    return picture


def page_size(call: Call, default: int = 0) -> int:
    return fields.whole_number(call.field("page_size") or str(default), "page_size")


@routes.add("POST /api/v1/search", Audience.SEARCHERS, SearchResponse, ("image", "url", "query"))
def search(call: Call) -> SearchResponse:
    """Search by picture, regions, paint, words or facts."""
    query = encoding.from_json(call.field("query") or "{}", Query(), "query")
    return run_query(call, query, example_of(call))


@routes.add("POST /api/v1/analyze", Audience.SEARCHERS, ImageView, ("image", "url"))
def analyze(call: Call) -> ImageView:
    """Analyse a picture without storing it. A query can carry the analysis back."""
    example = example_of(call)
    if example is None:
        raise InvalidArgument("image: is missing")
    return call.site.client.analyze(example)


@routes.add("POST /api/v1/images", Audience.OWNER, IndexResponse, ("image", "location"))
def add_image(call: Call) -> IndexResponse:
    """Index one picture."""
    require(call.upload, "image", "is missing")
    location = encoding.from_json(call.field("location") or "{}", pb.Location(), "location")
    if call.upload_name and not location.address:
        # Not the address: two uploads may share a name, and must not replace each other.
        location.labels.setdefault("name", call.upload_name[:1000])
    ((_, response),) = feed(call.catalog, [File(location, stream=call.upload)])
    require(response.image_id, "image", response.reason)
    return response


@routes.add(
    "GET /api/v1/images",
    Audience.SEARCHERS,
    pb.ListImagesResponse,
    (*_PAGING, "order", *fields.FILTERS),
)
def list_images(call: Call) -> pb.ListImagesResponse:
    """List images by date."""
    return call.catalog.list_images(listing_of(call))


def listing_of(call: Call, default_size: int = 0) -> pb.ListImagesRequest:
    request = pb.ListImagesRequest(
        filter=fields.filter_of(call.fields),
        order=call.field("order"),
        page_size=page_size(call, default_size),
        page_token=call.field("page_token"),
    )
    restrict(request.filter, call.visitor)
    return request


@routes.add("GET /api/v1/fields", Audience.SEARCHERS, pb.ListFieldsResponse)
def list_fields(call: Call) -> pb.ListFieldsResponse:
    """The fields that can be filtered by, with their commonest values; and the folders."""
    return call.catalog.list_fields(pb.ListFieldsRequest(visitor=call.visitor))


def _fetch(call: Call, **parts: bool) -> ImageView:
    return call.catalog.get_image(GetImageRequest(id=call.request.match_info["id"], **parts))


@routes.add("GET /api/v1/images/{id}", Audience.SEARCHERS, ImageView, ("descriptors",))
def get_image(call: Call) -> ImageView:
    """An image's facts and regions."""
    return _fetch(call, regions=True, description=call.field("descriptors") in ("1", "true"))


@routes.add("GET /api/v1/images/{id}/locations", Audience.OWNER, pb.ListLocationsResponse, _PAGING)
def locations(call: Call) -> pb.ListLocationsResponse:
    """All of an image's locations, of which other replies hold the first 100."""
    request = pb.ListLocationsRequest(
        image_id=call.request.match_info["id"],
        page_size=page_size(call),
        page_token=call.field("page_token"),
    )
    return call.catalog.list_locations(request)


@routes.add("POST /api/v1/away/forget", Audience.OWNER, pb.Removed, ("source", "path"), Load.SLOW)
def forget_away(call: Call) -> pb.Removed:
    """Forget the files that are away: all, or those of one source or of a path within it."""
    path = encoding.exact_base64(call.field("path"), "path")
    return call.catalog.forget_away(pb.ForgetAwayRequest(source=call.field("source"), path=path))


@routes.add("DELETE /api/v1/images/{id}", Audience.OWNER, pb.Removed)
def remove_image(call: Call) -> pb.Removed:
    """Take an image out of the collection and keep it out. No file is touched."""
    request = pb.RemoveImagesRequest(image_ids=[call.request.match_info["id"]])
    return call.catalog.remove_images(request)


@routes.add("POST /api/v1/images/{id}/restore", Audience.OWNER, pb.Removed)
def restore_image(call: Call) -> pb.Removed:
    """Let a removed image back in when it is next scanned or uploaded."""
    request = pb.RemoveImagesRequest(image_ids=[call.request.match_info["id"]], undo=True)
    return call.catalog.remove_images(request)


@routes.add("GET /api/v1/images/{id}/thumbnail", Audience.SEARCHERS, "image/jpeg", load=Load.LIGHT)
def thumbnail(call: Call) -> web.Response:
    """The image at up to 384 pixels, with no metadata."""
    jpeg = _fetch(call, thumbnail=True).analysis.thumbnail
    return web.Response(body=jpeg, content_type="image/jpeg", headers=_FOREVER)


@routes.add("GET /api/v1/images/{id}/labels.png", Audience.SEARCHERS, "image/png", load=Load.LIGHT)
def labels(call: Call) -> web.Response:
    """The label map: grey values are region numbers, and 0 is in no region."""
    png = encoding.label_png(_fetch(call, label_map=True).analysis.label_map)
    return web.Response(body=png, content_type="image/png")


@routes.add(
    "GET /api/v1/images/{id}/regions.svg", Audience.SEARCHERS, "image/svg+xml", load=Load.LIGHT
)
def regions(call: Call) -> web.Response:
    """The regions in their mean colours."""
    svg = rendering.render("regions.svg", view=_fetch(call, regions=True))
    headers = {"Cache-Control": "private, max-age=600"}
    return web.Response(text=svg, content_type="image/svg+xml", headers=headers)


@routes.add("GET /api/v1/images/{id}/original", Audience.OWNER, "image/*")
def original(call: Call) -> web.Response:
    """The original file, if it is unchanged and in a folder that this server was given."""
    image = _fetch(call).image
    file, name = _original_of(call, image)
    headers = {"Content-Disposition": f"inline; filename*=UTF-8''{quote(name, '')}"}
    return web.Response(body=file, content_type=FORMATS[image.format][1], headers=headers)


@routes.add("GET /api/v1/images/{id}/preview", Audience.OWNER, "image/jpeg")
def preview(call: Call) -> web.Response:
    """The original at up to 1,600 pixels, as a JPEG that any browser shows."""
    file, name = _original_of(call, _fetch(call).image)
    with file:
        decode(file, name, _PREVIEW_SIDE).working.save(
            jpeg := io.BytesIO(), "JPEG", quality=88, comment=b""
        )
    return web.Response(body=jpeg.getvalue(), content_type="image/jpeg")


def _original_of(call: Call, image: pb.Image) -> tuple[IO[bytes], str]:
    sources = call.site.client.status().sources
    if found := call.site.originals.open(with_all_locations(call.catalog, image), sources):
        return found
    raise NotFound("id: this server cannot reach the original")


@routes.add("GET /api/v1/status", Audience.SEARCHERS, pb.Status, load=Load.LIGHT)
def status(call: Call) -> pb.Status:
    """Counts, recipe, facets, sources and running jobs."""
    return call.site.client.status()


@routes.add("GET /api/v1/skipped", Audience.OWNER, pb.ListSkippedResponse, ("kind", *_PAGING))
def skipped(call: Call) -> pb.ListSkippedResponse:
    """Files that are not in the collection, and why."""
    kind = call.field("kind") or "failed"
    require(kind in _SKIPPED_KINDS, "kind", f"must be one of {', '.join(_SKIPPED_KINDS)}")
    request = pb.ListSkippedRequest(
        kind=_SKIPPED_KINDS[kind], page_size=page_size(call), page_token=call.field("page_token")
    )
    return call.catalog.list_skipped(request)


@routes.add(
    "GET /api/v1/duplicates",
    Audience.OWNER,
    pb.FindDuplicatesResponse,
    ("kind", "between", *_PAGING),
    Load.SLOW,
)
def duplicates(
    call: Call, default_size: int = 0, no_wait: bool = False
) -> pb.FindDuplicatesResponse:
    """Groups of copies, each with its best first; or the pairs that are alike, or edits."""
    request = pb.FindDuplicatesRequest(
        page_size=page_size(call, default_size),
        page_token=call.field("page_token"),
        kind=call.field("kind"),
        between=filter(None, call.fields.get("between", ())),
        no_wait=no_wait,
    )
    return call.catalog.find_duplicates(request)


@routes.add("GET /api/v1/openapi.json", Audience.SEARCHERS, "application/json")
def description(call: Call) -> web.Response:
    """This description."""
    document = openapi.document(call.request.app[API_ROUTES], call.site.base_path)
    return web.Response(body=orjson.dumps(document), content_type="application/json")
