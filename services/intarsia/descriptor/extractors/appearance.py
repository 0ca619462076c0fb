"""How regions and whole pictures look: the paper's features, and projected histograms.

The projections come from training/appearance.py. They keep the few directions in which pictures
differ more from each other than within themselves.
"""

from pathlib import Path

import numpy as np

from intarsia.descriptor.extractor import Extractor, Inputs, Values
from intarsia.descriptor.extractors import paper_regions
from intarsia.domain import rasters
from intarsia.domain.features import feature
from intarsia.domain.fitted import Fitted
from intarsia.domain.methods import DEFAULT_SPACE
from intarsia.v1.analysis_pb2 import FacetSpec

PALETTE = feature("color.palette", 12, -2, 1 / 64, 1.1)
PATTERNS = feature("texture.patterns", 24, -2, 1 / 64, 1)
WHOLE_APPEARANCE = feature("look", 80, -4, 1 / 32, 1)
# By name, a matrix with a row per direction, whose last column is an offset.
_PROJECTIONS = Fitted(Path(__file__).with_name("appearance-1.npz"))


def _compute(inputs: Inputs) -> Values:
    from intarsia.descriptor.measures.btc import multilevel_btc
    from intarsia.descriptor.measures.projected import project, root_histograms

    grid, labels, matrices = inputs.grid, inputs.labels, _PROJECTIONS.weights
    labels = labels if labels.shape == grid else rasters.resampled(labels, grid)
    texture, color = root_histograms(inputs.rgb, inputs.lab(grid), labels, inputs.count)
    btc = inputs.once(multilevel_btc, DEFAULT_SPACE)[-1]
    whole = np.concatenate([texture[0], color[0], btc], dtype=np.float32)
    return {
        **paper_regions.compute(inputs),
        WHOLE_APPEARANCE.name: project(whole[None], matrices["look"])[0],
        PALETTE.name: project(color[1:], matrices["palette"]),
        PATTERNS.name: project(texture[1:], matrices["patterns"]),
    }


EXTRACTORS = [
    Extractor(
        "appearance",
        1,
        _compute,
        whole=[WHOLE_APPEARANCE],
        # Beside the histograms, the paper's colour and texture only settle close calls.
        regions=[
            paper_regions.color_mean(40),
            PALETTE,
            paper_regions.tensor((25, 1.5, 2, 2)),
            PATTERNS,
            *paper_regions.GEOMETRY,
        ],
        facets=[
            *paper_regions.FACETS,
            # Paint gives only a mean colour, which counts for little here.
            FacetSpec(name="color", default_weight=0.75, painted_weight=4),
            FacetSpec(name="shape", default_weight=0.1),
            FacetSpec(name="position", default_weight=0.25),
        ],
        fitted=_PROJECTIONS,
        auto_feature=WHOLE_APPEARANCE.name,
    )
]
