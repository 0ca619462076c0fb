"""The pages other than search. Each has a JSON twin at its path plus `.json`."""

from aiohttp import web

from intarsia.errors import InvalidArgument, NotFound, PermissionDenied
from intarsia.v1.collection_pb2 import ListImagesResponse
from intarsia_gateway.web import api, filtering, paging, problems, rendering
from intarsia_gateway.web.lanes import Load
from intarsia_gateway.web.site import Audience, Call, Routes

routes = Routes()
_GRID_SIZE, _GROUPS = 96, 50


def _grid(call: Call) -> ListImagesResponse:
    request = api.listing_of(call, _GRID_SIZE)
    page = paging.page_of(call, request.page_size)
    request.page_token, request.skip = page.token, page.skip
    request.with_total = request.shots = True
    return call.visible(call.catalog.list_images(request))


routes.add("GET /index.json", Audience.SEARCHERS)(_grid)
routes.add("GET /images/{id}.json", Audience.SEARCHERS)(api.get_image)
routes.add("GET /status.json", Audience.SEARCHERS)(api.status)
routes.add("GET /duplicates.json", Audience.OWNER, load=Load.SLOW)(api.duplicates)


@routes.add("GET /", Audience.SEARCHERS)
def home(call: Call) -> web.Response:
    filtering.apply_clearing(call)
    status, grid, problem = call.visible(api.status(call)), ListImagesResponse(), ""
    try:
        grid = _grid(call)
    except (InvalidArgument, PermissionDenied) as error:
        problem = problems.plain(error)
    offer = None if call.field("part") else filtering.offer(call, status)
    page = paging.page_of(call, _GRID_SIZE if problem else api.page_size(call, _GRID_SIZE))
    values = {"grid": grid, "problem": problem, "offer": offer, "page": page}
    return rendering.page(call, "home.html", status=status, **values)


@routes.add("GET /badges", Audience.SEARCHERS, load=Load.LIGHT)
def badges(call: Call) -> web.Response:
    return rendering.page(call, "badges.html", status=api.status(call))


@routes.add("GET /images/{id}", Audience.SEARCHERS)
def image(call: Call) -> web.Response:
    view, status = api.get_image(call), api.status(call)
    in_reach = call.is_trusted and any(call.site.originals.paths(view.image, status.sources))
    view, status = call.visible(view), call.visible(status)
    template = "preview.html" if call.field("part") else "image.html"
    return rendering.page(call, template, status=status, view=view, has_original=in_reach)


@routes.add("GET /status", Audience.OWNER)
def status(call: Call) -> web.Response:
    return rendering.page(call, "status.html", status=api.status(call), skipped=api.skipped(call))


@routes.add("POST /status/forget", Audience.OWNER, load=Load.SLOW)
def forget(call: Call) -> web.Response:
    api.forget_away(call)
    return web.Response(status=303, headers={"Location": f"{call.site.base_path}/status"})


@routes.add("GET /duplicates", Audience.OWNER, load=Load.SLOW)
def duplicates(call: Call) -> web.Response:
    found = api.duplicates(call, _GROUPS, no_wait=True)
    return rendering.page(call, "duplicates.html", status=api.status(call), found=found)


@routes.add("GET /static/{version}/{name}", Audience.ANYONE, load=Load.LIGHT)
def static(call: Call) -> web.Response:
    return _file(call.request.match_info["name"], "max-age=31536000, immutable")


@routes.add("GET /embed.js", Audience.ANYONE, load=Load.LIGHT)
def embed(call: Call) -> web.Response:
    return _file("embed.js", "private, max-age=600")


def _file(name: str, caching: str) -> web.Response:
    if not (found := rendering.static_files().get(name)):
        raise NotFound("there is no such file")
    headers = {"Cache-Control": caching}
    return web.Response(body=found[0], content_type=found[1], charset="utf-8", headers=headers)
