"""URLs in one canonical form, and the rule for which addresses may be called."""

import ipaddress
import re
from collections.abc import Iterable

from w3lib.url import safe_url_string
from yarl import URL

from intarsia.errors import InvalidArgument

_MAX_LENGTH = 2000
_PAGE_TYPES = ("text/html", "application/xhtml+xml")
_BEFORE_QUERY = re.compile(r"[^?#]*")
# Not from `mimetypes`, which knows more with each Python, and so would lose such pages as `.php`.
_NO_PAGES = frozenset(
    "7z aac ai aif apk avi bin bz2 cr2 cr3 css csv deb dll dmg dng doc docx eps epub exe flac gz "  # noqa: SIM905
    "ico ics iso jar js json m4a m4v mkv mov mp3 mp4 mpeg mpg msi nef odp ods odt ogg ogv otf pdf "
    "ppt pptx ps rar rpm rss rtf svg swf tar tgz tsv ttf vcf wasm wav webm wmv woff woff2 xls xlsx "
    "xml xz zip".split()
)
_NOT_PUBLIC = tuple(
    map(ipaddress.ip_network, ("192.0.0.0/24", "::/96", "64:ff9b:1::/48", "fec0::/10"))
)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def absolute(reference: str, base: URL | None = None, encoding: str = "utf-8") -> URL | None:
    """The http(s) URL that a reference means, without fragment or password; else None."""
    if len(reference) > _MAX_LENGTH:
        return None
    try:
        # As browsers have it: before the query a backslash is a slash, and the query is sent in its
        # page's encoding.
        reference = _BEFORE_QUERY.sub(lambda start: start[0].replace("\\", "/"), reference, 1)
        url = URL(safe_url_string(reference, encoding), encoded=True)
        url = base.join(url) if base else url
        if url.scheme not in ("http", "https") or not url.host:
            return None
        origin = URL(str(url.origin()))
        path = origin.join(URL.build(path=url.raw_path, encoded=True)).raw_path
        query = f"?{url.raw_query_string}" if url.raw_query_string else ""
    except ValueError, UnicodeError:
        return None
    text = f"{origin}{path}{query}"
    return URL(text, encoded=True) if len(text) <= _MAX_LENGTH else None


def named(text: str, field: str) -> URL:
    """A URL that a user gave; InvalidArgument unless it is http(s)."""
    url = absolute(text)
    if url is None:
        raise InvalidArgument(f"{field}: must be an http or https URL, not {text[:200]!r}")
    return url


def endpoint(url: URL) -> tuple[str, int]:
    """The host and port that a request goes to."""
    return url.raw_host or "", url.port or 0


def allowed_endpoints(names: Iterable[str]) -> set[tuple[str, int]]:
    """Those of `--allow-private`."""
    return {endpoint(named(f"http://{name}", "--allow-private")) for name in names}


def may_refer(page: URL, target: URL) -> bool:
    """Whether a request may name the page that led to it: within its site, and as secure."""
    is_within = f".{site_of(target)}".endswith(f".{site_of(page)}")
    return is_within and not (page.scheme == "https" and target.scheme == "http")


def family_of(url: URL) -> str:
    """The same for pages that one template makes, such as the days of a calendar."""
    *folders, name = url.raw_path.split("/")
    last = f"{name}?{sorted(set(url.query))[:2]}" if url.raw_query_string else ""
    return re.sub(r"\d\w*", "0", "/".join([*folders[:4], last]))


def site_of(url: URL) -> str:
    """The same for http and https, and with or without `www.`."""
    port = "" if url.is_default_port() else f":{url.port}"
    return (url.raw_host or "").removeprefix("www.") + port


def may_be_page(url: URL) -> bool:
    """False for a link that ends like a download, a video or a drawing."""
    return url.suffix[1:].lower() not in _NO_PAGES


def is_page_type(media_type: str) -> bool:
    return media_type in _PAGE_TYPES


def is_public(address: str) -> bool:
    """Whether an IP address is on the open internet, whatever IPv6 wrapping it has."""
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        inner = ip.ipv4_mapped or ip.sixtofour
        ip = inner or (ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF) if ip in _NAT64 else ip)
    return ip.is_global and not ip.is_multicast and not any(ip in net for net in _NOT_PUBLIC)
