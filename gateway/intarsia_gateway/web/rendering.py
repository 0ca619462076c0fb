"""Jinja templates, autoescaped, and the files that pages load."""

import functools
import hashlib
import mimetypes
from importlib import resources
from typing import Any
from urllib.parse import urlencode

import jinja2
from aiohttp import web

from intarsia.domain import dates, limits, methods, wording
from intarsia.domain.locations import is_web_url
from intarsia.imaging.formats import FORMATS
from intarsia_gateway.forms import drawing, facets, fields, notices, sentences
from intarsia_gateway.web import filtering, painting, phrases
from intarsia_gateway.web.site import Call

# Never repeated in a link: one is large, and the others belong to one request.
_UNLINKED = ("analysis", "part", "token", "url", "page_token", "page")


@functools.cache
def static_files() -> dict[str, tuple[bytes, str]]:
    """By name: each file's bytes and media type."""
    files = sorted((resources.files(__package__) / "static").iterdir(), key=lambda f: f.name)
    return {
        f.name: (f.read_bytes(), mimetypes.types_map[f.name[f.name.rfind(".") :]]) for f in files
    }


@functools.cache
def _static_version() -> str:
    """One for all the files, so that scripts can import each other by their plain names."""
    return hashlib.sha256(b"".join(data for data, _ in static_files().values())).hexdigest()[:8]


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals.update(
        phrases=phrases,
        wording=wording,
        notices=notices,
        facets=facets,
        methods=methods,
        formats=FORMATS,
        places=sentences.PLACES,
        anywhere=fields.ANYWHERE,
        filtering=filtering,
        palette=painting.PALETTE,
        limits=limits,
        origins=dates.ORIGINS,
    )
    environment.filters.update(
        path=drawing.svg_path, count="{:,}".format, with_code=phrases.with_code
    )
    environment.tests.update(web_url=is_web_url)
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def page(call: Call, template: str, http_status: int = 200, /, **values: Any) -> web.Response:
    """A template as a response. Messages in `values` must have passed `call.visible`."""
    base = call.site.base_path

    def link(path: str, keep: bool = False, **changes: object) -> str:
        """A URL of this site; with `keep`, it carries this request's fields too."""
        own = {n: v for n, v in call.fields.items() if keep and n not in _UNLINKED and any(v)}
        query = {name: value for name, value in {**own, **changes}.items() if value}
        return f"{base}{path}{'?' if query else ''}{urlencode(query, doseq=True, safe=',:')}"

    def static(name: str) -> str:
        return f"{base}/static/{_static_version()}/{name}"

    kept = filtering.kept(call)
    # `onward` ends a link that searches on.
    onward = f"&{urlencode(kept, safe=',:')}" if kept else ""
    values = {"message": "", "status": None, "kept": kept, "onward": onward, **values}
    text = render(template, call=call, base=base, link=link, static=static, **values)
    return web.Response(text=text, status=http_status, content_type="text/html")
