"""Pixels, planes and label maps between messages and checked arrays."""

import math

import numpy as np
from numpy.typing import NDArray

from intarsia.domain.limits import MAX_REGIONS, MAX_WIRE_SIDE
from intarsia.errors import require, require_range
from intarsia.v1.analysis_pb2 import LabelMap, LabPlanes, Pixels

Raster = NDArray[np.uint8]


def rgb_of(pixels: Pixels, field: str) -> Raster:
    """A read-only (height, width, 3) view."""
    return _view(pixels.rgb, (pixels.height, pixels.width, 3), field)


def labels_of(label_map: LabelMap, field: str) -> tuple[Raster, int]:
    """A read-only (height, width) view, and the number of regions."""
    data = label_map.labels
    labels = _view(data, (label_map.height, label_map.width), field)
    count = int(labels.max())
    require(1 <= count <= MAX_REGIONS, field, f"must hold 1 to {MAX_REGIONS} regions")
    gapless = all(number in data for number in range(1, count))
    require(gapless, field, "regions must be numbered from 1 without gaps")
    return labels, count


def to_label_map(labels: Raster) -> LabelMap:
    """The message for a (height, width) array."""
    return LabelMap(height=labels.shape[0], width=labels.shape[1], labels=labels.tobytes())


def planes_of(planes: LabPlanes, field: str) -> NDArray[np.float32]:
    """A read-only (3, height, width) view of L*, a* and b*."""
    data = _view(planes.values, (planes.height, planes.width, 12), field)
    lab = data.view(np.float32).reshape(3, planes.height, planes.width)
    # Kernels look tables up by these values.
    require(lab.min() >= -127 and lab.max() <= 127, field, "must lie between −127 and 127")
    return lab


def to_planes(lab: NDArray[np.float32]) -> LabPlanes:
    """The message for a (3, height, width) array."""
    return LabPlanes(height=lab.shape[1], width=lab.shape[2], values=lab.tobytes())


def region_at(labels: Raster, x: float, y: float) -> int:
    """The region at a point given in fractions, or the nearest one."""
    height, width = labels.shape
    row, column = min(int(y * height), height - 1), min(int(x * width), width - 1)
    if not labels[row, column]:
        rows, columns = np.nonzero(labels)
        nearest = np.argmin((rows - row) ** 2 + (columns - column) ** 2)
        row, column = rows[nearest], columns[nearest]
    return int(labels[row, column])


def resampled(labels: Raster, shape: tuple[int, ...]) -> Raster:
    """A label map at another height and width."""
    sizes = zip(shape, labels.shape, strict=True)
    rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for new, old in sizes)
    return np.ascontiguousarray(labels[rows][:, columns])


def fitted(width: int, height: int, long_side: int) -> tuple[int, int]:
    """The size shrunk to fit the long side, never enlarged."""
    scale = min(1.0, long_side / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _view(data: bytes, shape: tuple[int, ...], field: str) -> Raster:
    require_range(shape[0], f"{field}.height", 1, MAX_WIRE_SIDE)
    require_range(shape[1], f"{field}.width", 1, MAX_WIRE_SIDE)
    expected = math.prod(shape)
    require(len(data) == expected, field, f"needs {expected} bytes for its size, not {len(data)}")
    return np.frombuffer(data, np.uint8).reshape(shape)
