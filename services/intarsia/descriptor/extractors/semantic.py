"""What regions show, by one model alone: its patch tokens, averaged over each region.

Each projection is a principal component analysis of the regions of the BSDS500 photos, with a row
per direction and an offset as its last column.
"""

import functools
from pathlib import Path

from intarsia.descriptor.extractor import Extractor, Inputs, Values
from intarsia.descriptor.measures.patches import covered_patches
from intarsia.descriptor.models.published import MODELS
from intarsia.domain import features
from intarsia.domain.features import Array, feature, unit
from intarsia.domain.fitted import Fitted
from intarsia.v1.analysis_pb2 import FacetSpec, FeatureSpec, Model

# Both features have length 1.
MEANING = feature(features.MEANING, 128, -1, 1 / 128, 0.7)
SUBJECT = "subject"
FACETS = [
    FacetSpec(name="semantic", summary="what it shows", default_weight=2),
    FacetSpec(name="color", default_weight=0.05),
    FacetSpec(name="texture", default_weight=0.05),
    FacetSpec(name="shape", default_weight=0),
    FacetSpec(name="position", default_weight=0),
]
# The share of the whole picture's vector in a region's, which steadies a small region.
_CONTEXT = 0.3


def whole_vector(name: str, model: str) -> FeatureSpec:
    """A model's vector of the whole picture."""
    return feature(name, MODELS[model].width, -0.64, 1 / 200, 0.33)


def scene_and_subject(tokens: Array, summary: Array) -> Array:
    """DINOv2's class token knows the subject, and its patches the scene."""
    return unit(unit(tokens.mean(axis=(0, 1))) + 0.7 * summary)


def _compute(projection: Fitted, inputs: Inputs) -> Values:
    tokens, whole = inputs.models.encode(inputs.model, inputs.rgb)
    if inputs.model.name == "dinov2":
        whole = scene_and_subject(tokens, whole)
    covered = covered_patches(inputs.labels, inputs.count, len(tokens))
    regions = unit(unit(covered @ tokens.reshape(covered.shape[1], -1)) + _CONTEXT * whole)
    matrix = projection.weights
    return {SUBJECT: whole, MEANING.name: unit(regions @ matrix[:, :-1].T + matrix[:, -1])}


def _extractor(model: str, text_feature: str = "") -> Extractor:
    projection = Fitted(Path(__file__).with_name(f"{model}-1.npy"))
    return Extractor(
        model,
        1,
        functools.partial(_compute, projection),
        whole=[whole_vector(SUBJECT, model)],
        regions=[MEANING],
        facets=FACETS,
        fitted=projection,
        model=Model(name=model),
        auto_feature=SUBJECT,
        text_feature=text_feature,
    )


EXTRACTORS = [_extractor("dinov2"), _extractor("siglip", SUBJECT)]
