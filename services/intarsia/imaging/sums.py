"""Sums of planes over each region of a label map."""

import numpy as np

from intarsia.compute.kernels import Array, Bytes2, Floats3, kernel

# Columns of the result that come before the planes' own.
AREA, X, Y, XX, XY, YY, PLANES = range(7)


@kernel
def region_means(planes: Floats3, labels: Bytes2, count: int) -> Array:
    """One row per region from 1: its area, the means of x, y, x², xy and y², and of each plane.

    Planes come in threes. Coordinates are those of pixel centres, from 0.
    """
    height, width = labels.shape
    sums = np.zeros((count + 1, PLANES + len(planes)))
    ends = np.empty(width, np.uint64)
    for y in range(height):
        row = labels[y]
        runs = 0
        for x in range(width - 1):
            ends[np.uint64(runs)] = x + 1
            runs += row[x] != row[x + 1]
        ends[runs] = width
        start = np.uint64(0)
        for run in range(runs + 1):
            end, region = ends[run], row[start]
            length = float(end - start)
            middle = start + (length - 1) / 2
            sums[region, AREA] += length
            sums[region, X] += length * middle
            sums[region, Y] += length * y
            sums[region, XX] += length * (middle * middle + (length * length - 1) / 12)
            sums[region, XY] += length * middle * y
            sums[region, YY] += length * y * y
            for plane in range(0, len(planes), 3):
                first = second = third = np.float32(0)
                for at in range(start, end):
                    first += planes[plane, y, at]
                    second += planes[plane + 1, y, at]
                    third += planes[plane + 2, y, at]
                sums[region, PLANES + plane] += first
                sums[region, PLANES + plane + 1] += second
                sums[region, PLANES + plane + 2] += third
            start = end
    for region in range(1, count + 1):
        for column in range(1, sums.shape[1]):
            sums[region, column] /= max(sums[region, AREA], 1.0)
    return sums[1:]


@kernel
def patch_shares(labels: Bytes2, count: int, side: int) -> Array:
    """(count, side²): the share of the picture that each region has of each patch of a square grid.

    A pixel is divided bilinearly among the four patches whose centres are nearest.
    """
    height, width = labels.shape
    shares = np.zeros((count + 1, side, side), np.float32)
    lefts, to_right = np.empty(width, np.uint64), np.empty(width, np.float32)
    for x in range(width):
        across = min(max((x + 0.5) * side / width - 0.5, 0.0), side - 1.0)
        lefts[x], to_right[x] = int(across), across - int(across)
    last, pixel = np.uint64(side - 1), np.float32(1 / (height * width))
    for y in range(height):
        down = min(max((y + 0.5) * side / height - 0.5, 0.0), side - 1.0)
        top, bottom = np.uint64(down), np.uint64(min(int(down) + 1, side - 1))
        lower = np.float32(down - int(down)) * pixel
        upper = pixel - lower
        for x in range(width):
            region, left, right_share = labels[y, x], lefts[x], to_right[x]
            right, left_share = min(left + np.uint64(1), last), np.float32(1) - right_share
            shares[region, top, left] += upper * left_share
            shares[region, top, right] += upper * right_share
            shares[region, bottom, left] += lower * left_share
            shares[region, bottom, right] += lower * right_share
    return shares.reshape(count + 1, side * side)[1:]
