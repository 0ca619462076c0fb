"""The Segmentation service."""

import functools
import math

import numpy as np

from intarsia import rasters, recipes
from intarsia.errors import require_range
from intarsia.limits import MAX_PAGE, MAX_PICTURES_PER_CALL, MAX_REGIONS
from intarsia.rasters import Raster
from intarsia.v1.analysis_pb2 import Outline, SegmenterParameters
from intarsia.v1.segmentation_pb2 import (
    SegmentRequest,
    SegmentResponse,
    TraceRequest,
    TraceResponse,
)


class SegmentationService:
    """Implements protos/intarsia/v1/segmentation.proto."""

    def segment(self, request: SegmentRequest) -> SegmentResponse:
        require_range(len(request.images), "number of images", 0, MAX_PICTURES_PER_CALL)
        parameters = recipes.completed_segmenter(request.parameters, "parameters")
        response = SegmentResponse()
        for index, pixels in enumerate(request.images):
            labels = _find_regions(rasters.rgb_of(pixels, f"images[{index}]"), parameters)
            segmentation = response.segmentations.add(label_map=rasters.to_label_map(labels))
            if request.outlines:
                segmentation.outlines.extend(
                    _outline(labels.tobytes(), labels.shape, region)
                    for region in range(1, labels.max() + 1)
                )
        return response

    def trace(self, request: TraceRequest) -> TraceResponse:
        require_range(len(request.items), "number of items", 0, MAX_PAGE)
        response = TraceResponse()
        for index, item in enumerate(request.items):
            labels, count = rasters.labels_of(item.label_map, f"items[{index}].label_map")
            require_range(len(item.regions), f"number of items[{index}].regions", 0, MAX_REGIONS)
            for region in item.regions:
                require_range(region, f"items[{index}].regions", 1, count)
                response.outlines.append(_outline(labels.tobytes(), labels.shape, region))
        return response

    def check(self) -> None:
        """Always ready once warm: it depends on nothing."""

    def warm_up(self) -> None:
        """Load the kernels, so that the first call is as quick as the rest."""
        labels = _find_regions(np.zeros((2, 2, 3), np.uint8), recipes.named().segmenter)
        _outline(labels.tobytes(), labels.shape, 1)


def _find_regions(rgb: Raster, parameters: SegmenterParameters) -> Raster:
    from intarsia.imaging.planes import lab_planes
    from intarsia.segmentation import kmc, merging

    width, height = rasters.fitted(rgb.shape[1], rgb.shape[0], parameters.long_side)
    lab = lab_planes(rgb, height, width)
    planes, spread = kmc.smoothed(lab, parameters.lightness_weight)
    rounds, weight, min_area = parameters.rounds, parameters.spatial_weight, parameters.min_area
    if not (threshold := min(parameters.merge_threshold, 1 - 1e-9)):
        return kmc.segment(planes, spread, parameters.clusters, rounds, weight, min_area)
    return merging.merge(
        merging.pixel_planes(lab, planes),
        *kmc.fine_regions(planes, spread, rounds, weight),
        merging.network(),
        math.log(threshold / (1 - threshold)),
        min_area,
        MAX_REGIONS,
    )


def _outline(labels: bytes, shape: tuple[int, ...], region: int) -> Outline:
    # A slider move brings back mostly the same hits; only maps of the usual size are kept.
    tracer = _traced if len(labels) <= 128 * 128 else _traced.__wrapped__
    return tracer(labels, shape, region)


@functools.lru_cache(maxsize=1024)
def _traced(labels: bytes, shape: tuple[int, ...], region: int) -> Outline:
    from intarsia.segmentation.outlines import trace

    return trace(np.frombuffer(labels, np.uint8).reshape(shape), region)
