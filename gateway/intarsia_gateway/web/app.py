"""The aiohttp application: guards a request, reads it, and runs its handler in a thread."""

import asyncio
import contextvars
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from aiohttp import web
from google.protobuf.message import Message

from intarsia import cores
from intarsia.errors import IntarsiaError, InvalidArgument, NotFound, Unauthenticated
from intarsia.rpc import context, metrics
from intarsia.rpc.admission import Admission
from intarsia_gateway import wire
from intarsia_gateway.web import api, bodies, guards, pages, rendering, search_page, sign_in
from intarsia_gateway.web.bodies import Body
from intarsia_gateway.web.site import SITE, Audience, Call, Route, Site

_REQUEST_SECONDS = 60
_SLOW_ROUTE_SECONDS = 600
_LIGHT_CAPACITY = 1024
_WORKERS = web.AppKey("workers", dict[bool, tuple[Admission, ThreadPoolExecutor]])
_log = logging.getLogger(__name__)


def _not_found(_: Call) -> Message:
    raise NotFound("there is nothing at this address")


ROUTES = [*api.routes, *pages.routes, *search_page.routes, *sign_in.routes]
_ANYTHING_ELSE = Route("*", "/{rest:.*}", _not_found, Audience.ANYONE, is_light=True)


def create_app(site: Site) -> web.Application:
    """The gateway for a site."""
    app = web.Application()
    app[SITE] = site
    app.cleanup_ctx.append(_workers)
    app.on_response_prepare.append(_add_safe_headers)
    # A reverse proxy may pass the base path on, or strip it.
    for prefix in dict.fromkeys((site.base_path, "")):
        app.router.add_get(f"{prefix}/healthz", _alive)
        app.router.add_get(f"{prefix}/readyz", _ready)
        for route in ROUTES:
            paths = [prefix + route.path, *([prefix] if prefix and route.path == "/" else [])]
            app.add_routes(web.route(route.method, path, _served(route)) for path in paths)
    app.router.add_route("*", _ANYTHING_ELSE.path, _served(_ANYTHING_ELSE))
    return app


async def _workers(app: web.Application) -> AsyncIterator[None]:
    threads = max(4, 2 * cores.available())
    with ThreadPoolExecutor(threads, "http") as heavy, ThreadPoolExecutor(4, "light") as light:
        app[_WORKERS] = {
            False: (Admission(app[SITE].capacity), heavy),
            True: (Admission(_LIGHT_CAPACITY), light),
        }
        yield


async def _add_safe_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(guards.SAFE_HEADERS)
    response.headers["Server"] = "Intarsia"


async def _alive(_: web.Request) -> web.Response:
    return web.Response(text="alive\n")


async def _ready(request: web.Request) -> web.Response:
    ready = request.app[SITE].is_ready()
    return web.Response(text="ready\n" if ready else "not ready\n", status=200 if ready else 503)


def _served(route: Route) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
    seconds = _SLOW_ROUTE_SECONDS if "duplicates" in route.path else _REQUEST_SECONDS

    async def serve(request: web.Request) -> web.StreamResponse:
        started, body = time.perf_counter(), Body()
        call = Call(request.app[SITE], request, body.fields, None, "", is_trusted=False)
        admission, workers = request.app[_WORKERS][route.is_light]
        with context.request(request.headers.get(context.REQUEST_ID_HEADER), None) as request_id:
            try:
                call.is_trusted = guards.admit(call.site, request, route.audience)
                allowance = bodies.OWNER if call.is_trusted else bodies.VISITOR
                if route.audience is Audience.ANYONE:
                    allowance = bodies.STRANGER
                with admission.admit():
                    await body.read(request, allowance)
                    call.upload, call.upload_name = body.upload, body.upload_name
                    with context.request(request_id, seconds):
                        run = contextvars.copy_context().run
                    loop = asyncio.get_running_loop()
                    response = await loop.run_in_executor(workers, run, _answer, route, call)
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


def _answer(route: Route, call: Call) -> web.StreamResponse:
    context.seconds_left(1)  # The caller's time may have run out in the queue.
    if route.path.startswith("/api/"):
        call.fields = _known_fields(route, call.fields)
    reply = route.handler(call)
    if isinstance(reply, Message):
        return web.Response(body=wire.to_json(call.visible(reply)), content_type="application/json")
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
    if "/api/" in request.path or request.path.endswith(".json"):
        response = web.json_response(
            {"error": {"code": error.code, "message": message}}, status=status
        )
    elif isinstance(error, Unauthenticated) and request.method == "GET":
        location = f"{call.site.base_path}/sign-in?{urlencode({'next': request.path_qs})}"
        return web.Response(status=303, headers={"Location": location})
    else:
        response = rendering.page(call, "error.html", status, message=message)
    if status in (429, 503):
        response.headers["Retry-After"] = "1"
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
