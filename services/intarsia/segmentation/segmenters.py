"""From a picture's planes to its label map, by whichever segmenter the parameters describe."""

import math

import numpy as np

from intarsia.domain.features import Array
from intarsia.domain.limits import MAX_REGIONS
from intarsia.imaging.sums import patch_shares
from intarsia.segmentation import boundaries, kmc, merging
from intarsia.segmentation.parameters import BY_PIXELS, BY_TOKENS
from intarsia.v1.analysis_pb2 import SegmenterParameters

# Regions smaller than those of this many are far below a patch, so tokens say nothing of them.
_REGIONS_BEFORE_TOKENS = 60


def find_regions(lab: Array, patches: Array | None, parameters: SegmenterParameters) -> Array:
    """Labels for (3, H, W) planes, with (side, side, width) tokens if the parameters use any."""
    if not parameters.merge_threshold:
        smooth, spread = kmc.smoothed(lab, parameters.lightness_weight)
        rounds, weight = parameters.rounds, parameters.spatial_weight
        return kmc.segment(smooth, spread, parameters.clusters, rounds, weight, parameters.min_area)
    threshold = min(parameters.merge_threshold, 1 - 1e-9)
    stop = math.log(threshold / (1 - threshold)), parameters.min_area, MAX_REGIONS
    planes, labels, count = starting_regions(lab, parameters, patches is not None)
    if patches is None:
        return merging.merge(planes, labels, count, merging.NO_TOKENS, BY_PIXELS.weights, *stop)
    tokens = region_tokens(patches, labels, count)
    return merging.merge(planes, labels, count, tokens, BY_TOKENS.weights, *stop)


def starting_regions(
    lab: Array, parameters: SegmenterParameters, for_tokens: bool
) -> tuple[Array, Array, int]:
    """The pixel planes, and the labels and count of the regions that the last merging takes."""
    smooth, spread = kmc.smoothed(lab, parameters.lightness_weight)
    planes = boundaries.pixel_planes(lab, smooth)
    labels, count = kmc.fine_regions(smooth, spread, parameters.rounds, parameters.spatial_weight)
    if for_tokens:
        stop = -math.inf, 0.0, _REGIONS_BEFORE_TOKENS
        labels = merging.merge(planes, labels, count, merging.NO_TOKENS, BY_PIXELS.weights, *stop)
        count = int(labels.max())
    return planes, labels, count


def region_tokens(patches: Array, labels: Array, count: int) -> Array:
    """Each region's mean token times its share of the picture, and then the picture's mean."""
    sums = patch_shares(labels, count, len(patches)) @ patches.reshape(len(patches) ** 2, -1)
    return np.concatenate([sums, sums.sum(axis=0, keepdims=True)])
