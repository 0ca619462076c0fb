"""The BTC paper's whole-image features: levels 1 to 4, with an extractor for each colour space."""

import functools
import math

from intarsia.descriptor.extractor import Extractor, Inputs, Values
from intarsia.domain.features import feature
from intarsia.domain.methods import BTC_LEVELS, DEFAULT_SPACE, btc_name
from intarsia.v1.analysis_pb2 import FeatureSpec

# Per space: a bound on any value's size, and the scale at level 1.
_SPACES = {
    "rgb": (256, 30), "nrgb": (1, 0.04), "hsv": (1, 0.12), "hsi": (1, 0.12), "xyz": (512, 30),
    "kekre-luv": (1024, 56), "kekre-ycgcb": (1024, 52), "ycbcr": (256, 18), "yuv": (256, 18),
    "yiq": (256, 18),
}  # fmt: skip


def _level(space: str, level: int) -> FeatureSpec:
    bound, scale = _SPACES[space]
    width, scale_here = 3 * 2**level, scale * math.sqrt(2 ** (level - 1))
    return feature(btc_name(space, level), width, -bound, bound / 2**15, scale_here, code_bytes=2)


def _compute(space: str, inputs: Inputs) -> Values:
    from intarsia.descriptor.measures.btc import multilevel_btc

    vectors = zip(BTC_LEVELS, inputs.once(multilevel_btc, space), strict=True)
    return {btc_name(space, level): vector for level, vector in vectors}


EXTRACTORS = [
    Extractor(
        f"btc:{space}",
        1,
        functools.partial(_compute, space),
        whole=[_level(space, level) for level in BTC_LEVELS],
        auto_feature=btc_name(space, BTC_LEVELS[-1]) if space == DEFAULT_SPACE else "",
    )
    for space in _SPACES
]
