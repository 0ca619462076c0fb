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
_CURVED_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]])
_LAB_OFFSET = np.array([16, 0, 0])


def srgb_to_linear(values: Values) -> Values:
    """Undo sRGB's curve on values from 0 to 1."""
    return np.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)


def hex_to_lab(color: str) -> Values:
    """`#rrggbb` as L*, a*, b*."""
    xyz = LINEAR_TO_XYZ @ srgb_to_linear(np.frombuffer(bytes.fromhex(color[1:]), np.uint8) / 255)
    curved = np.where(xyz > 216 / 24389, np.cbrt(xyz), xyz * 841 / 108 + 4 / 29)
    lab: Values = _CURVED_TO_LAB @ curved - _LAB_OFFSET
    return lab


def lab_to_hex(rows: Values) -> list[str]:
    """Rows of L*, a*, b* as `#rrggbb`, clipped to sRGB."""
    curved = np.linalg.solve(_CURVED_TO_LAB, (rows + _LAB_OFFSET).T)
    xyz = np.where(curved > 6 / 29, curved**3, (curved - 4 / 29) * 108 / 841)
    linear = np.linalg.solve(LINEAR_TO_XYZ, xyz).T.clip(0, 1)
    srgb = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, linear * 12.92)
    return ["#" + bytes(row).hex() for row in np.rint(srgb * 255).astype(np.uint8).tolist()]
