"""Finds the pages and pictures of a sitemap, or of an RSS or Atom feed."""

import gzip
import io
import zlib
from collections.abc import Iterator

from lxml import etree
from yarl import URL

from intarsia.imaging.formats import has_picture_suffix
from intarsia.sources.web import urls
from intarsia.sources.web.fetcher import Refused
from intarsia.sources.web.pages import MAX_REFERENCES, Contents, tidy

MAX_SITEMAP_BYTES = 52_428_800
_ENTRIES = "{*}url", "{*}sitemap", "{*}item", "{*}entry"


def read_sitemap(url: URL, data: bytes) -> Contents:
    """A sitemap may be an index of others, and gzipped or plain text."""
    contents = Contents(is_answer=True)
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_SITEMAP_BYTES + 1)
        if len(data) > MAX_SITEMAP_BYTES:
            raise Refused("the sitemap unpacks to more than 50 MB")
        if data.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"http"):
            lines = data.decode("utf-8-sig", "replace").split()[:MAX_REFERENCES]
            contents.pages = [str(page) for page in map(urls.absolute, lines) if page]
            return contents
        options = {"resolve_entities": False, "no_network": True, "recover": True}
        entries = etree.iterparse(io.BytesIO(data.lstrip()), tag=_ENTRIES, **options)  # type: ignore[call-overload]
        for _, (_, entry) in zip(range(MAX_REFERENCES), entries, strict=False):
            if page := urls.absolute(_page_of(entry) or "mailto:", url):
                is_index = etree.QName(entry).localname == "sitemap"
                (contents.sitemaps if is_index else contents.pages).append(str(page))
                for reference, words in _pictures_of(entry):
                    if target := urls.absolute(reference or "mailto:", url):
                        contents.images.append((str(target), str(page), tidy(words or "")))
            entry.clear()
    except (etree.XMLSyntaxError, OSError, EOFError, zlib.error) as error:
        raise Refused(f"the sitemap is damaged: {error}") from None
    return contents


def _page_of(entry: etree._Element) -> str | None:
    links = (
        link for link in entry.iterfind("{*}link") if link.get("rel", "alternate") == "alternate"
    )
    return entry.findtext("{*}loc") or next((link.get("href") or link.text for link in links), None)


def _pictures_of(entry: etree._Element) -> Iterator[tuple[str | None, str | None]]:
    for image in entry.iterfind("{*}image"):
        yield image.findtext("{*}loc"), image.findtext("{*}caption") or image.findtext("{*}title")
    for media in entry.iter("{*}enclosure", "{*}content", "{*}link"):
        reference = media.get("url") or (media.get("rel") == "enclosure" and media.get("href"))
        kind = media.get("type") or media.get("medium") or ""
        if reference and (kind.startswith("image") or has_picture_suffix(reference)):
            yield reference, entry.findtext("{*}title")
