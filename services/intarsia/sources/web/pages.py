"""Finds the links and pictures of an HTML page or a style sheet."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from lxml import etree
from w3lib.encoding import html_to_unicode
from yarl import URL

from intarsia.imaging.formats import FORMATS, has_picture_suffix
from intarsia.sources.web import styles, urls
from intarsia.sources.web.fetcher import AGENT
from intarsia.sources.web.politeness import robot_rules

MAX_REFERENCES = 50_000
_MAX_TEXT = 500
# Twice the working size: enough to analyse, and to be worth a click.
_SUITABLE_WIDTH = 768
_SOURCES = ("data-src", "data-lazy-src", "data-original", "data-lazy", "src")
_SOURCE_SETS = ("data-srcset", "data-lazy-srcset", "srcset")
_PREVIEWS = ("og:image", "og:image:url", "twitter:image")
_REFRESH = re.compile(r"url\s*=\s*[\x22\x27]?([^\x22\x27]+)", re.IGNORECASE)
_DECODABLE = {"", *(media_type for plugin, media_type, _ in FORMATS.values() if plugin)}
_FEEDS = "application/rss+xml", "application/atom+xml"
_BACKGROUNDS = "data-bg", "data-background-image"
# As HTML has it, a candidate's URL may hold commas, though not at its end.
_CANDIDATE = re.compile(r"([^\s,](?:\S*[^\s,])?)(?:,|\s+([^,]*)|$)")


@dataclass
class Contents:
    """What a page, sitemap or style sheet offers."""

    title: str = ""
    # False if it forbids indexing its pictures.
    indexable: bool = True
    pages: list[str] = field(default_factory=list)
    sitemaps: list[str] = field(default_factory=list)
    styles: list[str] = field(default_factory=list)
    # False for what stands in where nothing could be read.
    is_answer: bool = False
    # It answered 404 or 410.
    is_gone: bool = False
    # Each picture's URL, its page's URL, and its alternative text.
    images: list[tuple[str, str, str]] = field(default_factory=list)


def read_page(
    url: URL,
    data: bytes,
    content_type: str,
    robot_headers: Iterable[str],
    session_ids: Collection[str] = (),
) -> Contents:
    """The contents of an HTML page, as far as its robots rules offer them."""
    encoding, text = html_to_unicode(content_type, data)
    found = _PageEvents()
    # Events and no tree, so that neither time nor depth depends on how the tags nest.
    parser = etree.HTMLParser(target=found, encoding="utf-8", huge_tree=True)  # type: ignore[call-overload]
    etree.fromstring(text.encode() or b" ", parser)
    rules = robot_rules([*robot_headers, *found.robot_tags])
    base = urls.absolute(found.base or "", url) or url
    encoding = "utf-8" if encoding.startswith("utf") else encoding
    pages: dict[str, None] = {}
    alts: dict[str, str] = {}
    css = read_style(base, "".join(found.css), str(url))
    for reference, is_link, alt in found.references[:MAX_REFERENCES]:
        target = urls.absolute(_without(session_ids, reference), base, encoding)
        if not target or (is_link and "nofollow" in rules):
            continue
        if has_picture_suffix(target.path) or not (is_link or target.suffix.lower() == ".svg"):
            alts[str(target)] = alts.get(str(target)) or tidy(alt)
        elif is_link and urls.may_be_page(target):
            pages[str(target)] = None
    return Contents(
        title=tidy("".join(found.title)),
        indexable=not rules & {"noindex", "noimageindex"},
        pages=list(pages),
        images=[
            (i, str(url), alt) for i, alt in ({i: "" for i, _, _ in css.images} | alts).items()
        ],
        sitemaps=[] if "nofollow" in rules else _resolved(found.feeds, base),
        styles=[*_resolved(found.sheets, base), *css.styles],
        is_answer=True,
    )


def read_style(url: URL, css: str, page: str = "") -> Contents:
    found = list(itertools.islice(styles.references(css), MAX_REFERENCES))
    pictures = _resolved((text for text, is_import in found if not is_import), url)
    return Contents(
        images=[(picture, page, "") for picture in pictures if _may_be_picture(picture)],
        styles=_resolved((text for text, is_import in found if is_import), url),
        is_answer=True,
    )


def _may_be_picture(url: str) -> bool:
    return urls.may_be_page(URL(url, encoded=True))


def _resolved(references: Iterable[str], base: URL) -> list[str]:
    found = (urls.absolute(text, base) for text in references if _is_real(text) and text[0] != "#")
    return list(dict.fromkeys(str(url) for url in found if url))


def _without(session_ids: Collection[str], reference: str) -> str:
    """A site that has yet to see its cookie again puts the session in every link."""
    for session in (session for session in session_ids if session in reference):
        own = rf"[\w-]{{1,40}}={re.escape(session)}"
        reference = re.sub(rf"(?<=[?&]){own}&|[?&;]{own}(?![\w-])", "", reference)
    return reference


def candidates(srcset: str) -> Iterator[tuple[float, str]]:
    """Each URL of a `srcset` with its width. A density counts as that many working images."""
    for reference, descriptor in _CANDIDATE.findall(srcset):
        size = re.match(r"(\d{0,9}\.?\d{1,9})([wx])", descriptor) or ("", "1", "x")
        yield float(size[1]) * (1 if size[2] == "w" else _SUITABLE_WIDTH / 2), reference


def tidy(text: str) -> str:
    return " ".join(text[: 20 * _MAX_TEXT].split())[:_MAX_TEXT]


class _PageEvents:
    """Collects from lxml's parser events."""

    def __init__(self) -> None:
        self.base: str | None = None
        self.title: list[str] = []
        self.robot_tags: list[str] = []
        # The reference, whether it is a link, and its alternative text.
        self.references: list[tuple[str, bool, str]] = []
        self.css: list[str] = []
        self.sheets: list[str] = []
        self.feeds: list[str] = []
        self._in_style = False
        self._titles_seen = 0
        self._in_title = False
        self._open_link: int | None = None
        self._picture_sources: list[tuple[float, str]] = []

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        get = attributes.get
        if attributes:
            self._backgrounds(attributes)
        if tag == "style":
            self._in_style = True
            self.css.append("\n")
        elif tag == "link" and get("href"):
            if "stylesheet" in get("rel", "").lower().split():
                self.sheets.append(attributes["href"])
            elif get("type", "").lower() in _FEEDS:
                self.feeds.append(attributes["href"])
        elif tag == "img":
            self._image(attributes)
        elif tag == "source" and get("type", "").lower() in _DECODABLE:
            self._picture_sources += _sizes(attributes)
        elif tag in ("a", "area") and get("href"):
            if "nofollow" not in get("rel", "").lower().split():
                self._open_link = len(self.references) if tag == "a" else None
                self.references.append((attributes["href"], True, get("title", "")))
        elif tag in ("frame", "iframe") and get("src"):
            self.references.append((attributes["src"], True, ""))
        elif tag == "meta" and get("content"):
            name = (get("property") or get("name", "")).lower()
            if name in ("robots", AGENT.lower()):
                self.robot_tags.append(attributes["content"])
            elif get("http-equiv", "").lower() == "refresh":
                self.references += ((to, True, "") for to in _REFRESH.findall(get("content", "")))
            elif name in _PREVIEWS:
                self.references.append((attributes["content"], False, ""))
        elif tag == "base" and self.base is None:
            self.base = get("href")
        elif tag == "title":
            # Later titles belong to drawings within the page.
            self._in_title, self._titles_seen = not self._titles_seen, self._titles_seen + 1

    def end(self, tag: str) -> None:
        self._in_title = self._in_style = False
        if tag == "a":
            self._open_link = None
        elif tag == "picture":
            self._picture_sources = []

    def data(self, text: str) -> None:
        if self._in_title:
            self.title.append(text)
        elif self._in_style:
            self.css.append(text)

    def close(self) -> None:
        pass

    def _backgrounds(self, attributes: Mapping[str, str]) -> None:
        if len(self.references) < MAX_REFERENCES:
            lazy = [attributes[name] for name in _BACKGROUNDS if name in attributes]
            css = ";background:".join([attributes.get("style", ""), *lazy])
            inline = (text for text, _ in styles.references(css))
            found = (*inline, *(text for text in lazy if has_picture_suffix(text)))
            self.references += (
                (text, False, "") for text in found if _is_real(text) and text[0] != "#"
            )

    def _image(self, attributes: Mapping[str, str]) -> None:
        alt = attributes.get("alt", "")
        plain = [attributes[name] for name in _SOURCES if _is_real(attributes.get(name, ""))]
        sizes = [*_sizes(attributes), *self._picture_sources]
        self._picture_sources = []
        if large := [size for size in sizes if size[0] >= _SUITABLE_WIDTH]:
            plain = [min(large, key=lambda size: size[0])[1]]
        elif sizes:
            plain = [max(sizes, key=lambda size: size[0])[1]]
        if plain:
            self.references.append((plain[0], False, alt))
        # A link around a small picture usually leads to the large one.
        if self._open_link is not None and alt:
            self.references[self._open_link] = self.references[self._open_link][0], True, alt


def _sizes(attributes: Mapping[str, str]) -> list[tuple[float, str]]:
    # Beside a lazy source, a plain `srcset` is only the placeholder.
    is_lazy = any(_is_real(attributes.get(name, "")) for name in _SOURCES[:-1])
    names = _SOURCE_SETS[:-1] if is_lazy else _SOURCE_SETS
    srcset = next((attributes[name] for name in names if attributes.get(name)), "")
    return [size for size in candidates(srcset) if _is_real(size[1])]


def _is_real(reference: str) -> bool:
    """False for an inline placeholder, and for a template that a script would fill in."""
    reference = reference.strip()
    return bool(reference) and not reference.startswith("data:") and "{" not in reference
