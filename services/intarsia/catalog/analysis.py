"""Pictures to analyses, by way of Segmentation and Descriptor."""

import io
import math
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING

import numpy as np

from intarsia import features, rasters
from intarsia.errors import InvalidArgument
from intarsia.imaging.color import lab_to_hex
from intarsia.imaging.decode import Picture, decode
from intarsia.imaging.formats import BadImage
from intarsia.imaging.thumbnails import thumbnails
from intarsia.v1.analysis_pb2 import Analysis, Description, LabelMap, Point, Recipe, Region
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.descriptor_pb2 import DescribeRequest
from intarsia.v1.segmentation_pb2 import SegmentRequest, TraceRequest

if TYPE_CHECKING:
    from intarsia.descriptor.service import DescriptorService
    from intarsia.segmentation.service import SegmentationService


def decode_field(file: IO[bytes] | bytes, field: str) -> Picture:
    """Decode a picture that a request carries; an error names the field."""
    try:
        return decode(io.BytesIO(file) if isinstance(file, bytes) else file)
    except BadImage as problem:
        raise InvalidArgument(f"{field}: {problem}") from None


def facts_of(picture: Picture, image_id: str, file_size: int) -> Image:
    """The Image message of a decoded file."""
    image = Image(
        id=image_id,
        width=picture.width,
        height=picture.height,
        file_size=file_size,
        format=picture.format,
    )
    if picture.taken:
        image.taken.FromDatetime(picture.taken)
    return image


class Analyser:
    """The two stateless services, called in order."""

    def __init__(
        self, segmentation: "SegmentationService", descriptor: "DescriptorService"
    ) -> None:
        self.segmentation, self.descriptor = segmentation, descriptor

    def analyse(
        self,
        pictures: Sequence[Picture],
        recipe: Recipe,
        *,
        with_thumbnails: bool = True,
        packed: bool = False,
    ) -> list[Analysis]:
        """One analysis per picture."""
        to_segment = SegmentRequest(parameters=recipe.segmenter)
        to_describe = DescribeRequest(recipe=recipe, packed=packed)
        for picture in pictures:
            rgb, (width, height) = picture.working.tobytes(), picture.working.size
            # Filled in place, since a message that is passed in gets copied.
            for pixels in (to_segment.images.add(), to_describe.items.add().pixels):
                pixels.width, pixels.height, pixels.rgb = width, height, rgb
        found = self.segmentation.segment(to_segment).segmentations
        for item, segmentation in zip(to_describe.items, found, strict=True):
            item.label_map.CopyFrom(segmentation.label_map)
        descriptions = self.descriptor.describe(to_describe).descriptions
        analyses = [
            Analysis(label_map=segmentation.label_map, description=description)
            for segmentation, description in zip(found, descriptions, strict=True)
        ]
        if with_thumbnails:
            jpegs = thumbnails([picture.working for picture in pictures])
            for analysis, jpeg in zip(analyses, jpegs, strict=True):
                analysis.thumbnail = jpeg
        return analyses

    def describe_masks(
        self, picture: Picture, masks: Sequence[LabelMap], recipe: Recipe
    ) -> Sequence[Description]:
        """Descriptors for regions of the caller's making."""
        pixels = picture.pixels()
        items = [DescribeRequest.Item(pixels=pixels, label_map=mask) for mask in masks]
        return self.descriptor.describe(DescribeRequest(items=items, recipe=recipe)).descriptions

    def regions_of(self, analysis: Analysis) -> list[Region]:
        """The regions of an analysis in plain terms, with their outlines."""
        labels, count = rasters.labels_of(analysis.label_map, "label_map")
        item = TraceRequest.Item(label_map=analysis.label_map, regions=range(1, count + 1))
        outlines = self.segmentation.trace(TraceRequest(items=[item])).outlines
        rows = {
            feature.name: np.asarray(feature.values, np.float64).reshape(count, -1)
            for feature in analysis.description.regions
        }
        colors = lab_to_hex(rows[features.COLOR_MEAN.name])
        areas = np.bincount(labels.ravel()) / labels.size
        regions = []
        for index, outline in enumerate(outlines):
            contrast, anisotropy = rows[features.TENSOR.name][index, :2]
            eccentricity, cosine, sine = rows[features.AXES.name][index]
            x, y = rows[features.CENTER.name][index].round(3)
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
