"""The aiohttp application: guards a request, reads it, and runs its handler in a thread."""

import contextlib
import contextvars
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from urllib.parse import urlencode

from aiohttp import web
from google.protobuf.message import Message

from intarsia.domain import context
from intarsia.errors import IntarsiaError, InvalidArgument, NotFound, Unauthenticated
from intarsia.rpc import metrics
from intarsia_gateway.forms import encoding
from intarsia_gateway.web import (
    api,
    bodies,
    guards,
    items,
    origins,
    pages,
    problems,
    rendering,
    search_page,
    selection,
    sessions,
    sign_in,
)
from intarsia_gateway.web.bodies import Body
from intarsia_gateway.web.lanes import Lanes, Load
from intarsia_gateway.web.site import API_ROUTES, SITE, Audience, Call, Route, Site

_REQUEST_SECONDS = 60
_SLOW_ROUTE_SECONDS = 600
# By whether the caller is the owner.
_LANES = web.AppKey("lanes", dict[bool, Lanes])
_log = logging.getLogger(__name__)


def _not_found(_: Call) -> Message:
    raise NotFound("there is nothing at this address")


def _preflight(call: Call) -> web.Response:
    if not origins.named_in(call.request, call.site.allowed_origins):
        _not_found(call)
    return web.Response(status=204)


_API = [*api.routes, *items.routes]
ROUTES = [*_API, *pages.routes, *search_page.routes, *selection.routes, *sign_in.routes]
_PREFLIGHT = Route("OPTIONS", "/{rest:.*}", _preflight, Audience.ANYONE, load=Load.LIGHT)
_ANYTHING_ELSE = Route("*", "/{rest:.*}", _not_found, Audience.ANYONE, load=Load.LIGHT)


def create_app(site: Site) -> web.Application:
    """The gateway for a site."""
    app = web.Application()
    app[SITE], app[API_ROUTES] = site, _API
    app.cleanup_ctx.append(_lanes)
    app.on_response_prepare.append(_add_safe_headers)
    # A reverse proxy may pass the base path on, or strip it.
    for prefix in dict.fromkeys((site.base_path, "")):
        app.router.add_get(f"{prefix}/healthz", _alive)
        app.router.add_get(f"{prefix}/readyz", _ready)
        for route in ROUTES:
            # An item's id may hold any character.
            pattern = route.path.replace("items/{id}", "items/{id:.+}")
            paths = [prefix + pattern, *([prefix] if prefix and route.path == "/" else [])]
            app.add_routes(web.route(route.method, path, _served(route)) for path in paths)
    app.router.add_route("OPTIONS", _PREFLIGHT.path, _served(_PREFLIGHT))
    app.router.add_route("*", _ANYTHING_ELSE.path, _served(_ANYTHING_ELSE))
    return app


async def _lanes(app: web.Application) -> AsyncIterator[None]:
    with Lanes(app[SITE].capacity) as owner, Lanes(app[SITE].capacity) as visitors:
        app[_LANES] = {True: owner, False: visitors}
        yield


async def _add_safe_headers(request: web.Request, response: web.StreamResponse) -> None:
    # Where there is signing in, nothing may be kept that Back could show after signing out.
    if request.app[SITE].token:
        response.headers["Vary"] = "Cookie, Authorization"
    response.headers.setdefault(
        "Cache-Control", "no-store" if request.app[SITE].token else "private, no-cache"
    )
    response.headers.update(guards.SAFE_HEADERS)
    if allowed := request.app[SITE].allowed_origins:
        response.headers.add("Vary", "Origin, Sec-Fetch-Site")
        if (origin := origins.named_in(request, allowed)) and origins.is_open_to_them(request):
            response.headers.update(origins.headers_for(request, origin))
            response.headers.add("Vary", "Referer")
    response.headers["Server"] = "Intarsia"


async def _alive(_: web.Request) -> web.Response:
    return web.Response(text="alive\n")


async def _ready(request: web.Request) -> web.Response:
    ready = request.app[SITE].is_ready()
    return web.Response(text="ready\n" if ready else "not ready\n", status=200 if ready else 503)


def _served(route: Route) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
    async def serve(request: web.Request) -> web.StreamResponse:
        started, body = time.perf_counter(), Body()
        call = Call(request.app[SITE], request, body.fields, None, "", is_trusted=False)
        with context.request(request.headers.get(context.REQUEST_ID_HEADER), None) as request_id:
            try:
                response = await _respond(route, call, body)
            except IntarsiaError as error:
                response = _error_response(call, error)
            except Exception:
                _log.exception("%s %s failed", route.method, route.path)
                fault = IntarsiaError(f"internal error; see request {request_id} in the log")
                response = _error_response(call, fault)
            finally:
                body.close()
            response.headers[context.REQUEST_ID_HEADER] = request_id
            elapsed = time.perf_counter() - started
            metrics.record("gateway", f"{route.method} {route.path}", str(response.status), elapsed)
        return response

    return serve


async def _respond(route: Route, call: Call, body: Body) -> web.StreamResponse:
    site, request, lanes = call.site, call.request, call.request.app[_LANES]
    if site.sessions.is_stale and site.sessions.is_open(request.cookies.get(sessions.COOKIE, "")):
        try:
            await lanes[True].run(Load.LIGHT, site.sessions.refresh)
        except IntarsiaError:
            # Signing out, and the styles of the page that tells of the fault, must still work.
            if route.audience is not Audience.ANYONE:
                raise
    call.is_trusted = guards.admit(site, request, route.audience)
    allowance = bodies.OWNER if call.is_trusted else bodies.VISITOR
    if route.audience is Audience.ANYONE:
        allowance = bodies.STRANGER
    own = lanes[call.is_trusted]
    with own.arriving.admit() if request.method in bodies.METHODS else contextlib.nullcontext():
        await body.read(request, allowance, "item" if "item" in route.inputs else "query")
    call.upload, call.upload_name = body.upload, body.upload_name
    seconds = _SLOW_ROUTE_SECONDS if route.load is Load.SLOW else _REQUEST_SECONDS
    with context.request(context.request_id.get(), seconds):
        run = contextvars.copy_context().run
    return await own.run(route.load, lambda: run(_answer, route, call))


def _answer(route: Route, call: Call) -> web.StreamResponse:
    context.seconds_left(1)  # The caller's time may have run out in the queue.
    if route.path.startswith("/api/"):
        call.fields = _known_fields(route, call.fields)
    reply = route.handler(call)
    if isinstance(reply, Message):
        return web.Response(
            body=encoding.to_json(call.visible(reply)), content_type="application/json"
        )
    return reply


def _known_fields(route: Route, given: dict[str, list[str]]) -> dict[str, list[str]]:
    """The fields in snake case. A mistyped filter must not pass for no filter."""
    fields = {re.sub("[A-Z]", r"_\g<0>", name).lower(): values for name, values in given.items()}
    for name in fields.keys() - route.inputs:
        known = ", ".join(route.inputs) or "none"
        raise InvalidArgument(f"{name[:40]}: is not a field here; use {known}")
    return fields


def _error_response(call: Call, error: IntarsiaError) -> web.Response:
    status, request = error.http_status, call.request
    # A fault's cause can name paths and hosts.
    message = str(error) if call.is_trusted or status < 500 else "the service is unavailable"
    # A link can lead a person to the API, as that to an original does.
    is_person = request.method == "GET" and request.headers.get("Accept", "").startswith(
        "text/html"
    )
    if ("/api/" in request.path or request.path.endswith(".json")) and not is_person:
        response = web.json_response(
            {"error": {"code": error.code, "message": message}}, status=status
        )
    elif isinstance(error, Unauthenticated) and request.method == "GET":
        location = f"{call.site.base_path}/sign-in?{urlencode({'next': request.path_qs})}"
        return web.Response(status=303, headers={"Location": location})
    else:
        words = problems.plain(type(error)(message))
        response = rendering.page(call, "error.html", status, problem=words)
    if status in (429, 503):
        response.headers["Retry-After"] = "1"
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
