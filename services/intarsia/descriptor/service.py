"""The Descriptor service."""

import numpy as np

from intarsia import features, rasters, recipes
from intarsia.errors import FailedPrecondition, require_range
from intarsia.layout import Layout, layout_of
from intarsia.limits import MAX_PICTURES_PER_CALL
from intarsia.rasters import Raster
from intarsia.v1.analysis_pb2 import Description, Feature, Model
from intarsia.v1.descriptor_pb2 import DescribeRequest, DescribeResponse, DescribeTextRequest


class DescriptorService:
    """Implements protos/intarsia/v1/descriptor.proto."""

    def describe(self, request: DescribeRequest) -> DescribeResponse:
        require_range(len(request.items), "number of items", 0, MAX_PICTURES_PER_CALL)
        layout = layout_of(request.recipe if request.HasField("recipe") else recipes.named())
        response = DescribeResponse()
        for index, item in enumerate(request.items):
            rgb = rasters.rgb_of(item.pixels, f"items[{index}].pixels")
            labels, count = rasters.labels_of(item.label_map, f"items[{index}].label_map")
            response.descriptions.append(_describe(layout, rgb, labels, count))
        return response

    def load_model(self, request: Model) -> Model:
        raise FailedPrecondition("model: this version has none")

    def describe_text(self, request: DescribeTextRequest) -> Feature:
        raise FailedPrecondition("text: this version has no model that knows words")

    def check(self) -> None:
        """Always ready once warm: it depends on nothing."""

    def warm_up(self) -> None:
        """Load the kernels, so that the first call is as quick as the rest."""
        black = np.zeros((2, 2, 3), np.uint8)
        _describe(layout_of(recipes.named()), black, np.ones((2, 2), np.uint8), 1)


def _describe(layout: Layout, rgb: Raster, labels: Raster, count: int) -> Description:
    from intarsia.descriptor.btc import multilevel_btc
    from intarsia.descriptor.regions import describe_regions
    from intarsia.imaging.planes import lab_planes

    whole = {
        features.btc_name(space, level): vector
        for space in layout.recipe.btc_spaces
        for level, vector in enumerate(multilevel_btc(rgb, space), start=1)
    }
    return layout.describe(whole, describe_regions(lab_planes(rgb, *labels.shape), labels, count))
