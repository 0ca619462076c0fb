"""Kernels that turn pixels into small float32 planes."""

import numpy as np

from intarsia.imaging.color import LINEAR_TO_XYZ, srgb_to_linear
from intarsia.kernels import Array, Bytes3, Floats2, generic, kernel

# Sixteen entries per 8-bit value, since shrinking gives values between them.
_FINE = 16
_LINEAR = srgb_to_linear(np.arange(255 * _FINE + 1) / (255 * _FINE)).astype(np.float32)
_TO_XYZ = LINEAR_TO_XYZ.astype(np.float32)
_KNEE = 216 / 24389
# t^(1/3) as a cubic in t^(1/4): square roots vectorise and cube roots do not.
_ROOTS = np.linspace(_KNEE**0.25, 1, 200)
_CUBIC = np.polyfit(_ROOTS, _ROOTS ** (4 / 3), 3).astype(np.float32)
f32 = np.float32


@generic
def _lab_curve(t: np.float32) -> np.float32:
    root = np.sqrt(np.sqrt(t))
    cube_root = ((_CUBIC[0] * root + _CUBIC[1]) * root + _CUBIC[2]) * root + _CUBIC[3]
    curved: np.float32 = cube_root if t > f32(_KNEE) else t * f32(841 / 108) + f32(4 / 29)
    return curved


@kernel
def lab_planes(rgb: Bytes3, height: int, width: int) -> Array:
    """(3, height, width) CIE L*a*b* of an (H, W, 3) picture, each pixel the mean of its box."""
    source_height, source_width = rgb.shape[0], rgb.shape[1]
    rows = rgb.reshape(source_height, source_width * 3)
    lab = np.empty((3, height, width), np.float32)
    starts, stops = np.empty(width, np.uint64), np.empty(width, np.uint64)
    for x in range(width):
        start = x * source_width // width
        starts[x], stops[x] = 3 * start, 3 * max(start + 1, (x + 1) * source_width // width)
    column_sums = np.empty(source_width * 3, np.int32)
    linear = np.empty((3, width), np.float32)
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for y in range(height):
        top = y * source_height // height
        bottom = max(top + 1, (y + 1) * source_height // height)
        column_sums[:] = 0
        for source_y in range(top, bottom):
            row = rows[source_y]
            for i in range(len(row)):
                column_sums[i] += row[i]
        for x in range(width):
            red = green = blue = 0
            at = starts[x]
            while at < stops[x]:
                red += column_sums[at]
                green += column_sums[at + one]
                blue += column_sums[at + two]
                at += three
            share = f32(3 * _FINE) / f32((bottom - top) * np.int64(stops[x] - starts[x]))
            linear[0, x] = _LINEAR[np.uint32(f32(red) * share + f32(0.5))]
            linear[1, x] = _LINEAR[np.uint32(f32(green) * share + f32(0.5))]
            linear[2, x] = _LINEAR[np.uint32(f32(blue) * share + f32(0.5))]
        reds, greens, blues = linear[0], linear[1], linear[2]
        for plane in range(3):
            out, mix = lab[plane, y], _TO_XYZ[plane]
            from_red, from_green, from_blue = mix[0], mix[1], mix[2]
            for x in range(width):
                out[x] = _lab_curve(
                    from_red * reds[x] + from_green * greens[x] + from_blue * blues[x]
                )
        first, second, third = lab[0, y], lab[1, y], lab[2, y]
        for x in range(width):
            fx, fy, fz = first[x], second[x], third[x]
            first[x] = f32(116) * fy - f32(16)
            second[x] = f32(500) * (fx - fy)
            third[x] = f32(200) * (fy - fz)
    return lab


@generic
def blur_into(plane: Array, out: Array, gain: float) -> None:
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
