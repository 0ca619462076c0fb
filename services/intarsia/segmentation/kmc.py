"""K-means with connectivity constraint (Kompatsiaris, Triantafillou and Strintzis, section 2)."""

import numpy as np

from intarsia.compute.kernels import Array, Doubles2, Floats3, kernel
from intarsia.domain.limits import MAX_REGIONS
from intarsia.imaging.planes import blur_into
from intarsia.imaging.sums import AREA, PLANES, X, Y, region_means
from intarsia.segmentation.components import label_components

f32 = np.float32
# In L*a*b* units: the spread of a flat image, whose noise must not count as colour.
_MIN_COLOR_SPREAD = 2.0
_GRID_CENTRES = 150
_KMEANS_ROUNDS = 4
_KMEANS_SAMPLES = 1000
# Centres have settled when none moves further, in L*a*b* units or pixels.
_SETTLED = 0.5


def segment(
    planes: Array, spread: float, clusters: int, rounds: int, spatial_weight: float, min_area: float
) -> Array:
    """Label the planes and spread that `smoothed` gave with regions from 1; 0 is in no region.

    `clusters` is the K that it starts from and `rounds` caps steps 2 to 4. `spatial_weight` is
    λ2/λ1, and components under `min_area` of the picture are dropped.
    """
    _, height, width = planes.shape
    pull = spatial_weight * spread / np.sqrt((height**2 + width**2) / 12)
    centres = _opening_centres(planes, clusters)
    everywhere = height + width
    centres = region_means(planes, assign(planes, centres, 0.0, everywhere), clusters)
    for round_number in range(rounds):
        classes = assign(planes, centres, pull, everywhere)
        labels, count = label_components(classes, round(min_area * height * width), MAX_REGIONS)
        if round_number == rounds - 1:
            break
        previous, centres = centres, region_means(planes, labels, count)
        if _have_settled(previous, centres):
            break
    return labels


@kernel
def _have_settled(previous: Doubles2, centres: Doubles2) -> bool:
    if len(previous) != len(centres):
        return False
    for k in range(len(centres)):
        for column in (X, Y, PLANES, PLANES + 1, PLANES + 2):
            if abs(previous[k, column] - centres[k, column]) > _SETTLED:
                return False
    return True


@kernel
def smoothed(lab: Floats3, lightness: float) -> tuple[Array, float]:
    """The planes blurred and with L* weighted, and the standard deviation of their colours."""
    planes = np.empty(lab.shape, np.float32)
    variance = 0.0
    for plane in range(3):
        blur_into(lab[plane], planes[plane], lightness if plane == 0 else 1.0)
        values = planes[plane].reshape(-1)
        total = squares = 0.0
        for i in range(len(values)):
            total += values[i]
            squares += np.float64(values[i]) ** 2
        variance += max(0.0, squares / len(values) - (total / len(values)) ** 2)
    return planes, max(np.sqrt(variance), _MIN_COLOR_SPREAD)


@kernel
def assign(planes: Floats3, centres: Doubles2, pull: float, reach: int) -> Array:
    """Give each pixel the number, from 1, of its nearest centre by equation 3.

    D = ‖I − Ī_k‖ + pull × (Ā / A_k) × ‖p − S̄_k‖, where pull = (λ2 / σ_S) / (λ1 / σ_I). A centre
    competes within `reach` pixels along each axis; a pixel that none reaches gets 0.
    """
    _, height, width = planes.shape
    total_area, live = 0.0, 0
    for k in range(len(centres)):
        total_area += centres[k, AREA]
        live += centres[k, AREA] > 0
    classes = np.zeros((height, width), np.uint8)
    best, winners = np.empty(width, np.float32), np.empty(width, np.int32)
    columns, weights = np.arange(width).astype(np.float32), np.empty(len(centres), np.float32)
    for k in range(len(centres)):
        weights[k] = pull * total_area / (live * centres[k, AREA])
    for y in range(height):
        best[:], winners[:] = np.inf, 0
        for k in range(len(centres)):
            if centres[k, AREA] == 0 or abs(centres[k, Y] - y) > reach:
                continue
            c0, c1 = f32(centres[k, PLANES]), f32(centres[k, PLANES + 1])
            c2, cx = f32(centres[k, PLANES + 2]), f32(centres[k, X])
            dy2 = f32((centres[k, Y] - y) ** 2)
            weight, number = weights[k], np.int32(k + 1)
            left = max(0, min(int(cx) - reach, width - 2 * reach))
            for x in range(np.uint64(left), np.uint64(min(width, left + 2 * reach))):
                d0, d1, d2 = planes[0, y, x] - c0, planes[1, y, x] - c1, planes[2, y, x] - c2
                dx = columns[x] - cx
                distance = np.sqrt(d0 * d0 + d1 * d1 + d2 * d2) + weight * np.sqrt(dx * dx + dy2)
                so_far = best[x]
                # Numbers only rise. A plain `if` becomes a masked store, which is slow on AMD.
                winners[x] = max(winners[x], np.int32(number * (distance < so_far)))
                best[x] = min(distance, so_far)
        for x in range(width):
            classes[y, x] = winners[x]
    return classes


@kernel
def _opening_centres(planes: Floats3, clusters: int) -> Array:
    """Plain k-means on a lattice of pixels. Each start is the sample farthest from those before."""
    flat = planes.reshape(3, -1)
    stride = (flat.shape[1] // _KMEANS_SAMPLES) | 1
    count = (flat.shape[1] + stride - 1) // stride
    samples = np.empty((3, 1, count), np.float32)
    for plane in range(3):
        for i in range(count):
            samples[plane, 0, i] = flat[plane, i * stride]
    classes = np.ones((1, count), np.uint8)
    centres = np.zeros((clusters, PLANES + 3))
    nearest = np.full(count, np.inf, np.float32)
    mean = region_means(samples, classes, 1)
    for plane in range(3):
        centres[0, PLANES + plane] = mean[0, PLANES + plane]
    centres[0, AREA] = 1
    for k in range(1, clusters):
        farthest = 0
        for i in range(count):
            squared = 0.0
            for plane in range(3):
                squared += (samples[plane, 0, i] - centres[k - 1, PLANES + plane]) ** 2
            nearest[i] = min(nearest[i], squared)
            farthest = i if nearest[i] > nearest[farthest] else farthest
        # Colours this close are one colour, and an area of 0 leaves the cluster out.
        centres[k, AREA] = nearest[farthest] > 1
        for plane in range(3):
            centres[k, PLANES + plane] = samples[plane, 0, farthest]
    for _ in range(_KMEANS_ROUNDS):
        centres = region_means(samples, assign(samples, centres, 0.0, 2 * count), clusters)
    return centres


@kernel
def fine_regions(
    planes: Floats3, spread: float, rounds: int, spatial_weight: float
) -> tuple[Array, int]:
    """KMC from a grid of about 150 centres, each competing only nearby: labels and their count.

    Components too small to be regions join a neighbour, so that every pixel has a label.
    """
    _, height, width = planes.shape
    step = max(2.0, np.sqrt(height * width / _GRID_CENTRES), max(height, width) / _GRID_CENTRES)
    rows, columns = max(1, round(height / step)), max(1, round(width / step))
    cell_rows, cell_columns = (
        np.arange(height) * rows // height,
        np.arange(width) * columns // width,
    )
    labels = np.empty((height, width), np.uint8)
    for y in range(height):
        for x in range(width):
            labels[y, x] = cell_rows[y] * columns + cell_columns[x] + 1
    count = rows * columns
    for _ in range(rounds):
        centres = region_means(planes, labels, count)
        labels = assign(
            planes, centres, spatial_weight * spread / step, 8 * max(1, round(step / 8))
        )
    labels, count = label_components(labels, round(step * step / 6), 255)
    flat = labels.reshape(-1)
    first = np.argmax(flat > 0)
    flat[:first] = flat[first]
    for at in range(first, len(flat)):
        if not flat[at]:
            flat[at] = flat[at - 1] if at % width else flat[at - width]
    return labels, count
