"""Turns each kind of query region into descriptors."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from PIL import Image

from intarsia.domain import features, queries, rasters
from intarsia.domain.codes import Layout
from intarsia.domain.features import Array
from intarsia.domain.rasters import Raster
from intarsia.errors import require, require_range
from intarsia.imaging.color import hex_to_lab
from intarsia.v1.analysis_pb2 import Analysis, Description, Feature, LabelMap, Point
from intarsia.v1.matching_pb2 import Probe
from intarsia.v1.query_pb2 import Box, Paint, QueryRegion, Thing

DescribeMasks = Callable[[list[LabelMap]], Sequence[Description]]

_WITHIN_BOX, _FILLS_BOX = 0.8, 0.15
# The difference in sRGB that counts as much as the picture's width.
_COLOR_SPAN = 400
# Large areas of photos are seldom more vivid than this, nor lighter if they have a colour.
_SCENERY_CHROMA, _SCENERY_LIGHTNESS = 30, 80
_SMOOTH = 1, 0.4, 0, 0


def needs_pixels(regions: Sequence[QueryRegion]) -> bool:
    """Whether any region may have to be described afresh."""
    parts = [region for region in regions if queries.kind_of(region) == queries.PART]
    is_drawn = any(region.WhichOneof("shape") in ("box", "joined") for region in parts)
    return is_drawn or len({region.unwanted for region in parts}) > 1


def probes_for(
    regions: Sequence[QueryRegion],
    example: Analysis | None,
    layout: Layout,
    describe: DescribeMasks,
    describe_text: Callable[[str], Feature],
    picture: Callable[[], Image.Image],
) -> tuple[list[Probe], list[int]]:
    """A probe for each region, and the example's region that it selects, or 0. Codes are packed."""
    probes, numbers = [Probe() for _ in regions], [0] * len(regions)
    masks: dict[int, Raster] = {}
    for index, region in enumerate(regions):
        field, shape = f"regions[{index}]", region.WhichOneof("shape")
        require(shape, field, "needs one of at, region, box, joined, paint or thing")
        if shape == "paint":
            probes[index] = Probe(features=[*_surface(region.paint), *_place(region.paint)])
            continue
        if shape == "thing":
            words = describe_text(region.thing.text)
            probes[index] = Probe(features=_place(region.thing), words=words)
            continue
        require(example, field, "needs an example image")
        assert example is not None
        labels, count = rasters.labels_of(example.label_map, "analysis.label_map")
        require(count == example.description.region_count, "analysis", "its parts do not agree")
        if shape == "box":
            masks[index] = _box_mask(region.box, labels)
        elif shape == "joined":
            chosen = [rasters.region_at(labels, at.x, at.y) for at in region.joined.at]
            masks[index] = np.isin(labels, chosen).astype(np.uint8)
        else:
            number = region.region or rasters.region_at(labels, region.at.x, region.at.y)
            require_range(number, f"{field}.region", 1, count)
            probes[index], numbers[index] = _row(layout, example.description, number), number
    if example and needs_pixels(regions):
        labels, _ = rasters.labels_of(example.label_map, "analysis.label_map")
        selected = {i: (labels == n).astype(np.uint8) for i, n in enumerate(numbers) if n}
        masks |= _parted(regions, masks | selected, picture)
    if masks:
        descriptions = describe([rasters.to_label_map(mask) for mask in masks.values()])
        for index, description in zip(masks, descriptions, strict=True):
            probes[index] = _row(layout, description, 1)
    return probes, numbers


def _parted(
    regions: Sequence[QueryRegion], masks: Mapping[int, Raster], picture: Callable[[], Image.Image]
) -> dict[int, Raster]:
    """New masks where a wanted and a ruled-out one overlap, as a mare and her foal in one region.

    Of two points, each keeps what is nearer to it in place and colour. Otherwise the smaller mask
    keeps what they share.
    """
    changed: dict[int, Raster] = {}
    for one, other in itertools.permutations(masks, 2):
        own, theirs = changed.get(one, masks[one]), masks[other]
        if regions[one].unwanted == regions[other].unwanted or not (own & theirs).any():
            continue
        if regions[one].HasField("at") and regions[other].HasField("at"):
            rgb = np.asarray(picture().resize(own.shape[::-1], Image.Resampling.BOX), np.float32)
            near, far = (_apart(rgb, regions[index].at) for index in (other, one))
            theirs = (near < far).astype(np.uint8)
        elif theirs.sum() >= masks[one].sum():
            continue
        if (rest := own & (theirs == 0)).any():
            changed[one] = rest
    return changed


def _apart(rgb: Array, at: Point) -> Array:
    """Each pixel's distance from a point."""
    x, y, (rows, columns) = (
        int(at.x * rgb.shape[1]),
        int(at.y * rgb.shape[0]),
        np.indices(rgb.shape[:2]),
    )
    color = np.median(rgb[max(0, y - 2) : y + 3, max(0, x - 2) : x + 3], axis=(0, 1))
    distances: Array = np.hypot(rows - y, columns - x) / rgb.shape[1]
    distances += np.linalg.norm(rgb - color, axis=2) / _COLOR_SPAN
    return distances


def _row(layout: Layout, description: Description, number: int) -> Probe:
    """Packed codes end with the rows of the regions."""
    packed, width = description.packed, layout.regions.width
    start = len(packed) - (description.region_count - number + 1) * width
    return Probe(codes=packed[start : start + width])


def _box_mask(box: Box, labels: Raster) -> Raster:
    """What a box is drawn around: the regions that lie in it, without the background behind them.

    Where those fill little of it, the regions have missed the thing, and all of the box counts.
    """
    height, width = labels.shape
    rows = slice(min(int(box.y0 * height), height - 1), max(1, math.ceil(box.y1 * height)))
    columns = slice(min(int(box.x0 * width), width - 1), max(1, math.ceil(box.x1 * width)))
    boxed, areas = labels[rows, columns], np.bincount(labels.ravel())
    is_within = np.bincount(boxed.ravel(), minlength=len(areas)) >= _WITHIN_BOX * areas
    thing, mask = is_within[boxed], np.zeros_like(labels)
    mask[rows, columns] = thing if thing.mean() >= _FILLS_BOX else 1
    return mask


def _surface(paint: Paint) -> list[Feature]:
    lab = hex_to_lab(paint.color)
    if not paint.loose:
        return [Feature(name=features.COLOR_MEAN, values=lab.tolist())]
    if chroma := math.hypot(*lab[1:]):
        lab[1:] *= math.tanh(chroma / _SCENERY_CHROMA) * _SCENERY_CHROMA / chroma
        lab[0] -= max(0, lab[0] - _SCENERY_LIGHTNESS) * min(1, chroma / _SCENERY_CHROMA)
    return [
        Feature(name=features.COLOR_MEAN, values=lab.tolist()),
        Feature(name=features.TENSOR, values=_SMOOTH),
    ]


def _place(shape: Paint | Thing) -> list[Feature]:
    given = []
    if shape.HasField("at"):
        given.append(Feature(name=features.CENTER, values=[shape.at.x, shape.at.y]))
    if shape.HasField("share"):
        given.append(Feature(name=features.AREA, values=[shape.share]))
    return given
