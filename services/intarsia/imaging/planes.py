"""Kernels that turn pixels into small float32 planes."""

import numpy as np

from intarsia.compute.kernels import Array, Bytes3, Canvas2, Floats2, helper, kernel
from intarsia.imaging.color import LINEAR_TO_XYZ

# Square roots vectorise and powers do not: t^2.4 is t² times a cubic in t^(1/2).
_HALVES = np.linspace(0.3, 1, 200)
_GAMMA = np.polyfit(_HALVES, _HALVES**0.8, 3).astype(np.float32)
_TO_XYZ = LINEAR_TO_XYZ.astype(np.float32)
_KNEE = 216 / 24389
# Likewise, t^(1/3) is a cubic in t^(1/4).
_ROOTS = np.linspace(_KNEE**0.25, 1, 200)
_CUBIC = np.polyfit(_ROOTS, _ROOTS ** (4 / 3), 3).astype(np.float32)
f32 = np.float32


@helper
def _linear(level: np.float32) -> np.float32:
    t = level * f32(1 / 1.055) + f32(0.055 / 1.055)
    root = np.sqrt(t)
    power = t * t * (((_GAMMA[0] * root + _GAMMA[1]) * root + _GAMMA[2]) * root + _GAMMA[3])
    linear: np.float32 = power if level > f32(0.04045) else level * f32(1 / 12.92)
    return linear


@helper
def _lab_curve(t: np.float32) -> np.float32:
    root = np.sqrt(np.sqrt(t))
    cube_root = ((_CUBIC[0] * root + _CUBIC[1]) * root + _CUBIC[2]) * root + _CUBIC[3]
    curved: np.float32 = cube_root if t > f32(_KNEE) else t * f32(841 / 108) + f32(4 / 29)
    return curved


@helper
def _box_start(index: int, boxes: int, length: int, size: int) -> int:
    return min(max(0, round((index + 0.5) * length / boxes - size / 2)), length - size)


@kernel
def lab_planes(rgb: Bytes3, height: int, width: int) -> Array:
    """(3, height, width) CIE L*a*b* of an (H, W, 3) picture, each pixel the mean of its box."""
    source_height, source_width = rgb.shape[0], rgb.shape[1]
    rows = rgb.reshape(source_height, source_width * 3)
    # All boxes have one size, so they overlap or part a little where the sizes do not divide.
    tall, wide = max(1, round(source_height / height)), max(1, round(source_width / width))
    starts = np.empty(width, np.uint64)
    for x in range(width):
        starts[x] = 3 * _box_start(x, width, source_width, wide)
    lab = np.empty((3, height, width), np.float32)
    columns, boxes = np.empty(rows.shape[1], np.int32), np.empty(rows.shape[1], np.int32)
    one, two = np.uint64(1), np.uint64(2)
    for y in range(height):
        top = _box_start(y, height, source_height, tall)
        for i in range(len(columns)):
            columns[i] = boxes[i] = 0
        for source_y in range(top, top + tall):
            for i in range(len(columns)):
                columns[i] += rows[source_y, i]
        for shift in range(wide):
            shifted = columns[3 * shift :]
            for i in range(len(shifted)):
                boxes[i] += shifted[i]
        for x in range(width):
            at = starts[x]
            lab[0, y, x], lab[1, y, x], lab[2, y, x] = boxes[at], boxes[at + one], boxes[at + two]
    values, unit = lab.reshape(-1), f32(1 / (255 * tall * wide))
    for i in range(len(values)):
        values[i] = _linear(values[i] * unit)
    first, second, third = lab[0].reshape(-1), lab[1].reshape(-1), lab[2].reshape(-1)
    for i in range(len(first)):
        red, green, blue = first[i], second[i], third[i]
        fx = _lab_curve(_TO_XYZ[0, 0] * red + _TO_XYZ[0, 1] * green + _TO_XYZ[0, 2] * blue)
        fy = _lab_curve(_TO_XYZ[1, 0] * red + _TO_XYZ[1, 1] * green + _TO_XYZ[1, 2] * blue)
        fz = _lab_curve(_TO_XYZ[2, 0] * red + _TO_XYZ[2, 1] * green + _TO_XYZ[2, 2] * blue)
        first[i] = f32(116) * fy - f32(16)
        second[i], third[i] = f32(500) * (fx - fy), f32(200) * (fy - fz)
    return lab


@kernel
def blur_into(plane: Floats2, out: Canvas2, gain: float) -> None:
    """`gain` × the 5-tap binomial blur (σ = 1) of a plane, its edges repeated."""
    height, width = plane.shape
    padded = np.empty(width + 4, np.float32)
    middle = padded[2:]
    scale = f32(gain / 256)
    for y in range(height):
        far_up, up, here = plane[max(y - 2, 0)], plane[max(y - 1, 0)], plane[y]
        down, far_down = plane[min(y + 1, height - 1)], plane[min(y + 2, height - 1)]
        for x in range(width):
            middle[x] = far_up[x] + far_down[x] + f32(4) * (up[x] + down[x]) + f32(6) * here[x]
        padded[0] = padded[1] = padded[2]
        padded[width + 2] = padded[width + 3] = padded[width + 1]
        row = out[y]
        for x in range(width):
            near = f32(4) * (padded[x + 1] + padded[x + 3]) + f32(6) * padded[x + 2]
            row[x] = (padded[x] + padded[x + 4] + near) * scale


@kernel
def gradients(plane: Floats2) -> Array:
    """(2, height, width) central differences along x and y, the plane's edges repeated."""
    height, width = plane.shape
    out = np.empty((2, height, width), np.float32)
    for y in range(height):
        up, here, down = plane[max(y - 1, 0)], plane[y], plane[min(y + 1, height - 1)]
        along, inner, across = out[0, y], out[0, y, 1:], out[1, y]
        for x in range(width):
            across[x] = (down[x] - up[x]) * f32(0.5)
        for x in range(width - 2):
            inner[x] = (here[x + 2] - here[x]) * f32(0.5)
        along[0] = (here[min(1, width - 1)] - here[0]) * f32(0.5)
        along[width - 1] = (here[width - 1] - here[max(width - 2, 0)]) * f32(0.5)
    return out
