"""Compares the aligned pixels of two pictures, at a tolerance that follows their own."""

import enum
import io
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from intarsia.domain.features import Array
from intarsia.domain.rasters import fitted

cv2.setNumThreads(1)

_ASPECT_TOLERANCE = 0.01
_MOST_SIDE = 3072
# Blur in pixels; then the tolerance in grey levels: a floor, and shares of the noise and of the
# contrast nearby. The fine one finds a changed digit, and the coarse one a faint change of tone.
_SCALES = ((1.2, 3.0, 2.5, 0.22), (4.0, 3.0, 1.0, 0.1))
_CHROMA_SCALE = 3.0, 7.0, 2.0, 0.35
_MOST_NOISE = 6.0
# At this many times the tolerance, no other resizer would help.
_HOPELESS = 5
# A spot stands out past a floor, plus so many times a percentile of the differences in its class.
_SPOT_BLUR, _SPOT_REACH, _CONTRAST_CLASSES = 1.0, 11, (24, 80)
_SPOT_FLOOR, _SPOT_TIMES, _USUAL = 5.0, 4.0, 90
# Over the whole picture: a floor, and a share of its contrast.
_SPREAD, _TONE = (0.7, 0.06), (1.6, 0.02)
_SAMPLE_SIDE, _CELL = 512, 16
_KINDS = [Image.Resampling[name] for name in ("NEAREST", "BOX", "BILINEAR", "BICUBIC", "LANCZOS")]


class Agreement(enum.IntEnum):
    NONE = 0
    BUT_FOR_A_SPOT = 1
    FULL = 2


class Residue(NamedTuple):
    """How a JPEG differs from another picture of its size, and would if it were made from that."""

    actual: float
    expected: float
    # What is left of the mean, and of all, once that making is done again.
    bias: float
    unexplained: float


def agree(large: Image.Image, small: Image.Image, slack: float = 1.0) -> Agreement:
    """Whether one is the other, made smaller and compressed. `slack` widens the tolerance."""
    stretch = abs(np.log(large.width * small.height / (large.height * small.width)))
    if stretch > _ASPECT_TOLERANCE + 1.5 / min(*small.size, *large.size):
        return Agreement.NONE
    if max(small.size) > _MOST_SIDE:
        size = fitted(*small.size, _MOST_SIDE)
        large, small = (image.resize(size, Image.Resampling.LANCZOS) for image in (large, small))
    target, candidates = _planes(small), _shrunk(large, small.size)
    first = next(candidates)
    if (excess := _excess(nearest := _planes(first), target) / slack) > _HOPELESS:
        return Agreement.NONE
    if excess > 1 or (slack <= 1 and _stands_out(nearest[0], target[0])):
        best = min(itertools.chain([first], candidates), key=lambda each: _apart(each, small))
        if best is not first:
            excess = _excess(nearest := _planes(best), target) / slack
        if excess > 1:
            return Agreement.NONE
        if slack <= 1 and _stands_out(nearest[0], target[0]):
            return Agreement.BUT_FOR_A_SPOT
    return Agreement.FULL


def _stands_out(one: Array, other: Array) -> bool:
    """Whether one spot differs far more than others of its contrast do, as a changed digit does."""
    a, b = _blurred(one, _SPOT_BLUR), _blurred(other, _SPOT_BLUR)
    nearby = cv2.morphologyEx(a, cv2.MORPH_GRADIENT, np.ones((_SPOT_REACH,) * 2, np.uint8))
    difference, classes = np.abs(a - b), np.digitize(nearby, _CONTRAST_CLASSES)
    usual = 0.0
    for number in range(len(_CONTRAST_CLASSES) + 1):
        if (own := difference[classes == number]).size:
            usual = max(usual, float(np.percentile(own[:: 1 + own.size // 50_000], _USUAL)))
            if own.max() > _SPOT_FLOOR + _SPOT_TIMES * usual:
                return True
    return False


def _shrunk(image: Image.Image, size: tuple[int, int]) -> Iterator[Image.Image]:
    """As each kind of resizer would have it, since they differ by up to a pixel."""
    yield image.resize(size, Image.Resampling.LANCZOS)
    if image.size == size:
        return
    factor = max(1, round(image.width / size[0]))
    if (reduced := image.reduce(factor)).size == size:
        yield reduced
    if (image.width // factor, image.height // factor) == size:
        yield reduced.crop((0, 0, *size))
    yield from (image.resize(size, kind) for kind in _KINDS[:-1])
    # OpenCV does not smooth first, and given a percentage keeps to it though the sides are rounded.
    pixels, share = np.asarray(image), max(0.01, round(max(size) / max(image.size), 2))
    for kind in (cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_NEAREST):
        yield Image.fromarray(cv2.resize(pixels, size, interpolation=kind))
        if tuple(round(side * share) for side in image.size) == size:
            scaled = cv2.resize(pixels, None, fx=share, fy=share, interpolation=kind)
            yield Image.fromarray(scaled).crop((0, 0, *size))


def _planes(image: Image.Image) -> list[Array]:
    return [np.asarray(plane, np.float32) for plane in image.convert("YCbCr").split()]


def _excess(one: list[Array], other: list[Array]) -> float:
    """The worst difference, in units of what is tolerated there."""
    difference, contrast = one[0] - other[0], float(other[0].std())
    # Compression's noise is fine-grained, and gathers around edges.
    grain = _blurred((difference - _blurred(difference, _SCALES[0][0])) ** 2, _SCALES[1][0])
    noise = np.sqrt(grain.clip(min(grain.mean(), _MOST_NOISE**2), _MOST_NOISE**2))
    spread = _blurred(difference, _SCALES[1][0]).std() / (_SPREAD[0] + _SPREAD[1] * contrast)
    found = [spread, abs(difference.mean()) / (_TONE[0] + _TONE[1] * contrast)]
    for plane, (blur, floor, of_noise, of_contrast) in zip(
        (0, 0, 1, 2), (*_SCALES, _CHROMA_SCALE, _CHROMA_SCALE), strict=True
    ):
        a, b = _blurred(one[plane], blur), _blurred(other[plane], blur)
        window = np.ones((2 * round(2 * blur) + 1,) * 2, np.uint8)
        nearby = cv2.morphologyEx((a + b) / 2, cv2.MORPH_GRADIENT, window)
        found.append((np.abs(a - b) / (floor + of_noise * noise + of_contrast * nearby)).max())
    return float(max(found))


def _blurred(values: Array, blur: float) -> Array:
    return cv2.GaussianBlur(values, (0, 0), blur)


def compressed(image: Image.Image, jpeg: dict[str, Any]) -> Image.Image:
    """As a JPEG with these options would have it; with none, as it is."""
    if not jpeg:
        return image
    image.save(file := io.BytesIO(), "JPEG", **jpeg)
    return Image.open(file)


def residue(source: Image.Image, made: Image.Image, jpeg: dict[str, Any]) -> Residue:
    """For pictures of one size. `jpeg` is how `made` was compressed; empty if without loss."""
    box = _busiest(made)
    source, made = source.crop(box), made.crop(box)
    again = compressed(source, jpeg)
    before, after, remade = (np.asarray(i.convert("F")) for i in (source, made, again))
    left = after - remade
    return Residue(_rms(after - before), _rms(remade - before), abs(left.mean()), _rms(left))


def own_detail(large: Image.Image, small: Image.Image) -> float:
    """How far enlarging the smaller misses the larger, over how far shrinking misses the smaller.

    It is under 1 for an enlargement. An original has detail that enlarging would lack besides.
    """
    (x0, y0, x1, y1), (x, y) = _busiest(small), np.divide(large.size, small.size).tolist()
    box = round(x0 * x), round(y0 * y), round(x1 * x), round(y1 * y)
    within = box[0] / x, box[1] / y, min(small.width, box[2] / x), min(small.height, box[3] / y)
    own, lesser = large.crop(box), small.crop((x0, y0, x1, y1))
    around = x0 * x, y0 * y, min(large.width, x1 * x), min(large.height, y1 * y)
    up = min(_apart(own, small.resize(own.size, kind, within)) for kind in _KINDS)
    down = min(_apart(lesser, large.resize(lesser.size, kind, around)) for kind in _KINDS)
    return up / max(down, 1e-6)


def _apart(one: Image.Image, other: Image.Image) -> float:
    return _rms(np.asarray(one.convert("F")) - np.asarray(other.convert("F")))


def _busiest(image: Image.Image) -> tuple[int, int, int, int]:
    """The square with the most detail, on JPEG's grid."""
    if max(image.size) <= _SAMPLE_SIDE:
        return 0, 0, *image.size
    edges = np.abs(cv2.Laplacian(np.asarray(image.convert("L")), cv2.CV_16S)).clip(0, 255)
    cells = np.asarray(Image.fromarray(edges.astype(np.uint8)).reduce(_CELL), np.float32)
    side = _SAMPLE_SIDE // _CELL
    sums = cv2.blur(cells, (side, side), anchor=(0, 0), borderType=cv2.BORDER_CONSTANT)
    y, x = (int(at) * _CELL for at in np.unravel_index(sums.argmax(), sums.shape))
    return x, y, min(image.width, x + _SAMPLE_SIDE), min(image.height, y + _SAMPLE_SIDE)


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
