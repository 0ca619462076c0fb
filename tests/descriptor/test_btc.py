import colorsys

import numpy as np
import pytest
from skimage import color

from helpers import scene
from intarsia.descriptor.measures.btc import multilevel_btc
from intarsia.recipes import BTC_SPACES


def planes(rgb, space):
    r, g, b = rgb.reshape(-1, 3).T.astype(float)
    y, total = 0.299 * r + 0.587 * g + 0.114 * b, r + g + b
    if space == "hsv":
        return np.array([colorsys.rgb_to_hsv(*pixel / 255) for pixel in rgb.reshape(-1, 3)]).T
    with np.errstate(invalid="ignore"):
        theta = np.arccos((r - g + r - b) / 2 / np.sqrt((r - g) ** 2 + (r - b) * (g - b)))
        hue = np.nan_to_num(np.where(b > g, 2 * np.pi - theta, theta) / (2 * np.pi))
        saturation = np.nan_to_num(1 - 3 * np.min([r, g, b], axis=0) / total)
        normalised = np.nan_to_num(np.array([r, g, b]) / total, nan=1 / 3)
    return {
        "rgb": [r, g, b],
        "nrgb": normalised,
        "hsi": [hue, saturation, total / 765],
        "xyz": color.rgb2xyz(np.eye(3)).T @ [r, g, b],
        "kekre-luv": [total, -2 * r + g + b, b - g],
        "kekre-ycgcb": [total, r - g, r - b],
        "ycbcr": [y, (b - y) / 1.772, (r - y) / 1.402],
        "yuv": [y, 0.492 * (b - y), 0.877 * (r - y)],
        "yiq": [y, 0.596 * r - 0.274 * g - 0.322 * b, 0.211 * r - 0.523 * g + 0.312 * b],
    }[space]


def means(values, level, parent=None):
    """The paper's equations, read directly."""
    mean = values.mean() if len(values) else parent
    if not level:
        return [mean]
    upper = values > mean + 1e-9
    return means(values[~upper], level - 1, mean) + means(values[upper], level - 1, mean)


def pictures():
    random = np.random.default_rng(1)
    yield np.asarray(scene(3, (61, 40)))
    for size in ((1, 1), (1, 7), (9, 1), (5, 5), (33, 32)):
        yield random.integers(0, 256, (*size, 3), np.uint8)
    yield random.choice(np.array([0, 255], np.uint8), (12, 11, 3))
    for value in (0, 77, 255):
        yield np.full((6, 5, 3), value, np.uint8)


@pytest.mark.parametrize("space", BTC_SPACES)
def test_all_levels_follow_the_equations(space):
    for rgb in pictures():
        for level, vector in enumerate(multilevel_btc(rgb, space), start=1):
            expected = [mean for plane in planes(rgb, space) for mean in means(plane, level)]
            np.testing.assert_allclose(vector, expected, atol=1e-6)


def test_a_value_at_the_mean_goes_to_the_lower_part():
    rgb = np.array([[[0, 0, 0], [10, 10, 10], [20, 20, 20]]], np.uint8)
    assert multilevel_btc(rgb, "rgb")[0].tolist() == [5, 20] * 3
