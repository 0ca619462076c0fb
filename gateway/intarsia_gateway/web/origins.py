"""The other sites whose pages may search. Whatever they send, they are visitors."""

from collections.abc import Collection

from aiohttp import web
from yarl import URL

from intarsia.errors import require

# What a page loads by a tag, which sends no Origin.
_EMBEDDED = "/thumbnail", "/embed.js"
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Content-Type",
    "Access-Control-Allow-Private-Network": "true",
    "Access-Control-Max-Age": "600",
}


def checked(given: str) -> str:
    """An origin as browsers send it."""
    origin = _origin_of(given)
    is_bare = origin and "*" not in given and URL(given).path_qs == "/"
    require(is_bare, "--allow-origin", f"must be like https://shop.example, not {given[:100]!r}")
    return origin


def named_in(request: web.Request, allowed: Collection[str]) -> str:
    """The allowed origin whose page made this request, if one did."""
    if not allowed:
        return ""
    headers = request.headers
    origin = headers.get("Origin", "")
    if not origin and request.path.endswith(_EMBEDDED):
        origin = _origin_of(headers.get("Referer", ""))
    is_own = headers.get("Sec-Fetch-Site") == "same-origin" or origin.endswith(f"//{request.host}")
    return origin if origin in allowed and not is_own else ""


def is_open_to_them(request: web.Request) -> bool:
    return "/api/v1/" in request.path or request.path.endswith(_EMBEDDED)


def headers_for(request: web.Request, origin: str) -> dict[str, str]:
    """Credentials are never allowed, so a browser sends none."""
    shared = {"Access-Control-Allow-Origin": origin, "Cross-Origin-Resource-Policy": "cross-origin"}
    return shared | _PREFLIGHT if request.method == "OPTIONS" else shared


def _origin_of(url: str) -> str:
    try:
        parsed = URL(url)
        port = "" if parsed.is_default_port() else f":{parsed.port}"
    except ValueError:
        return ""
    is_web = parsed.scheme in ("http", "https") and parsed.host
    return f"{parsed.scheme}://{parsed.host_subcomponent}{port}" if is_web else ""
