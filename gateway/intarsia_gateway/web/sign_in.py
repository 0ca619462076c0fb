"""Trades the token for a cookie, and back."""

import re

from aiohttp import web

from intarsia.rpc.admission import same_secret
from intarsia_gateway.web import rendering, sessions
from intarsia_gateway.web.lanes import Load
from intarsia_gateway.web.site import Audience, Call, Routes

routes = Routes()
# A browser would read `//host` and `/\host` as another site.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


@routes.add("GET /sign-in", Audience.ANYONE, load=Load.LIGHT)
def form(call: Call) -> web.Response:
    return rendering.page(call, "sign_in.html")


@routes.add("POST /sign-in", Audience.ANYONE, load=Load.LIGHT)
def sign_in(call: Call) -> web.Response:
    site = call.site
    if not site.token or not same_secret(call.field("token"), site.token):
        return rendering.page(call, "sign_in.html", 401, message="That is not the token.")
    target = call.field("next") if _LOCAL_PATH.fullmatch(call.field("next")) else "/"
    if not f"{target.partition('?')[0]}/".startswith(f"{site.base_path}/"):
        target = site.base_path + target
    response = web.Response(status=303, headers={"Location": target})
    response.set_cookie(
        sessions.COOKIE,
        site.sessions.begin(),
        max_age=sessions.SECONDS,
        path=site.base_path or "/",
        httponly=True,
        samesite="Lax",
        secure=call.request.headers.get("X-Forwarded-Proto") == "https",
    )
    return response


@routes.add("POST /sign-out", Audience.ANYONE, load=Load.LIGHT)
def sign_out(call: Call) -> web.Response:
    call.site.sessions.end(call.request.cookies.get(sessions.COOKIE, ""))
    headers = {"Location": f"{call.site.base_path}/", "Clear-Site-Data": '"cache"'}
    response = web.Response(status=303, headers=headers)
    response.del_cookie(sessions.COOKIE, path=call.site.base_path or "/")
    return response
