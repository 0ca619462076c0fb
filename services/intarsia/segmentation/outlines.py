"""Smooth borders of regions."""

import numpy as np
from contourpy import contour_generator

from intarsia.compute.science import scipy
from intarsia.domain.features import Array
from intarsia.domain.rasters import Raster
from intarsia.v1.analysis_pb2 import Outline, Point, Ring

_PAD = 3
_SMOOTHING = 0.8
# Points are about a pixel apart; every other one is enough for a smooth curve.
_THINNING = 2
_MIN_RING_POINTS = 12


def trace(labels: Raster, region: int) -> Outline:
    """The outline of one region of a (height, width) label map, in fractions of the image."""
    height, width = labels.shape
    inside = labels == region
    rows, columns = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
    corner = np.array([rows[0], columns[0]]) - _PAD
    mask = np.zeros((rows[-1] - rows[0] + 1 + 2 * _PAD, columns[-1] - columns[0] + 1 + 2 * _PAD))
    mask[_PAD:-_PAD, _PAD:-_PAD] = inside[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    # Smoothing would erase a region that is one pixel thin.
    contours = _contours(scipy.ndimage.gaussian_filter(mask, _SMOOTHING)) or _contours(mask)
    size = np.array([height, width])
    rings = []
    for contour in [c for c in contours if len(c) >= _MIN_RING_POINTS] or contours:
        points = contour[:-1:_THINNING] if len(contour) >= _MIN_RING_POINTS else contour[:-1]
        xy = ((points + corner + 0.5) / size).clip(0, 1)[:, ::-1]
        rings.append(Ring(xy=xy.ravel().round(4).tolist()))
    depth = scipy.ndimage.distance_transform_cdt(mask)
    y, x = (np.array(np.unravel_index(depth.argmax(), depth.shape)) + corner + 0.5) / size
    return Outline(region=region, rings=rings, inside=Point(x=round(x, 4), y=round(y, 4)))


def _contours(levels: Array) -> list[Array]:
    """The closed lines at half height, as rows and columns."""
    return [np.asarray(line)[:, ::-1] for line in contour_generator(z=levels).lines(0.5)]
