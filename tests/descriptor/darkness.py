"""A small extractor that only the tests know: how dark each region is."""

import os
from pathlib import Path

import numpy as np
from scipy import ndimage

from intarsia.descriptor.extractor import Extractor
from intarsia.domain.features import feature
from intarsia.domain.fitted import Fitted
from intarsia.v1.analysis_pb2 import FacetSpec

GAIN = Fitted(Path(os.environ["DARKNESS_GAIN"]))


def compute(inputs):
    lightness = inputs.lab(inputs.labels.shape)[0]
    means = ndimage.mean(lightness, inputs.labels, np.arange(1, inputs.count + 1))
    return {"darkness.mean": GAIN.weights * (100 - means[:, None])}


EXTRACTORS = [
    Extractor(
        "darkness",
        1,
        compute,
        regions=[feature("darkness.mean", 1, low=0, step=0.5, scale=20)],
        facets=[FacetSpec(name="darkness", summary="how dark it is", default_weight=0)],
        fitted=GAIN,
    )
]
