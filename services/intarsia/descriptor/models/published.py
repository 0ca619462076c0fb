"""The pretrained models, at the revisions that Intarsia fetches."""

from typing import NamedTuple

from intarsia.errors import require
from intarsia.v1.analysis_pb2 import Model

WEIGHTS_FILE, VOCABULARY_FILE = "model.safetensors", "spiece.model"


class Published(NamedTuple):
    """A model on the hub."""

    title: str
    repository: str
    revision: str
    # The hash of each file that it needs.
    files: dict[str, str]
    megabytes: int
    # Values in each of its tokens.
    width: int
    # The default side of its input, and the sides that it can take.
    size: int
    sizes: range


MODELS = {
    "dinov2": Published(
        "DINOv2",
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        {WEIGHTS_FILE: "8b32450d810ab3239793e7e99ac1dcf8"},
        megabytes=88,
        width=384,
        size=168,
        sizes=range(56, 519, 14),
    ),
    "siglip": Published(
        "SigLIP",
        "google/siglip-base-patch16-224",
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        {
            VOCABULARY_FILE: "910a84a9e12120028e4ddaa9ec9ec4ba",
            WEIGHTS_FILE: "61e21f9e4d9280e47e3be331f303ad01",
        },
        megabytes=813,
        width=768,
        size=224,
        sizes=range(160, 225, 16),
    ),
}


def completed_model(model: Model) -> Model:
    """The model checked, with the publisher's weights and the default size where it names none."""
    require(model.name in MODELS, "model.name", f"must be one of {', '.join(MODELS)}")
    published = MODELS[model.name]
    size, sizes = model.input_size or published.size, published.sizes
    problem = f"must be from {sizes[0]} to {sizes[-1]}, in steps of {sizes.step}"
    require(size in sizes, "model.input_size", problem)
    weights = model.weights or published.files[WEIGHTS_FILE]
    require(weights.isascii() and weights.isalnum(), "model.weights", "must be a hash")
    return Model(name=model.name, weights=weights, input_size=size, int8=model.int8)
