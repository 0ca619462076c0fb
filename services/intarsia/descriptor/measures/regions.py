"""The region paper's descriptors: colour, texture, shape and position (its section 3)."""

import numpy as np

from intarsia.compute.kernels import Array, Bytes2, Floats3, kernel
from intarsia.domain import features
from intarsia.imaging.planes import blur_into, gradients
from intarsia.imaging.sums import PLANES, XX, XY, YY, X, Y, region_means

f32 = np.float32
# Added to λ1, in (L* per pixel)²: rounding noise in a flat area has no direction.
_NOISE_FLOOR = 0.01


def describe_regions(lab: Array, labels: Array, count: int) -> dict[str, Array]:
    """One row per region for each feature, from (3, H, W) L*a*b* planes and (H, W) labels."""
    rows = _region_rows(lab, labels, count)
    return {
        features.COLOR_MEAN: rows[:, 0:3],
        features.TENSOR: rows[:, 3:7],
        features.AREA: rows[:, 7:8],
        features.AXES: rows[:, 8:11],
        features.CENTER: rows[:, 11:13],
    }


@kernel
def _pixel_planes(lab: Floats3) -> Array:
    """L*, a*, b*; then contrast, anisotropy, and anisotropy × (cos 2θ, sin 2θ); then padding.

    From the eigenvalues λ1 ≥ λ2 of the smoothed structure tensor of L*: contrast is 2√(λ1 + λ2),
    anisotropy 1 − λ2/λ1, and θ the direction of the gradient.
    """
    _, height, width = lab.shape
    size = height * width
    slopes = gradients(lab[0]).reshape(2, size)
    product, tensor = np.empty(size, np.float32), np.empty((3, height, width), np.float32)
    for entry in range(3):
        first, second = slopes[entry // 2], slopes[(entry + 1) // 2]
        for i in range(size):
            product[i] = first[i] * second[i]
        blur_into(product.reshape(height, width), tensor[entry], 1.0)
    planes = np.zeros((9, size), np.float32)
    colors, copy = lab.reshape(-1), planes.reshape(-1)
    for i in range(3 * size):
        copy[i] = colors[i]
    xx, xy, yy = tensor[0].reshape(-1), tensor[1].reshape(-1), tensor[2].reshape(-1)
    contrast, anisotropy, cosine, sine = planes[3], planes[4], planes[5], planes[6]
    for i in range(size):
        trace, along, across = xx[i] + yy[i], xx[i] - yy[i], f32(2) * xy[i]
        gap = np.sqrt(along * along + across * across)
        inverse = f32(1) / (f32(0.5) * (trace + gap) + f32(_NOISE_FLOOR))
        contrast[i], anisotropy[i] = f32(2) * np.sqrt(trace), gap * inverse
        cosine[i], sine[i] = along * inverse, across * inverse
    return planes.reshape(9, height, width)


@kernel
def _region_rows(lab: Floats3, labels: Bytes2, count: int) -> Array:
    """Means of the pixel planes; then area, eccentricity, its orientation, and the centroid.

    From the eigenvalues ρ1 ≥ ρ2 of the scatter matrix: area is √(ρ1 ρ2), eccentricity 1 − ρ2/ρ1.
    """
    height, width = labels.shape
    means = region_means(_pixel_planes(lab), labels, count)
    rows = np.empty((count, 13))
    for region in range(count):
        mean, row = means[region], rows[region]
        for column in range(7):
            row[column] = mean[PLANES + column]
        # A pixel is a square, not a point: its own 1/12 keeps both eigenvalues above 0.
        xx, yy = mean[XX] - mean[X] ** 2 + 1 / 12, mean[YY] - mean[Y] ** 2 + 1 / 12
        xy = mean[XY] - mean[X] * mean[Y]
        gap = np.sqrt((xx - yy) ** 2 + 4 * xy * xy)
        major = (xx + yy + gap) / 2
        row[7] = 12 * np.sqrt(max(0.0, xx * yy - xy * xy)) / (height * width)
        row[8], row[9], row[10] = gap / major, (xx - yy) / major, 2 * xy / major
        row[11], row[12] = (mean[X] + 0.5) / width, (mean[Y] + 0.5) / height
    return rows
