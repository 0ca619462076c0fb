"""Counts, per region, the small patterns and the colours that its pixels show.

Texture, at four scales of the picture: local binary patterns of faint and of strong steps, and the
gradient's strength and direction. Left and right are not told apart. Colour: hue × chroma ×
lightness, colour × local contrast, and how quickly colour changes.
"""

import numpy as np

from intarsia.compute.kernels import Array, Bytes2, Bytes3, Floats3, helper, kernel
from intarsia.imaging.planes import gradients

u8, i16, i32, f32, u64 = np.uint8, np.int16, np.int32, np.float32, np.uint64


def _pattern_classes() -> Array:
    """A class for each ring of eight bits: one per arc up to mirroring, and two for the rest."""
    classes: dict[object, int] = {}
    table = []
    for code in range(256):
        bits = [code >> place & 1 for place in range(8)]
        changes = sum(bits[place] != bits[place - 1] for place in range(8))
        mirrored = [bits[(2 - place) % 8] for place in range(8)]
        key = tuple(min(bits, mirrored)) if changes <= 2 else min(changes, 6)
        table.append(classes.setdefault(key, len(classes)))
    return np.array(table, np.uint8)


def _chroma_classes() -> tuple[Array, Array]:
    """For cells of two units of a* and b*: grey or 4 chromas × 16 hues; and grey or 2 × 8."""
    a, b = np.mgrid[-127:128:2, -127:128:2].reshape(2, -1)
    hue = (np.arctan2(b, a) / (2 * np.pi) % 1 * 16).astype(int)
    ring = np.digitize(np.hypot(a, b), [5, 12, 24, 42])
    fine, coarse = (ring - 1) * 16 + hue + 1, (ring > 2) * 8 + hue // 2 + 1
    return (fine * (ring > 0)).astype(np.uint8), (coarse * (ring > 0)).astype(np.uint8)


_PATTERN = _pattern_classes()
_FINE_CHROMA, _COARSE_CHROMA = _chroma_classes()
_PATTERNS, _SLOPES, _SCALES = int(_PATTERN.max()) + 1, 36, 4
_PER_SCALE = 2 * _PATTERNS + _SLOPES
_FAINT, _STRONG = 1, 8
# The size of each histogram, in the order of the columns.
TEXTURE_BINS = (_PATTERNS, _PATTERNS, _SLOPES) * _SCALES
COLOR_BINS = (65 * 5, 17 * 3, 7 * 3)
_BY_CONTRAST, _BY_CHANGE, _COLOR_WIDTH = np.cumsum(COLOR_BINS).tolist()


@helper
def _repeat_edges(plane: Array) -> None:
    height, width = plane.shape
    for y in range(1, height - 1):
        plane[y, 0], plane[y, width - 1] = plane[y, 1], plane[y, width - 2]
    for x in range(width):
        plane[0, x], plane[height - 1, x] = plane[1, x], plane[height - 2, x]


@helper
def _halved(plane: Array) -> Array:
    """A plane with a border of one pixel, at half its size."""
    height, width = max(1, plane.shape[0] // 2 - 1), max(1, plane.shape[1] // 2 - 1)
    half = np.empty((height + 2, width + 2), np.uint8)
    for y in range(height):
        upper, lower, out = plane[2 * y + 1], plane[2 * y + 2], half[y + 1]
        for x in range(width):
            four = upper[2 * x + 1] + upper[2 * x + 2] + lower[2 * x + 1] + lower[2 * x + 2]
            out[x + 1] = (four + u64(2)) >> u64(2)
    _repeat_edges(half)
    return half


@helper
def _rings(up: Array, here: Array, down: Array, step: int, out: Array) -> None:
    """A bit for each neighbour, clockwise from top left, that is over `step` brighter."""
    rise = u8(step)
    for x in range(len(out)):
        level = u8(min(here[x + 1], u8(255 - rise)) + rise)
        out[x] = (
            u8(up[x] > level)
            | u8(up[x + 1] > level) << u8(1)
            | u8(up[x + 2] > level) << u8(2)
            | u8(here[x + 2] > level) << u8(3)
            | u8(down[x + 2] > level) << u8(4)
            | u8(down[x + 1] > level) << u8(5)
            | u8(down[x] > level) << u8(6)
            | u8(here[x] > level) << u8(7)
        )


@helper
def _slopes(up: Array, here: Array, down: Array, out: Array) -> None:
    """Six strengths × six directions from level to upright, of Sobel's gradient."""
    for x in range(len(out)):
        falling, rising = i16(i16(down[x + 2]) - i16(up[x])), i16(i16(up[x + 2]) - i16(down[x]))
        gx = i16(falling + rising + 2 * (i16(here[x + 2]) - i16(here[x])))
        gy = i16(falling - rising + 2 * (i16(down[x + 1]) - i16(up[x + 1])))
        gx, gy = max(gx, i16(-gx)), max(gy, i16(-gy))
        size = i16(max(gx, gy) + (i16(3 * min(gx, gy)) >> 3))
        strength = u8(size > 7) + u8(size > 19) + u8(size > 47) + u8(size > 103) + u8(size > 223)
        direction = u8(i16(8 * gy) > gx) + u8(i16(11 * gy) > i16(4 * gx)) + u8(gy > gx)
        direction += u8(i16(4 * gy) > i16(11 * gx)) + u8(gy > i16(8 * gx))
        out[x] = u8(6 * strength + direction) if size > 7 else u8(0)


@kernel
def texture_counts(rgb: Bytes3, labels: Bytes2, count: int) -> Array:
    """(count + 1, Σ TEXTURE_BINS) counts by label, sampled no finer than the label map."""
    height, width = rgb.shape[0], rgb.shape[1]
    rows = rgb.reshape(height, width * 3)
    plane = np.empty((height + 2, width + 2), np.uint8)
    for y in range(height):
        row, out = rows[y], plane[y + 1]
        for x in range(width):
            out[x + 1] = (row[3 * x] + u64(2) * row[3 * x + 1] + row[3 * x + 2]) >> u64(2)
    _repeat_edges(plane)
    counts = np.zeros((count + 1, _SCALES * _PER_SCALE), np.int32)
    codes = np.empty((3, width), np.uint8)
    at, label_at = np.empty(width, np.uint32), np.empty(width, np.uint32)
    for scale in range(_SCALES):
        plane = _halved(plane) if scale else plane
        height, width = plane.shape[0] - 2, plane.shape[1] - 2
        down, across = min(height, labels.shape[0]), min(width, labels.shape[1])
        for x in range(across):
            at[x] = (2 * x + 1) * width // (2 * across)
            label_at[x] = (2 * x + 1) * labels.shape[1] // (2 * across)
        faint, strong, slopes = codes[0, :width], codes[1, :width], codes[2, :width]
        first = u64(scale * _PER_SCALE)
        second, third = first + u64(_PATTERNS), first + u64(2 * _PATTERNS)
        for sample in range(down):
            y = (2 * sample + 1) * height // (2 * down)
            above, here, below = plane[y], plane[y + 1], plane[y + 2]
            for kind in range(2):
                _rings(above, here, below, _STRONG if kind else _FAINT, strong if kind else faint)
            _slopes(above, here, below, slopes)
            owners = labels[(2 * sample + 1) * labels.shape[0] // (2 * down)]
            for x in range(across):
                column, region = at[x], owners[label_at[x]]
                counts[region, first + _PATTERN[faint[column]]] += 1
                counts[region, second + _PATTERN[strong[column]]] += 1
                counts[region, third + slopes[column]] += 1
    return counts


@kernel
def color_counts(lab: Floats3, labels: Bytes2, count: int) -> Array:
    """(count + 1, Σ COLOR_BINS) counts by label, from planes of the label map's size."""
    size = labels.size
    lightness, a, b = lab[0].reshape(size), lab[1].reshape(size), lab[2].reshape(size)
    dl, da = gradients(lab[0]).reshape(2, size), gradients(lab[1]).reshape(2, size)
    db = gradients(lab[2]).reshape(2, size)
    cells, codes = np.empty(size, np.uint32), np.empty((3, size), np.uint32)
    for i in range(size):
        cells[i] = i32(a[i] * f32(0.5) + f32(64)) * 128 + i32(b[i] * f32(0.5) + f32(64))
    for i in range(size):
        codes[0, i] = i32(min(max(lightness[i] * f32(0.05), f32(0)), f32(4)))
    for i in range(size):
        slope = dl[0, i] * dl[0, i] + dl[1, i] * dl[1, i]
        codes[1, i] = i32(slope > f32(1.2**2)) + i32(slope > f32(6**2))
    for i in range(size):
        change = (
            da[0, i] * da[0, i] + da[1, i] * da[1, i] + db[0, i] * db[0, i] + db[1, i] * db[1, i]
        )
        slow = i32(change > f32(0.3**2)) + i32(change > f32(0.6**2)) + i32(change > f32(1.2**2))
        fast = i32(change > f32(2.4**2)) + i32(change > f32(5**2)) + i32(change > f32(10**2))
        codes[2, i] = 3 * (slow + fast) + _BY_CHANGE
    counts, owners = np.zeros((count + 1, _COLOR_WIDTH), np.int32), labels.reshape(size)
    for i in range(size):
        region, cell, contrast = owners[i], cells[i], codes[1, i]
        counts[region, u64(5) * _FINE_CHROMA[cell] + codes[0, i]] += 1
        counts[region, u64(_BY_CONTRAST) + u64(3) * _COARSE_CHROMA[cell] + contrast] += 1
        counts[region, codes[2, i] + contrast] += 1
    return counts
