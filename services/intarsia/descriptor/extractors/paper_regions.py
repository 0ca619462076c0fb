"""The region paper's features: colour, texture, shape and position (its section 3)."""

from intarsia.descriptor.extractor import Extractor, Inputs, Values
from intarsia.domain.features import AREA, AXES, CENTER, COLOR_MEAN, TENSOR, PerValue, feature
from intarsia.v1.analysis_pb2 import FacetSpec, FeatureSpec


def color_mean(scale: float) -> FeatureSpec:
    """L*, a*, b*."""
    return feature(COLOR_MEAN, 3, (0, -96, -108), 0.8, scale)


def tensor(scale: PerValue) -> FeatureSpec:
    """Contrast, anisotropy, and anisotropy × (cos 2θ, sin 2θ)."""
    return feature(TENSOR, 4, (0, 0, -1, -1), (0.2, 1 / 250, 1 / 125, 1 / 125), scale)


GEOMETRY = [
    # 12 √(ρ1 ρ2) over the image's area, which is the share that a rectangle covers
    feature(AREA, 1, 0, 1 / 200, 0.18),
    # Eccentricity, and eccentricity × (cos 2θ, sin 2θ)
    feature(AXES, 3, (0, -1, -1), (1 / 250, 1 / 125, 1 / 125), 0.7),
    feature(CENTER, 2, 0, 1 / 250, 0.25),
]
FACETS = [
    FacetSpec(name="color", summary="its colours", painted_weight=1),
    FacetSpec(name="texture", summary="how rough, and in which direction"),
    FacetSpec(name="shape", summary="its size, and how it is stretched", painted_weight=1),
    FacetSpec(name="position", summary="where it is in the picture", painted_weight=1),
]


def compute(inputs: Inputs) -> Values:
    from intarsia.descriptor.measures.regions import describe_regions

    return describe_regions(inputs.lab(inputs.labels.shape), inputs.labels, inputs.count)


EXTRACTORS = [
    Extractor(
        "paper-regions",
        1,
        compute,
        regions=[color_mean(20), tensor((5, 0.3, 0.4, 0.4)), *GEOMETRY],
        facets=FACETS,
    )
]
