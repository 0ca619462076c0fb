"""What people mean by paint: a click fills its part of the canvas, and colours are from memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from intarsia.v1.query_pb2 import Paint, Query

PALETTE = {
    "Sky": "#6fa0d8", "Sea": "#2f7fb0", "Grass": "#5c8a3a", "Forest": "#2f4a26",
    "Sand": "#e0cfa8", "Earth": "#7a5a3c", "Stone": "#8d8b86", "Snow": "#eef1f5",
    "Night": "#14161c", "Sunset": "#e8873a", "Red": "#c0281e", "Yellow": "#e8c530",
}  # fmt: skip

_CELLS = np.mgrid[0.0125:1:0.025, 0.0125:1:0.025].reshape(2, -1).T
# A click takes the cells nearest to it, as far as this. A lone one is a subject, and no backdrop.
_REACH, _LONE_REACH = 0.5, 0.31
# Something else always lies between.
_FILLED = 0.85
# From this share, one of several paints is scenery.
_SCENERY = 0.15


class Blob(NamedTuple):
    """How to draw a paint: its centre, half its width and height, and the share it covers."""

    x: float
    y: float
    across: float
    down: float
    share: float


def blobs_of(paints: Sequence[Paint], texts: Sequence[str] = ()) -> list[Blob]:
    """For placed paints. `texts` are their fields, of which a stroke's has its corners."""
    centres = np.array([[paint.at.x, paint.at.y] for paint in paints]).reshape(-1, 2)
    apart = np.linalg.norm(_CELLS[:, None] - centres, axis=2)
    blobs = []
    for index, paint in enumerate(paints):
        share, corners = paint.share, texts[index].split(",")[1:] if texts else []
        across = down = (share / np.pi) ** 0.5
        if len(corners) == 4:
            across, down = np.ptp(np.array(corners, float).reshape(2, 2), axis=0) / 2
        elif not paint.HasField("share"):
            reach = _REACH if len(paints) > 1 else _LONE_REACH
            own = _CELLS[apart[:, index] <= np.minimum(apart.min(axis=1), reach)]
            share = _FILLED * max(1, len(own)) / len(_CELLS)
            across, down = 2 * own.std(axis=0) + 0.01 if len(own) else (0.02, 0.02)
        blobs.append(Blob(paint.at.x, paint.at.y, across, down, share))
    return blobs


def fill_in(query: Query, is_exact: bool) -> None:
    """Give clicks their sizes, and take scenery loosely."""
    if placed := [region.paint for region in query.regions if region.paint.HasField("at")]:
        for paint, blob in zip(placed, blobs_of(placed), strict=True):
            paint.share = blob.share
            paint.loose = not is_exact and len(placed) > 1 and blob.share >= _SCENERY
