"""What regions show, from DINOv2's tokens in the small form that segmentation and the store keep.

Regions, boxes and whole pictures are all described from that one form, so a stored picture needs no
model. The projection comes from training/things.py.
"""

from pathlib import Path

from intarsia.descriptor.extractor import Extractor, Inputs, Values
from intarsia.descriptor.extractors import semantic
from intarsia.descriptor.measures.patches import covered_patches
from intarsia.descriptor.models.library import Models
from intarsia.domain import tokens
from intarsia.domain.features import unit
from intarsia.domain.fitted import Fitted
from intarsia.domain.rasters import Raster
from intarsia.v1.analysis_pb2 import Model, Tokens

# A row per direction, whose last column is an offset.
_PROJECTION = Fitted(Path(__file__).with_name("dinov2-2.npy"))
_WHOLE = semantic.whole_vector(semantic.SUBJECT, "dinov2")
# The share of the whole picture's vector in a region's, which steadies a small region.
_CONTEXT = 0.3


def _encode(models: Models, model: Model, rgb: Raster) -> Tokens:
    patches, summary = models.encode(model, rgb)
    matrix = _PROJECTION.weights
    projected = patches.reshape(-1, _WHOLE.width) @ matrix[:, :-1].T + matrix[:, -1]
    whole = semantic.scene_and_subject(patches, summary)
    return tokens.to_tokens(projected.reshape(*patches.shape[:2], -1), whole)


def _compute(inputs: Inputs) -> Values:
    assert inputs.tokens is not None
    patches = tokens.patches_of(inputs.tokens, "tokens")
    whole, matrix = tokens.whole_of(inputs.tokens, _WHOLE.width, "tokens"), _PROJECTION.weights
    covered = covered_patches(inputs.labels, inputs.count, len(patches))
    own = unit(covered @ patches.reshape(-1, tokens.WIDTH))
    context = unit(matrix[:, :-1] @ whole + matrix[:, -1])
    return {_WHOLE.name: whole, semantic.MEANING.name: unit(own + _CONTEXT * context)}


EXTRACTORS = [
    Extractor(
        "dinov2",
        2,
        _compute,
        whole=[_WHOLE],
        regions=[semantic.MEANING],
        facets=semantic.FACETS,
        fitted=_PROJECTION,
        model=Model(name="dinov2", int8=True),
        auto_feature=_WHOLE.name,
        encode=_encode,
    )
]
