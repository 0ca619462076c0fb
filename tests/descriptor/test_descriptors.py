import numpy as np
import pytest
from scipy import ndimage
from skimage import color, measure

from helpers import scene
from intarsia import recipes
from intarsia.descriptor import installed
from intarsia.descriptor.extractor import Inputs
from intarsia.descriptor.measures import histograms, projected
from intarsia.descriptor.measures.regions import describe_regions
from intarsia.descriptor.models.library import Models
from intarsia.descriptor.service import DescriptorService
from intarsia.domain import rasters
from intarsia.domain.codes import layout_of
from intarsia.errors import InvalidArgument
from intarsia.imaging.planes import lab_planes
from intarsia.v1.analysis_pb2 import LabelMap, Pixels
from intarsia.v1.descriptor_pb2 import DescribeRequest


def blobs(seed, shape=(50, 70)):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).random((5, *shape)), (0, 6, 6))
    return measure.label(field.argmax(axis=0), connectivity=2).astype(np.uint8)


def describe(rgb, label_map, recipe="default"):
    pixels = Pixels(width=rgb.shape[1], height=rgb.shape[0], rgb=rgb.tobytes())
    item = DescribeRequest.Item(pixels=pixels, label_map=label_map)
    request = DescribeRequest(items=[item], recipe=recipes.named(recipe, ["all"], model="none"))
    return DescriptorService(request.recipe).describe(request).descriptions[0]


@pytest.mark.parametrize("seed", range(8))
def test_colour_position_and_shape_match_scikit_image(seed):
    rgb, labels = np.asarray(scene(seed, (70, 50))), blobs(seed)
    found = describe_regions(lab_planes(rgb, 50, 70), labels, int(labels.max()))
    for row, region in enumerate(measure.regionprops(labels, color.rgb2lab(rgb))):
        np.testing.assert_allclose(found["color.mean"][row], region.intensity_mean, atol=0.25)
        centre = (np.array(region.centroid[::-1]) + 0.5) / (70, 50)
        np.testing.assert_allclose(found["position.center"][row], centre)
        major, minor = np.array(region.inertia_tensor_eigvals) + 1 / 12
        assert found["shape.area"][row, 0] == pytest.approx(12 * np.sqrt(major * minor) / 3500)
        # scikit-image measures from the rows' axis, and we from the columns'.
        twice = np.pi - 2 * region.orientation
        axes = (1 - minor / major) * np.array([1, np.cos(twice), np.sin(twice)])
        if major - minor > 1e-6:
            np.testing.assert_allclose(found["shape.axes"][row], axes, atol=1e-6)


def test_texture_matches_the_structure_tensors_eigenvalues():
    lab = lab_planes(np.asarray(scene(1, (70, 50))), 50, 70)
    dx, dy = (ndimage.correlate1d(lab[0], [-0.5, 0, 0.5], axis, mode="nearest") for axis in (1, 0))
    taps = np.array([1, 4, 6, 4, 1]) / 16
    smooth = [
        ndimage.convolve(p, np.outer(taps, taps), mode="nearest")
        for p in (dx * dx, dx * dy, dy * dy)
    ]
    values, vectors = np.linalg.eigh(np.array([smooth[:2], smooth[1:]]).transpose(2, 3, 0, 1))
    anisotropy = (values[..., 1] - values[..., 0]) / (values[..., 1] + 0.01)
    twice = 2 * np.arctan2(vectors[..., 1, 1], vectors[..., 0, 1])
    planes = [
        2 * np.sqrt(values.sum(-1)),
        anisotropy,
        anisotropy * np.cos(twice),
        anisotropy * np.sin(twice),
    ]
    labels = blobs(1)
    expected = np.array([ndimage.mean(p, labels, range(1, labels.max() + 1)) for p in planes]).T
    found = describe_regions(lab, labels, int(labels.max()))["texture.tensor"]
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_pattern_and_gradient_counts_match_a_direct_reading():
    rgb, labels = np.asarray(scene(2, (70, 50))), blobs(2)
    luma = rgb.astype(int) @ [1, 2, 1] // 4
    padded = np.pad(luma, 1, "edge")
    ring = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)]
    codes = [
        histograms._PATTERN[
            sum(
                (padded[y : y + 50, x : x + 70] > luma + step) << i for i, (y, x) in enumerate(ring)
            )
        ]
        for step in (1, 8)
    ]
    gx, gy = (np.abs(ndimage.sobel(luma, axis, mode="nearest")) for axis in (1, 0))
    strength = np.digitize(np.maximum(gx, gy) + 3 * np.minimum(gx, gy) // 8, [8, 20, 48, 104, 224])
    direction = sum(
        gy * run > gx * rise for rise, run in ((1, 8), (4, 11), (1, 1), (11, 4), (8, 1))
    )
    codes.append(np.where(strength, 6 * strength + direction, 0))
    counts = histograms.texture_counts(rgb, labels, int(labels.max()))
    for label in range(labels.max() + 1):
        expected = np.concatenate([np.bincount(c[labels == label], minlength=36) for c in codes])
        np.testing.assert_array_equal(counts[label, :108], expected)


@pytest.mark.parametrize("recipe", recipes.NAMES)
@pytest.mark.parametrize("seed", range(12))
def test_any_picture_and_label_map_give_finite_values_that_pack_without_loss(recipe, seed):
    random = np.random.default_rng(seed)
    size, map_size = random.choice([1, 2, 5, 200], (2, 2))
    rgb = random.choice(np.array([0, 255, 128][: 1 + seed % 3], np.uint8), (*size, 3))
    labels = (
        np.unique(random.integers(0, 64, map_size), return_inverse=True)[1].astype(np.uint8) + 1
    )
    description = describe(rgb, rasters.to_label_map(labels), recipe)
    assert description.region_count == labels.max()
    # Before they are rounded to codes, which would hide a NaN.
    inputs = Inputs(rgb, labels, int(labels.max()), Models())
    for extractor in map(installed.maker_of, description.recipe.extractors):
        for name, values in extractor.compute(inputs).items():
            assert np.isfinite(values).all(), name
    layout = layout_of(description.recipe)
    assert layout.describe(layout.pack(description, ""), named=True) == description


def test_whole_image_features_do_not_depend_on_the_label_map():
    rgb = np.asarray(scene(4))
    one, other = (
        describe(rgb, rasters.to_label_map(m)) for m in (blobs(0), np.ones((1, 1), np.uint8))
    )
    assert one.whole == other.whole


@pytest.mark.parametrize("labels", [b"\0\0", b"\1\3", b"\1", b"\1\xff"])
def test_a_wrong_label_map_is_named(labels):
    with pytest.raises(InvalidArgument, match=r"items\[0\]\.label_map"):
        describe(np.asarray(scene(0)), LabelMap(width=2, height=1, labels=labels))


@pytest.mark.parametrize("seed", range(4))
def test_colour_counts_match_a_direct_reading(seed):
    lab, labels = lab_planes(np.asarray(scene(seed, (70, 50))), 50, 70), blobs(seed)
    # The kernel takes a* and b* at the centres of cells two units wide.
    a, b = np.floor(lab[1:] / 2) * 2 + 1
    hue, ring = (
        (np.arctan2(b, a) / (2 * np.pi) % 1 * 16).astype(int),
        np.digitize(np.hypot(a, b), [5, 12, 24, 42]),
    )
    slopes = [
        sum(ndimage.correlate1d(p, [-0.5, 0, 0.5], axis, mode="nearest") ** 2 for axis in (0, 1))
        for p in lab
    ]
    contrast = np.digitize(np.sqrt(slopes[0]), [1.2, 6], right=True)
    change = np.digitize(np.sqrt(slopes[1] + slopes[2]), [0.3, 0.6, 1.2, 2.4, 5, 10], right=True)
    codes = (
        np.where(ring, (ring - 1) * 16 + hue + 1, 0) * 5 + (lab[0] // 20).clip(0, 4).astype(int),
        np.where(ring, (ring > 2) * 8 + hue // 2 + 1, 0) * 3 + contrast,
        change * 3 + contrast,
    )
    counts = histograms.color_counts(lab, labels, int(labels.max()))
    for label in range(1, labels.max() + 1):
        bins = zip(codes, histograms.COLOR_BINS, strict=True)
        expected = np.concatenate(
            [np.bincount(c[labels == label], minlength=size) for c, size in bins]
        )
        assert np.abs(counts[label] - expected).sum() <= 2 + expected.sum() // 200


def test_root_histograms_and_their_projection_match_numpy():
    rgb, labels = np.asarray(scene(3, (70, 50))), blobs(3)
    lab, count = lab_planes(rgb, 50, 70), int(labels.max())
    counts = histograms.color_counts(lab, labels, count).astype(float)
    counts[0] = counts.sum(axis=0)
    parts = np.split(counts, np.cumsum(histograms.COLOR_BINS)[:-1], axis=1)
    roots = projected.root_histograms(rgb, lab, labels, count)[1]
    np.testing.assert_allclose(
        roots, np.hstack([np.sqrt(p / p.sum(axis=1, keepdims=True)) for p in parts]), 1e-5
    )
    matrix = np.random.default_rng(0).normal(size=(5, roots.shape[1] + 1)).astype(np.float32)
    np.testing.assert_allclose(
        projected.project(roots, matrix), roots @ matrix[:, :-1].T + matrix[:, -1], atol=1e-4
    )
