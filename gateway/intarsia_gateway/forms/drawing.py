"""Outlines as pictures: drawn over an image, or as SVG paths."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from intarsia.v1.analysis_pb2 import Outline

# SVG paths are in whole thousandths of the image's width and height.
PATH_UNITS = 1000
_OVERLAY_SIDE = 768


def overlay(picture: Image.Image, outlines: Iterable[Outline]) -> Image.Image:
    """The picture, enlarged, with each region outlined and numbered."""
    size = np.maximum(np.array(picture.size) * _OVERLAY_SIDE // max(picture.size), 1)
    canvas = picture.resize((int(size[0]), int(size[1])), Image.Resampling.BICUBIC)
    canvas.info.clear()
    draw = ImageDraw.Draw(canvas)
    outlines = list(outlines)
    for color, width in (("black", 4), ("white", 2)):
        for ring in (ring for outline in outlines for ring in outline.rings):
            points = (np.asarray(ring.xy).reshape(-1, 2) * size).ravel().tolist()
            draw.line(points + points[:2], color, width)
    for outline in outlines:
        at = outline.inside.x * size[0], outline.inside.y * size[1]
        style = {"font_size": 18, "stroke_width": 2, "stroke_fill": "black"}
        draw.text(at, str(outline.region), "white", anchor="mm", **style)  # type: ignore[arg-type]
    return canvas


def svg_path(outline: Outline) -> str:
    """A smooth path: each point steers a curve between the middles of its two edges."""
    parts = []
    for ring in outline.rings:
        points = np.asarray(ring.xy).reshape(-1, 2) * PATH_UNITS
        middles = (points + np.concatenate([points[1:], points[:1]])) / 2
        numbers = np.rint(np.concatenate([points, middles], axis=1)).astype(int).ravel().tolist()
        parts.append(f"M{numbers[-2]} {numbers[-1]}Q{' '.join(map(str, numbers))}Z")
    return "".join(parts)
