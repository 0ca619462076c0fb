"""An analysis's regions in plain terms."""

import math

import numpy as np

from intarsia.domain import features, rasters
from intarsia.imaging.color import lab_to_hex
from intarsia.rpc.protocols import Segmentation
from intarsia.v1.analysis_pb2 import Analysis, Point, Region
from intarsia.v1.segmentation_pb2 import TraceRequest


def regions_of(analysis: Analysis, segmentation: Segmentation) -> list[Region]:
    """From a label map and named features; each region with its outline."""
    labels, count = rasters.labels_of(analysis.label_map, "label_map")
    item = TraceRequest.Item(label_map=analysis.label_map, regions=range(1, count + 1))
    outlines = segmentation.trace(TraceRequest(items=[item])).outlines
    rows = {
        feature.name: np.asarray(feature.values, np.float64).reshape(count, -1)
        for feature in analysis.description.regions
    }
    colors = lab_to_hex(rows[features.COLOR_MEAN])
    areas = np.bincount(labels.ravel()) / labels.size
    regions = []
    for index, outline in enumerate(outlines):
        contrast, anisotropy = rows[features.TENSOR][index, :2]
        eccentricity, cosine, sine = rows[features.AXES][index]
        x, y = rows[features.CENTER][index].round(3)
        regions.append(
            Region(
                number=index + 1,
                color=colors[index],
                area=areas[index + 1],
                center=Point(x=x, y=y),
                eccentricity=eccentricity,
                orientation=math.degrees(math.atan2(sine, cosine)) / 2 % 180,
                contrast=contrast,
                anisotropy=anisotropy,
                outline=outline,
            )
        )
    return regions
