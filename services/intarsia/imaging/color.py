"""sRGB and CIE L*a*b* (D65) for single colours."""

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

SRGB_TO_XYZ = np.array(
    [
        [0.412453, 0.357580, 0.180423],
        [0.212671, 0.715160, 0.072169],
        [0.019334, 0.119193, 0.950227],
    ]
)
# Relative to white, so that greys have a* = b* = 0.
LINEAR_TO_XYZ = SRGB_TO_XYZ / SRGB_TO_XYZ.sum(axis=1, keepdims=True)


def hex_to_lab(color: str) -> Values:
    """`#rrggbb` as L*, a*, b*."""
    from skimage.color import rgb2lab

    return np.asarray(rgb2lab(np.frombuffer(bytes.fromhex(color[1:]), np.uint8) / 255))


def lab_to_hex(rows: Values) -> list[str]:
    """Rows of L*, a*, b* as `#rrggbb`, clipped to sRGB."""
    from skimage.color import lab2rgb

    # Rounding can put a dark yellow where Z is below 0, which scikit-image would warn of.
    lightness, a, b = rows.T
    srgb = lab2rgb(np.c_[lightness, a, np.minimum(b, (lightness + 16) * 200 / 116 - 1e-6)])
    return ["#" + bytes(row).hex() for row in np.rint(srgb * 255).astype(np.uint8).tolist()]
