"""The proxy that the environment names. It does the connecting, so addresses are judged first."""

import asyncio
import socket
import urllib.request

from yarl import URL

from intarsia.sources.web import urls

_LOCAL_NAMES = ".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa", ".svc"


def proxy_for(url: URL) -> str | None:
    """By `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`."""
    proxy = urllib.request.getproxies().get(url.scheme)
    if not proxy or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def is_public(url: URL) -> bool:
    """On a closed network only the proxy can look a name up. Then its form has to tell."""
    host = (url.raw_host or "").rstrip(".")
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except socket.gaierror:
        ending = host.rpartition(".")[2]
        return "." in host and ending[:1].isalpha() and not host.endswith(_LOCAL_NAMES)
    return all(urls.is_public(str(address[0])) for *_, address in found)
