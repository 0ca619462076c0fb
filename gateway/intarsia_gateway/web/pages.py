"""The pages other than search. Each has a JSON twin at its path plus `.json`."""

from aiohttp import web
from google.protobuf.message import Message

from intarsia.errors import NotFound
from intarsia_gateway.web import api, rendering
from intarsia_gateway.web.lanes import Load
from intarsia_gateway.web.site import Audience, Call, Routes

routes = Routes()
_GRID_SIZE, _GROUPS = 96, 50


def _grid(call: Call) -> Message:
    return api.list_images(call, _GRID_SIZE)


routes.add("GET /index.json", Audience.SEARCHERS)(_grid)
routes.add("GET /images/{id}.json", Audience.SEARCHERS)(api.get_image)
routes.add("GET /status.json", Audience.SEARCHERS)(api.status)
routes.add("GET /duplicates.json", Audience.OWNER, load=Load.SLOW)(api.duplicates)


@routes.add("GET /", Audience.SEARCHERS)
def home(call: Call) -> web.Response:
    status, grid = call.visible(api.status(call)), call.visible(_grid(call))
    return rendering.page(call, "home.html", status=status, grid=grid)


@routes.add("GET /images/{id}", Audience.SEARCHERS)
def image(call: Call) -> web.Response:
    view, status = api.get_image(call), api.status(call)
    in_reach = call.is_trusted and any(call.site.originals.paths(view.image, status.sources))
    view, status = call.visible(view), call.visible(status)
    return rendering.page(call, "image.html", status=status, view=view, has_original=in_reach)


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


@routes.add("GET /static/{name}", Audience.ANYONE, load=Load.LIGHT)
def static(call: Call) -> web.Response:
    found = rendering.static_files().get(call.request.match_info["name"])
    if not found:
        raise NotFound("there is no such file")
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return web.Response(body=found[0], content_type=found[1], charset="utf-8", headers=headers)
