"""Keeps other web sites, and callers without the token, away from the collection."""

import ipaddress
from urllib.parse import urlsplit

from aiohttp import web

from intarsia.errors import PermissionDenied, Unauthenticated
from intarsia.rpc.admission import is_loopback, same_secret
from intarsia_gateway.web import origins, sessions
from intarsia_gateway.web.site import Audience, Site

SAFE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self' data:; style-src 'self'; script-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def admit(site: Site, request: web.Request, audience: Audience) -> bool:
    """Raise unless the request may go on. Returns whether the caller may see everything."""
    if not _is_our_name(site, _host_in(f"//{request.host}")):
        raise PermissionDenied("Host: not a name of this server; add it with --allowed-host")
    if origins.named_in(request, site.allowed_origins):
        if audience is Audience.OWNER or not origins.is_open_to_them(request):
            raise PermissionDenied("Origin: another site may only search, through the API")
        return False
    if request.method not in ("GET", "HEAD") and _is_cross_site(site, request):
        raise PermissionDenied("Origin: requests from other sites are refused")
    if site.token:
        has_token = same_secret(request.headers.get("Authorization", ""), f"Bearer {site.token}")
        is_trusted = has_token or site.sessions.is_open(request.cookies.get(sessions.COOKIE, ""))
    else:
        is_trusted = not site.public
    is_open = audience is Audience.ANYONE or (site.public and audience is Audience.SEARCHERS)
    if not (is_trusted or is_open or site.token):
        raise PermissionDenied("everyone is a visitor, since this server has --public but no token")
    if not (is_trusted or is_open):
        raise Unauthenticated("token: missing or wrong; send `Authorization: Bearer TOKEN`")
    return is_trusted


def _host_in(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""


def _is_allowed(site: Site, host: str) -> bool:
    return any(host == _host_in(f"//{name}") for name in site.allowed_hosts)


def _is_our_name(site: Site, host: str) -> bool:
    if is_loopback(host) or _is_allowed(site, host):
        return True
    try:
        # Only a name can be rebound to this server; an address is whatever it is.
        return bool(ipaddress.ip_address(host)) and not site.on_loopback
    except ValueError:
        return False


def _is_cross_site(site: Site, request: web.Request) -> bool:
    fetch_site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if fetch_site:
        return fetch_site not in ("same-origin", "none")
    if origin is None or origin.partition("://")[2].lower() == request.host.lower():
        return False
    # A reverse proxy may have put our own address in Host.
    return not (is_loopback(_host_in(f"//{request.host}")) and _is_allowed(site, _host_in(origin)))
