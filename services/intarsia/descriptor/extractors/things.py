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
from intarsia.domain.features import feature, unit
from intarsia.domain.fitted import Fitted
from intarsia.domain.rasters import Raster
from intarsia.v1.analysis_pb2 import Model, Tokens

# A row per direction, whose last column is an offset.
_PROJECTION = Fitted(Path(__file__).with_name("dinov2-2.npy"))
_WHOLE = semantic.whole_vector(semantic.SUBJECT, "dinov2")
# Every direction counts: with the first 128 alone, 2 more hits in 100 are the wrong thing.
_MEANING = feature(semantic.MEANING.name, tokens.WIDTH, -1, 1 / 128, 0.7)


def _encode(models: Models, model: Model, rgb: Raster) -> Tokens:
    patches, summary = models.encode(model, rgb)
    matrix = _PROJECTION.weights
    projected = patches.reshape(-1, _WHOLE.width) @ matrix[:, :-1].T + matrix[:, -1]
    whole = semantic.scene_and_subject(patches, summary)
    return tokens.to_tokens(projected.reshape(*patches.shape[:2], -1), whole)


def _compute(inputs: Inputs) -> Values:
    assert inputs.tokens is not None
    patches = tokens.patches_of(inputs.tokens, "tokens")
    covered = covered_patches(inputs.labels, inputs.count, len(patches))
    return {
        _WHOLE.name: tokens.whole_of(inputs.tokens, _WHOLE.width, "tokens"),
        _MEANING.name: unit(covered @ patches.reshape(-1, tokens.WIDTH)),
    }


EXTRACTORS = [
    Extractor(
        "dinov2",
        2,
        _compute,
        whole=[_WHOLE],
        regions=[_MEANING],
        facets=semantic.FACETS,
        fitted=_PROJECTION,
        model=Model(name="dinov2", int8=True),
        auto_feature=_WHOLE.name,
        encode=_encode,
    )
]
