"""The segmenters' parameters and fitted weights, and the checks that any parameters must pass."""

from pathlib import Path

from intarsia.domain.fitted import Fitted
from intarsia.errors import FailedPrecondition, require_range
from intarsia.v1.analysis_pb2 import Model, SegmenterParameters

PAPER = SegmenterParameters(
    long_side=128,
    clusters=5,
    rounds=4,
    spatial_weight=0.1,
    lightness_weight=0.5,
    min_area=0.01,
    merge_threshold=0,
)
MERGING = SegmenterParameters(
    long_side=128,
    clusters=5,
    rounds=2,
    spatial_weight=0.4,
    lightness_weight=0.5,
    min_area=0.005,
    merge_threshold=0.5,
)
THINGS = SegmenterParameters.FromString(MERGING.SerializeToString())
THINGS.MergeFrom(
    SegmenterParameters(model=Model(name="dinov2"), min_area=0.01, merge_threshold=0.52)
)
# The networks that judge a boundary: by pixels alone, and with a model's tokens too.
BY_PIXELS = Fitted(Path(__file__).with_name("boundaries-1.npy"))
BY_TOKENS = Fitted(Path(__file__).with_name("things-1.npy"))

_RANGES = {
    "long_side": (16, 512),
    "clusters": (1, 32),
    "rounds": (1, 50),
    "spatial_weight": (0, 100),
    "lightness_weight": (0, 10),
    "min_area": (0.001, 0.5),
    "merge_threshold": (0, 1),
}


def completed(given: SegmenterParameters, field: str) -> SegmenterParameters:
    """The parameters checked, with the paper recipe's values where they are unset."""
    parameters = SegmenterParameters()
    parameters.CopyFrom(PAPER)
    parameters.MergeFrom(given)
    for name in _RANGES:
        require_parameter(name, getattr(parameters, name), f"{field}.{name}")
    if not parameters.merge_threshold:
        parameters.ClearField("model")
        parameters.weights = ""
    parameters.weights = parameters.weights or _installed_weights(parameters)
    return parameters


def require_installed(parameters: SegmenterParameters) -> None:
    """Raise FailedPrecondition unless completed parameters name the weights that are here."""
    if parameters.weights != _installed_weights(parameters):
        raise FailedPrecondition(
            "segmenter: the collection was made with other weights than are installed; "
            "put those back, or run `intarsia reindex`"
        )


def require_parameter(name: str, value: float, field: str) -> None:
    """Raise InvalidArgument unless the value is in the range of that parameter."""
    require_range(value, field, *_RANGES[name])


def _installed_weights(parameters: SegmenterParameters) -> str:
    if not parameters.merge_threshold:
        return ""
    return BY_PIXELS.hash + (BY_TOKENS.hash if parameters.HasField("model") else "")
