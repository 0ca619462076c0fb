"""Proves that two pictures are versions of one: cropped, captioned, toned, mirrored or tilted.

Local features propose how one lies on the other, and their aligned detail has to agree.
"""

import contextlib
import functools
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from intarsia.domain.features import Array

cv2.setNumThreads(1)

# A small picture is enlarged to this, since features need room around them.
_LEAST_SIDE = 288
_POINTS, _LEVELS, _LEVEL_STEP, _BORDER = 560, 7, 1.25, 16
_NEAREST_RATIO = 0.85
_LEAST_INLIERS, _INLIER_PIXELS, _MOST_SCALE = 4, 4.0, 8
# Detail is compared at most at this size, in cells of this many pixels.
_COMPARED_SIDE, _CELL = 256, 12
# A cell has detail from this spread in grey levels, and agrees from this correlation.
_DETAIL, _AGREEING = 0.6, 0.7
_GLANCE = 16, 16
_REFINEMENTS, _STEPS = 2, 4
_LEAST_OF_COMMON = 0.5
_LEAST_CELLS, _LEAST_AGREEMENT, _LEAST_COVER = 12, 0.6, 0.3


class Points(NamedTuple):
    """Local features: where each is, and its bits."""

    places: Array
    bits: Array


class Version(NamedTuple):
    """How one picture lies in another."""

    # The share of their common detail that agrees.
    agreement: float
    # Its corners, as fractions of the other.
    corners: Array
    is_mirrored: bool


@dataclass(eq=False)
class View:
    """A picture in grey, with its features once they are needed."""

    grey: Array

    @classmethod
    def of(cls, image: Image.Image) -> View:
        scale = max(1, _LEAST_SIDE / max(image.size))
        size = round(image.width * scale), round(image.height * scale)
        return cls(np.asarray(image.convert("L").resize(size, Image.Resampling.BICUBIC)))

    @functools.cached_property
    def mirrored(self) -> View:
        return View(np.ascontiguousarray(self.grey[:, ::-1]))

    @functools.cached_property
    def points(self) -> Points:
        # A larger picture gets further levels, so that its smallest is as small.
        scale = max(self.grey.shape) / _LEAST_SIDE
        levels = _LEVELS + round(np.log(scale) / np.log(_LEVEL_STEP))
        finder = cv2.ORB.create(
            round(_POINTS * scale), _LEVEL_STEP, levels, _BORDER, fastThreshold=5
        )
        # Evened out, or a caption's letters would take all the points.
        even = cv2.createCLAHE(3, (4, 4)).apply(self.grey)
        found, bits = (
            finder.detectAndCompute(even, None) if min(even.shape) > 2 * _BORDER else ((), None)
        )
        places = np.array([point.pt for point in found], np.float32).reshape(-1, 2)
        return Points(places, np.empty((0, 32), np.uint8) if bits is None else bits)


def version_in(query: View, other: View) -> Version | None:
    """Where the query lies in the other picture, if they are proven to be of one."""
    for view in (query, query.mirrored):
        for matrix in (_proposed(view.points, other.points), _stretched(view.grey, other.grey)):
            if matrix is not None and (found := _confirmed(view.grey, other.grey, matrix)):
                return Version(*found, is_mirrored=view is not query)
    return None


def _stretched(one: Array, other: Array) -> Array | None:
    """All of one laid on all of the other, as training sets squash them, if a glance agrees."""
    glances = [cv2.resize(grey, _GLANCE, interpolation=cv2.INTER_AREA) for grey in (one, other)]
    if cv2.matchTemplate(glances[0], glances[1], cv2.TM_CCOEFF_NORMED).item() < _AGREEING:
        return None
    y, x = np.divide(other.shape, one.shape)
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2]])


def _proposed(one: Points, other: Points) -> Array | None:
    """The turn, scale and shift that most matching features agree on."""
    if min(len(one.bits), len(other.bits)) < _LEAST_INLIERS:
        return None
    distances, nearest = cv2.batchDistance(other.bits, one.bits, -1, normType=cv2.NORM_HAMMING, K=2)
    clear = np.flatnonzero(distances[:, 0] < _NEAREST_RATIO * distances[:, 1])
    # Many matched to one point would agree on shrinking everything to it.
    clear = clear[np.argsort(distances[clear, 0], kind="stable")]
    clear = clear[np.unique(nearest[clear, 0], return_index=True)[1]]
    if len(clear) < _LEAST_INLIERS:
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(
        one.places[nearest[clear, 0]], other.places[clear], ransacReprojThreshold=_INLIER_PIXELS
    )
    is_found = matrix is not None and inliers.sum() >= _LEAST_INLIERS
    return matrix if is_found and 1 / _MOST_SCALE < np.hypot(*matrix[0, :2]) < _MOST_SCALE else None


def _confirmed(query: Array, other: Array, matrix: Array) -> tuple[float, Array] | None:
    """The agreement and the query's corners, if enough detail agrees."""
    scale, (height, width) = float(np.hypot(*matrix[0, :2])), query.shape
    corners = np.array([[0, 0, 1], [width, 0, 1], [width, height, 1], [0, height, 1]])
    common = np.ptp((corners @ matrix.T).clip(0, other.shape[::-1]), axis=0)
    # No finer than either has detail for.
    zoom = min(1, 1 / scale, _COMPARED_SIDE / max(1, common.max()))
    if common.min() * zoom < 3 * _CELL:
        return None
    (moving, from_query), (fixed, from_other) = _detail(query, zoom * scale), _detail(other, zoom)
    warp = (from_query @ np.linalg.inv(from_other @ _square(matrix)))[:2].astype(np.float32)
    agrees, is_common = _agreeing(moving, fixed, warp)
    for _ in range(_REFINEMENTS):
        if agrees.sum() < _LEAST_CELLS / 2:
            return None
        warp = _refined(moving, fixed, warp, agrees)
        agrees, is_common = _agreeing(moving, fixed, warp)
    # Two photos under one banner agree in that alone.
    if agrees.sum() < max(_LEAST_CELLS, _LEAST_OF_COMMON * is_common.sum()):
        return None
    # Around what agrees there may be a margin and a caption, which are no part of the picture.
    hull = np.zeros(agrees.shape, np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(np.argwhere(agrees)[:, ::-1].astype(np.int32)), 1)
    agreement = agrees.sum() / (is_common & (hull > 0)).sum()
    # A logo that two pictures share is too little of either.
    detailed = min((_cells(each * each) > _DETAIL**2).sum() for each in (moving, fixed))
    if agreement < _LEAST_AGREEMENT or agrees.sum() < _LEAST_COVER * detailed:
        return None
    exact = np.linalg.inv(_square(warp) @ from_other) @ from_query
    return float(agreement), (corners @ exact.T)[:, :2] / other.shape[::-1]


def _agreeing(moving: Array, fixed: Array, warp: Array) -> tuple[Array, Array]:
    """Of the fixed picture's cells: those that agree, and those where both have detail."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    laid = cv2.warpAffine(moving, warp, fixed.shape[::-1], flags=flags)
    own, theirs = _cells(laid * laid), _cells(fixed * fixed)
    is_common = np.minimum(own, theirs) > _DETAIL**2
    return is_common & (_cells(laid * fixed) > _AGREEING * np.sqrt(own * theirs)), is_common


def _refined(moving: Array, fixed: Array, warp: Array, agrees: Array) -> Array:
    """A better warp, judged by the cells that agree so far. A few features give a rough one."""
    pixels = np.kron(agrees, np.ones((_CELL, _CELL))).astype(np.uint8)
    mask = cv2.warpAffine(pixels, warp, moving.shape[::-1])
    steps = cv2.TERM_CRITERIA_COUNT, _STEPS, 0
    with contextlib.suppress(cv2.error):  # It raises where it does not converge.
        _, warp = cv2.findTransformECC(
            fixed, moving, warp.copy(), cv2.MOTION_AFFINE, steps, mask, 1
        )
    return warp


def _square(matrix: Array) -> Array:
    return np.vstack([matrix, [0, 0, 1]])


def _detail(grey: Array, zoom: float) -> tuple[Array, Array]:
    """A picture's middle frequencies at another size, and the matrix from its pixels to those."""
    size = np.maximum(1, np.rint(np.array(grey.shape[::-1]) * zoom)).astype(int)
    small = cv2.resize(grey, size.tolist(), interpolation=cv2.INTER_AREA).astype(np.float32)
    x, y = size / grey.shape[::-1]
    matrix = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
    return cv2.GaussianBlur(small, (0, 0), 1.2) - cv2.GaussianBlur(small, (0, 0), 3), matrix


def _cells(values: Array) -> Array:
    rows, columns = np.array(values.shape) // _CELL
    whole = values[: rows * _CELL, : columns * _CELL]
    means: Array = whole.reshape(rows, _CELL, columns, _CELL).mean(axis=(1, 3))
    return means
