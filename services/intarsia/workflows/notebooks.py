"""Shows replies in a notebook as thumbnails with outlines.

A reply is a plain protobuf message, which can hold no client. So its class asks the clients that
have searched in this process for the thumbnails, and only when a notebook wants them.
"""

import base64
import contextlib
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from html import escape
from typing import Any

from intarsia.errors import IntarsiaError
from intarsia.rpc.protocols import Catalog
from intarsia.v1.catalog_pb2 import GetImageRequest
from intarsia.v1.query_pb2 import Hit, SearchResponse
from intarsia.workflows.rows import file_name_of

_MOST_SHOWN, _HEIGHT = 60, 140
_COLORS = "#ff5c86 #00b8e6 #ffb800 #2ecc71 #c07aff #ff7a1a #6b93ff #b5e000".split()  # noqa: SIM905


@dataclass(eq=False)
class Reach:
    """A client's Catalog while it is open, and a way to open it again afterwards."""

    catalog: Catalog | None
    reopen: Callable[[], AbstractContextManager[Catalog]]


_recent: deque[Reach] = deque(maxlen=8)


def offer(reach: Reach) -> None:
    """Note a way to a collection that has just been searched."""
    if reach not in list(_recent):
        _recent.appendleft(reach)


def html_of(hits: Sequence[Hit]) -> str:
    tiles: dict[str, str] = {}
    for reach in list(_recent):
        with contextlib.suppress(IntarsiaError, OSError):
            if lacking := [hit for hit in hits[:_MOST_SHOWN] if hit.image.id not in tiles]:
                with (
                    contextlib.nullcontext(reach.catalog)
                    if reach.catalog
                    else reach.reopen() as catalog
                ):
                    tiles.update((hit.image.id, _picture(hit, catalog)) for hit in lacking)
    figures = "".join(
        f'<figure style="margin:0">{tiles.get(hit.image.id, "")}'
        f"<figcaption>{escape(_caption(hit))}</figcaption></figure>"
        for hit in hits[:_MOST_SHOWN]
    )
    more = f"<p>and {len(hits) - _MOST_SHOWN} more</p>" if len(hits) > _MOST_SHOWN else ""
    return f'<div style="display:flex;flex-wrap:wrap;gap:8px">{figures or "No hits"}</div>{more}'


def _caption(hit: Hit) -> str:
    names = [*(item.id for item in hit.items), *map(file_name_of, hit.image.locations)]
    return f"{hit.score:.2f} {next(filter(None, names), hit.image.id)[:40]}"


def _picture(hit: Hit, catalog: Catalog) -> str:
    request = GetImageRequest(id=hit.image.id, thumbnail=True, regions=bool(hit.matches))
    view = catalog.get_image(request)
    outlines = {region.number: region.outline for region in view.regions}
    drawn = [(m.query_region, outlines.get(m.region, m.outline)) for m in hit.matches]
    polygons = "".join(
        f'<polygon points="{" ".join(f"{v:.3f}" for v in ring.xy)}" stroke="{_COLORS[part]}" '
        'fill="none" stroke-width="2.5" vector-effect="non-scaling-stroke"/>'
        for part, outline in (*drawn, (0, hit.place))
        for ring in outline.rings
    )
    jpeg = base64.b64encode(view.analysis.thumbnail).decode()
    width = round(_HEIGHT * hit.image.width / max(1, hit.image.height))
    return (
        f'<div style="position:relative;width:{width}px;height:{_HEIGHT}px">'
        f'<img src="data:image/jpeg;base64,{jpeg}" alt="" style="width:100%;height:100%">'
        '<svg viewBox="0 0 1 1" preserveAspectRatio="none" '
        f'style="position:absolute;inset:0;width:100%;height:100%">{polygons}</svg></div>'
    )


def _teach(kind: Any, hits_of: Callable[[Any], Sequence[Hit]]) -> None:
    kind._repr_html_ = lambda self: html_of(hits_of(self))
    kind._repr_pretty_ = lambda self, printer, _: printer.text(
        "\n".join(map(_caption, hits_of(self))) or "No hits"
    )


_teach(SearchResponse, lambda reply: reply.hits)
_teach(Hit, lambda hit: [hit])
