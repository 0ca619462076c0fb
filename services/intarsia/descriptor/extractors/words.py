"""SigLIP's vector of the whole picture, which compares with words."""

from intarsia.descriptor.extractor import Extractor, Inputs, Values
from intarsia.descriptor.extractors import semantic
from intarsia.v1.analysis_pb2 import Model

_WORDS = semantic.whole_vector("words", "siglip")


def _compute(inputs: Inputs) -> Values:
    return {_WORDS.name: inputs.models.encode(inputs.model, inputs.rgb)[1]}


EXTRACTORS = [
    Extractor(
        "words",
        1,
        _compute,
        whole=[_WORDS],
        # It was trained at 224 pixels. At 160 it takes half the time; below that it loses its way.
        model=Model(name="siglip", input_size=160, int8=True),
        text_feature=_WORDS.name,
        deferred=True,
    )
]
