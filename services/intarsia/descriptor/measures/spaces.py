"""The ten colour spaces of the BTC paper, from 8-bit sRGB values."""

import numpy as np

from intarsia.domain.rasters import Raster
from intarsia.imaging.color import SRGB_TO_XYZ, Values

WHOLE_NUMBER_SPACES = {
    "rgb": np.eye(3, dtype=np.int64),
    "kekre-luv": np.array([[1, 1, 1], [-2, 1, 1], [0, -1, 1]], np.int64),
    "kekre-ycgcb": np.array([[1, 1, 1], [1, -1, 0], [1, 0, -1]], np.int64),
}
_LUMA = np.array([0.299, 0.587, 0.114])
_RED, _, _BLUE = np.eye(3)
_LINEAR_SPACES = {
    "xyz": SRGB_TO_XYZ,
    "ycbcr": np.array([_LUMA, (_BLUE - _LUMA) / 1.772, (_RED - _LUMA) / 1.402]),
    "yuv": np.array([_LUMA, 0.492 * (_BLUE - _LUMA), 0.877 * (_RED - _LUMA)]),
    "yiq": np.array([_LUMA, [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]]),
}


def planes_in(rgb: Raster, space: str) -> list[Values]:
    """The three flattened planes of an (H, W, 3) picture, in a space with fractional values."""
    red, green, blue = np.ascontiguousarray(rgb.reshape(-1, 3).T, np.float64)
    if space in _LINEAR_SPACES:
        return [r * red + g * green + b * blue for r, g, b in _LINEAR_SPACES[space]]
    total = red + green + blue
    if space == "nrgb":
        return [_ratio(plane, total, 1 / 3) for plane in (red, green, blue)]
    darkest = np.minimum(np.minimum(red, green), blue)
    if space == "hsi":
        # The angle of Gonzalez and Woods's arccosine, on its full circle.
        hue = np.arctan2(np.sqrt(3) * (green - blue), 2 * red - green - blue) / (2 * np.pi)
        return [hue + (hue < 0), 1 - _ratio(3 * darkest, total, 1), total / 765]
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - darkest
    sixths = np.where(
        value == blue,
        4 * chroma + red - green,
        np.where(value == green, 2 * chroma + blue - red, green - blue),
    )
    hue = _ratio(sixths, 6 * chroma, 0)
    return [hue + (hue < 0), _ratio(chroma, value, 0), value / 255]


def _ratio(top: Values, bottom: Values, fallback: float) -> Values:
    ratio: Values = np.divide(top, bottom, out=np.full_like(top, fallback), where=bottom != 0)
    return ratio
