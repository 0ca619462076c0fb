"""The merging kernels against slow, direct readings of what they should do."""

import numpy as np
import pytest
from scipy import ndimage

from helpers import scene
from intarsia.imaging.planes import lab_planes
from intarsia.imaging.sums import patch_shares
from intarsia.segmentation import boundaries, merging, parameters
from intarsia.segmentation.segmenters import region_tokens, starting_regions


def start(seed):
    lab = lab_planes(np.asarray(scene(seed)), 43, 64)
    return starting_regions(lab, parameters.MERGING, for_tokens=True)


@pytest.mark.parametrize("seed", range(4))
def test_the_graph_has_each_regions_sums_and_each_boundarys_length(seed):
    planes, labels, count = start(seed)
    nodes, edges, ends, between = boundaries.region_graph(planes, labels, count)
    numbers = np.arange(1, count + 1)
    for column in range(boundaries.COARSE_SLOPE):
        sums = ndimage.sum_labels(planes[column], labels, numbers) / labels.size
        np.testing.assert_allclose(nodes[:, column], sums, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(
        nodes[:, boundaries.SIZE], np.bincount(labels.ravel())[1:] / labels.size, 1e-5
    )
    touching = np.zeros((count, count))
    for one, other in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        np.add.at(touching, (one[one != other] - 1, other[one != other] - 1), labels.size**-0.5)
    touching += touching.T
    np.testing.assert_array_equal(between >= 0, touching > 0)
    np.testing.assert_allclose(edges[:, boundaries.LENGTH], touching[ends[:, 0], ends[:, 1]], 1e-4)


@pytest.mark.parametrize("has_tokens", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_merging_equals_building_the_graph_anew_after_each_merge(seed, has_tokens):
    planes, labels, count = start(seed)
    patches = np.random.default_rng(seed).normal(0, 0.05, (4, 4, 128)).astype(np.float32)
    weights = (parameters.BY_TOKENS if has_tokens else parameters.BY_PIXELS).weights

    def tokens(labels):
        return (
            region_tokens(patches, labels, int(labels.max())) if has_tokens else merging.NO_TOKENS
        )

    merged = merging.merge(planes, labels, count, tokens(labels), weights, -np.inf, 0.0, 8)
    while labels.max() > 8:
        nodes, edges, ends, _ = boundaries.region_graph(planes, labels, int(labels.max()))
        cues = boundaries.all_cues(nodes, edges, ends, tokens(labels))
        odds = np.maximum(cues @ weights[:-2] + weights[-2], 0) @ weights[-1]
        kept, gone = np.sort(ends[odds.argmin()]) + 1
        labels = np.where(labels == gone, kept, labels - (labels > gone)).astype(np.uint8)
    np.testing.assert_array_equal(merged, labels)


def test_no_region_is_left_under_the_least_area():
    planes, labels, count = start(0)
    merged = merging.merge(
        planes, labels, count, merging.NO_TOKENS, parameters.BY_PIXELS.weights, -np.inf, 0.05, 64
    )
    assert 1 < merged.max() < count and np.bincount(merged.ravel())[1:].min() >= 0.05 * merged.size


@pytest.mark.parametrize("side", [1, 5, 12])
def test_patch_shares_give_the_mean_of_bilinearly_enlarged_patches(side):
    _, labels, count = start(1)
    patches = np.random.default_rng(side).random((side, side))
    enlarged = ndimage.zoom(
        patches, np.divide(labels.shape, side), order=1, mode="nearest", grid_mode=True
    )
    expected = ndimage.sum_labels(enlarged, labels, np.arange(1, count + 1)) / labels.size
    np.testing.assert_allclose(patch_shares(labels, count, side) @ patches.ravel(), expected, 1e-4)
