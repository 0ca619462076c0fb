"""Pixels and label maps between messages and checked arrays."""

import numpy as np
from numpy.typing import NDArray

from intarsia.errors import require, require_range
from intarsia.limits import MAX_REGIONS, MAX_WIRE_SIDE
from intarsia.v1.analysis_pb2 import LabelMap, Pixels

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
    expected = shape[0] * shape[1] * (3 if len(shape) == 3 else 1)
    require(len(data) == expected, field, f"needs {expected} bytes for its size, not {len(data)}")
    return np.frombuffer(data, np.uint8).reshape(shape)
