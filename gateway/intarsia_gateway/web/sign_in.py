"""Trades the token for a cookie, and back."""

import re

from aiohttp import web

from intarsia.rpc.admission import same_secret
from intarsia_gateway.web import guards, rendering
from intarsia_gateway.web.site import Audience, Call, Routes

routes = Routes()
_SESSION_SECONDS = 30 * 24 * 3600
# A browser would read `//host` and `/\host` as another site.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


@routes.add("GET /sign-in", Audience.ANYONE, light=True)
def form(call: Call) -> web.Response:
    return rendering.page(call, "sign_in.html")


@routes.add("POST /sign-in", Audience.ANYONE, light=True)
def sign_in(call: Call) -> web.Response:
    site = call.site
    if not same_secret(call.field("token"), site.token):
        return rendering.page(call, "sign_in.html", 401, message="That is not the token.")
    target = call.field("next") if _LOCAL_PATH.fullmatch(call.field("next")) else "/"
    if not target.startswith(f"{site.base_path}/"):
        target = site.base_path + target
    response = web.Response(status=303, headers={"Location": target})
    response.set_cookie(
        guards.SESSION_COOKIE,
        guards.session_for(site.token),
        max_age=_SESSION_SECONDS,
        path=site.base_path or "/",
        httponly=True,
        samesite="Lax",
        secure=call.request.headers.get("X-Forwarded-Proto") == "https",
    )
    return response


@routes.add("POST /sign-out", Audience.ANYONE, light=True)
def sign_out(call: Call) -> web.Response:
    response = web.Response(status=303, headers={"Location": f"{call.site.base_path}/"})
    response.del_cookie(guards.SESSION_COOKIE, path=call.site.base_path or "/")
    return response
