"""The segmentation protocol: how well regions agree with people's segmentations."""

from pathlib import Path

import numpy as np
from PIL import Image

from intarsia.compute.science import scipy
from intarsia.domain.features import Array
from intarsia.domain.rasters import resampled
from intarsia.errors import InvalidArgument, require


def read_mask(path: Path) -> Array:
    """The numbers in a grey or palette PNG."""
    try:
        mask = np.asarray(Image.open(path, formats=["PNG"]))
    except OSError as error:
        raise InvalidArgument(f"{path}: is no PNG that can be read: {error}") from None
    require(mask.ndim == 2, str(path), "must be a grey or palette PNG, with one number a pixel")
    return mask.astype(np.uint16)


def scaled_labels(labels: Array, shape: tuple[int, ...]) -> Array:
    """A label map at another size, with pixels in no region given to the nearest one."""
    if not labels.all():
        labels = labels[
            tuple(scipy.ndimage.distance_transform_edt(labels == 0, return_indices=True)[1])
        ]
    return resampled(labels, shape)


def overlaps(labels: Array, truth: Array) -> Array:
    """Pixels shared by each value of `truth` (rows) and each of `labels` (columns)."""
    columns = int(labels.max()) + 1
    pairs = truth.ravel().astype(np.int64) * columns + labels.ravel()
    return np.bincount(pairs, minlength=(int(truth.max()) + 1) * columns).reshape(-1, columns)


def covering_and_rand(labels: Array, truth: Array) -> tuple[float, float]:
    """How well the regions cover one human segmentation, and the Rand index between the two."""
    shared = overlaps(labels, truth).astype(np.float64)
    segments, regions, total = shared.sum(axis=1), shared.sum(axis=0), shared.sum()
    unions = np.maximum(segments[:, None] + regions - shared, 1)
    covering = segments @ (shared / unions).max(axis=1) / total
    disagreements = segments @ segments + regions @ regions - 2 * (shared**2).sum()
    return float(covering), float(1 - disagreements / max(total * (total - 1), 1))
