"""The Segmentation service."""

import functools

import numpy as np

from intarsia.domain import rasters, tokens
from intarsia.domain.features import Array
from intarsia.domain.limits import MAX_PAGE, MAX_PICTURES_PER_CALL, MAX_REGIONS
from intarsia.errors import require, require_range
from intarsia.segmentation import parameters
from intarsia.v1.analysis_pb2 import Outline, Pixels
from intarsia.v1.segmentation_pb2 import (
    SegmentRequest,
    SegmentResponse,
    TraceRequest,
    TraceResponse,
)


class SegmentationService:
    """Implements protos/intarsia/v1/segmentation.proto."""

    def segment(self, request: SegmentRequest) -> SegmentResponse:
        from intarsia.segmentation.segmenters import find_regions

        for field, given in (("images", request.images), ("items", request.items)):
            require_range(len(given), f"number of {field}", 0, MAX_PICTURES_PER_CALL)
        chosen = parameters.completed(request.parameters, "parameters")
        parameters.require_installed(chosen)
        pictures: list[tuple[Array, Array | None]] = [
            (_planes(pixels, chosen.long_side, f"images[{index}]"), None)
            for index, pixels in enumerate(request.images)
        ]
        for index, item in enumerate(request.items):
            field, patches = f"items[{index}]", None
            if chosen.HasField("model"):
                require(item.HasField("tokens"), f"{field}.tokens", "is missing")
                patches = tokens.patches_of(item.tokens, f"{field}.tokens")
            pictures.append((rasters.planes_of(item.lab, f"{field}.lab"), patches))
        response = SegmentResponse()
        for lab, patches in pictures:
            labels = find_regions(lab, patches, chosen)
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
        black = Pixels(width=2, height=2, rgb=bytes(12))
        self.segment(SegmentRequest(images=[black], parameters=parameters.MERGING, outlines=True))


def _planes(pixels: Pixels, long_side: int, field: str) -> Array:
    from intarsia.imaging.planes import lab_planes

    rgb = rasters.rgb_of(pixels, field)
    return lab_planes(rgb, *rasters.fitted(rgb.shape[0], rgb.shape[1], long_side))


def _outline(labels: bytes, shape: tuple[int, ...], region: int) -> Outline:
    # A slider move brings back mostly the same hits; only maps of the usual size are kept.
    tracer = _traced if len(labels) <= 128 * 128 else _traced.__wrapped__
    return tracer(labels, shape, region)


@functools.lru_cache(maxsize=1024)
def _traced(labels: bytes, shape: tuple[int, ...], region: int) -> Outline:
    from intarsia.segmentation.outlines import trace

    return trace(np.frombuffer(labels, np.uint8).reshape(shape), region)
