"""Hands picked pictures over. The browser keeps the selection, and sends its ids."""

import asyncio
import io
from collections.abc import AsyncIterator, Iterator
from typing import IO

from aiohttp import web

from intarsia.domain.batches import batched
from intarsia.domain.ids import is_image_id
from intarsia.domain.limits import MAX_PICKED
from intarsia.domain.locations import shown
from intarsia.errors import require
from intarsia.v1.collection_pb2 import Filter, Image, ListImagesRequest
from intarsia.workflows import handing, rows
from intarsia.workflows.known import with_all_locations
from intarsia_gateway.web import api, rendering
from intarsia_gateway.web.site import Audience, Call, Routes

routes = Routes()


@routes.add("POST /selection", Audience.SEARCHERS)
def review(call: Call) -> web.Response:
    (images, gone), status = _picked(call), api.status(call)
    paths, missing = [], list(map(_gone, gone))
    for image in images if call.is_trusted else ():
        path = next(call.site.originals.paths(image, status.sources), None)
        paths.append(shown(path) if path else next((at.address for at in image.locations), ""))
        missing += [] if path else [handing.why_out_of_reach(image)]
    values = {
        "images": images,
        "gone": gone,
        "paths": list(filter(None, paths)),
        "missing": missing,
    }
    return rendering.page(call, "selection.html", status=call.visible(status), **values)


@routes.add("POST /selection.csv", Audience.SEARCHERS)
def table(call: Call) -> web.Response:
    rows.write_csv(rows.rows(_picked(call)[0]), text := io.StringIO())
    # Without the byte-order mark, Excel takes it for the system's old encoding.
    return _download(text.getvalue().encode("utf-8-sig"), "text/csv; charset=utf-8", "csv")


@routes.add("POST /selection.zip", Audience.OWNER)
def archive(call: Call) -> web.Response:
    (images, gone), sources = _picked(call), api.status(call).sources

    def original(image: Image) -> tuple[IO[bytes], str] | None:
        return call.site.originals.open(with_all_locations(call.catalog, image), sources)

    pieces = handing.zipped(images, original, map(_gone, gone))
    return _download(_off_the_loop(pieces), "application/zip", "zip")


def _picked(call: Call) -> tuple[list[Image], list[str]]:
    """The images in the order of picking, and the ids that the collection no longer has."""
    ids = list(dict.fromkeys(" ".join(call.fields.get("picked", ())).split()))
    require(0 < len(ids) <= MAX_PICKED, "selection", f"pick from 1 to {MAX_PICKED:,} pictures")
    require(all(map(is_image_id, ids)), "selection", "holds something that is no picture")
    requests = (
        ListImagesRequest(filter=Filter(image_ids=some), page_size=len(some))
        for some in batched(ids)
    )
    found = {i.id: i for r in requests for i in call.visible(call.catalog.list_images(r)).images}
    return [found[i] for i in ids if i in found], [i for i in ids if i not in found]


def _gone(image_id: str) -> str:
    return f"Picture {image_id[:8]}: it is no longer in the collection"


def _download(body: bytes | AsyncIterator[bytes], media_type: str, suffix: str) -> web.Response:
    headers = {
        "Content-Type": media_type,
        "Content-Disposition": f'attachment; filename="pictures.{suffix}"',
        # Or nginx would gather all of it on its disk.
        "X-Accel-Buffering": "no",
    }
    return web.Response(body=body, headers=headers)


async def _off_the_loop(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
        yield piece
