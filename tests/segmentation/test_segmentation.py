import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy import ndimage
from skimage import color, data, measure
from skimage.draw import polygon2mask

from helpers import BLUE, GREEN, RED, picture, scene
from intarsia import recipes
from intarsia.domain import rasters
from intarsia.errors import InvalidArgument
from intarsia.evaluation.segments import covering_and_rand, scaled_labels
from intarsia.imaging.planes import blur_into, lab_planes
from intarsia.imaging.sums import AREA, PLANES, X, Y, region_means
from intarsia.segmentation import kmc
from intarsia.segmentation.components import label_components
from intarsia.segmentation.service import SegmentationService
from intarsia.v1.analysis_pb2 import Pixels, SegmenterParameters
from intarsia.v1.segmentation_pb2 import SegmentRequest

each_recipe = pytest.mark.parametrize("recipe", recipes.NAMES)


def segment(image, recipe="default", **changes):
    parameters = recipes.named(recipe, model="none").segmenter
    parameters.MergeFrom(SegmenterParameters(**changes))
    pixels = Pixels(width=image.width, height=image.height, rgb=image.tobytes())
    request = SegmentRequest(images=[pixels], parameters=parameters, outlines=True)
    (found,) = SegmentationService().segment(request).segmentations
    return rasters.labels_of(found.label_map, "")[0], found.outlines


@pytest.mark.parametrize("seed", range(40))
def test_components_match_scikit_image(seed):
    random = np.random.default_rng(seed)
    classes = random.integers(0, random.integers(1, 5), random.integers(1, 22, 2), np.uint8)
    expected = measure.label(classes + 1, connectivity=2)
    areas = np.bincount(expected.ravel())
    least = min(int(random.integers(1, 6)), areas.max())
    kept = areas >= least
    labels, count = label_components(classes, least, 255)
    assert count == kept.sum()
    np.testing.assert_array_equal(labels, (np.cumsum(kept) * kept)[expected])


def test_only_the_largest_components_stay_past_the_cap():
    classes = np.repeat(np.arange(12, dtype=np.uint8), np.arange(1, 13))[None]
    labels, count = label_components(classes, 1, 3)
    assert (count, np.bincount(labels.ravel())[1:].tolist()) == (3, [10, 11, 12])


def test_lab_and_blur_match_the_libraries():
    rgb = np.random.default_rng(0).integers(0, 256, (30, 42, 3), np.uint8)
    lab = lab_planes(rgb, 30, 42)
    np.testing.assert_allclose(lab.transpose(1, 2, 0), color.rgb2lab(rgb), atol=0.25)
    boxes = rgb.reshape(10, 3, 14, 3, 3).mean(axis=(1, 3)) / 255
    np.testing.assert_allclose(
        lab_planes(rgb, 10, 14).T.swapaxes(0, 1), color.rgb2lab(boxes), atol=0.25
    )
    blurred, taps = np.empty_like(lab[0]), np.array([1, 4, 6, 4, 1]) / 16
    blur_into(lab[0], blurred, 1.0)
    expected = ndimage.convolve(lab[0], np.outer(taps, taps), mode="nearest")
    np.testing.assert_allclose(blurred, expected, atol=1e-3)


def test_assignment_follows_equation_3():
    random = np.random.default_rng(2)
    planes = random.normal(0, 10, (3, 19, 27)).astype(np.float32)
    centres = region_means(planes, (np.arange(19 * 27).reshape(19, 27) ** 0.25).astype(np.uint8), 4)
    y, x = np.indices((19, 27))
    distances = [
        np.linalg.norm(planes - c[PLANES:, None, None], axis=0)
        + 0.05 * centres[:, AREA].mean() / c[AREA] * np.hypot(x - c[X], y - c[Y])
        for c in centres
    ]
    np.testing.assert_array_equal(
        kmc.assign(planes, centres, 0.05, 50), np.argmin(distances, 0) + 1
    )


@each_recipe
def test_shapes_of_one_colour_are_regions_of_their_own(recipe):
    shapes = [(GREEN, (0, 0.7, 1, 1)), (RED, (0.1, 0.1, 0.3, 0.5)), (RED, (0.6, 0.1, 0.9, 0.5))]
    truth = picture((0, 0, 0), *(((n, 0, 0), box) for n, (_, box) in enumerate(shapes, 1)))
    image = picture(BLUE, *shapes)
    for version in (image, ImageEnhance.Contrast(image).enhance(0.35)):
        labels = scaled_labels(segment(version, recipe)[0], (128, 192))
        assert covering_and_rand(labels, np.asarray(truth)[..., 0])[0] > 0.88


@each_recipe
@pytest.mark.parametrize("seed", range(25))
def test_any_picture_gives_connected_repeatable_regions(recipe, seed):
    random = np.random.default_rng(seed)
    size = tuple(random.choice([1, 2, 3, 7, 50, 384], 2).tolist())
    noise = Image.fromarray(random.integers(0, 256, (*size[::-1], 3), np.uint8))
    image = noise if seed % 2 else scene(seed, size)
    changes = (
        {"long_side": int(random.choice([16, 128, 512])), "min_area": 0.001}
        if seed % 3 == 0
        else {}
    )
    labels, outlines = segment(image, recipe, **changes)
    assert measure.label(labels, connectivity=2).max() == labels.max() == len(outlines)
    np.testing.assert_array_equal(labels, segment(image, recipe, **changes)[0])
    for outline in outlines:
        assert rasters.region_at(labels, outline.inside.x, outline.inside.y) == outline.region
        assert outline.rings


@each_recipe
@pytest.mark.parametrize("name", ["astronaut", "coffee", "rocket"])
def test_a_photos_regions_explain_most_of_its_colour(recipe, name):
    image = Image.fromarray(getattr(data, name)()).resize((384, 256))
    labels, lab = segment(image, recipe)[0], color.rgb2lab(image.resize((128, 85)))
    within = sum(
        lab[labels == n].var(axis=0).sum() * (labels == n).mean() for n in np.unique(labels)
    )
    assert within < 0.7 * lab.var(axis=(0, 1)).sum()


@each_recipe
def test_a_flat_picture_is_one_region(recipe):
    assert (segment(picture(BLUE), recipe)[0] == 1).all()


def test_outlines_enclose_their_regions_holes_included():
    labels, outlines = segment(picture(BLUE, (RED, (0.3, 0.3, 0.7, 0.7))))
    for outline in outlines:
        filled = np.zeros(labels.shape, bool)
        for ring in outline.rings:
            filled ^= polygon2mask(
                labels.shape, np.reshape(ring.xy, (-1, 2))[:, ::-1] * labels.shape - 0.5
            )
        assert (filled == (labels == outline.region)).mean() > 0.99


def test_parameters_apply_per_request_and_are_checked():
    counts = [segment(scene(5), merge_threshold=t)[0].max() for t in (0.01, 0.4, 1)]
    assert counts[0] > counts[1] > counts[2]
    with pytest.raises(InvalidArgument, match=r"parameters\.clusters"):
        segment(scene(5), clusters=0)
    with pytest.raises(InvalidArgument, match=r"images\[0\]: needs 12 bytes"):
        SegmentationService().segment(SegmentRequest(images=[Pixels(width=2, height=2, rgb=b"x")]))


def test_a_point_in_no_region_selects_the_nearest():
    assert rasters.region_at(np.array([[1, 0, 0, 0, 0, 2]], np.uint8), 0.6, 1) == 2
