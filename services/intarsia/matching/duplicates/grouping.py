"""Groups the copies of one picture: resized, recompressed, mirrored or quarter-turned.

A k-d tree over numbers that no mirror or turn changes proposes pairs. Their signatures then have to
agree in some orientation, and at last their thumbnails in every spot, so look-alikes stay apart.
"""

import functools
import io
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageChops, ImageStat
from scipy.cluster.hierarchy import DisjointSet
from scipy.fft import dctn
from scipy.spatial import KDTree

from intarsia.compute import cores
from intarsia.domain.features import SIGNATURE_SIDE, Array

# Root mean square of the difference in L*.
_SIGNATURE_TOLERANCE = 1.5
_NEIGHBOURS = 12
_FREQUENCIES = 4
_ASPECT_TOLERANCE = 0.03
# Thumbnails are compared on a grid of at most this side, in 8-bit luma and chroma.
_GRID = 48
_SPOT_TOLERANCE = 14
_SPOT_SHARE_OF_CONTRAST = 0.25
_CHROMA_TOLERANCE = 5
# Each way to mirror or turn: whether to transpose, then whether to flip rows and columns.
_ORIENTATIONS = [(t, v, h) for t in (False, True) for v in (False, True) for h in (False, True)]


def groups_of_duplicates(signatures: Array, thumbnail: Callable[[int], bytes]) -> list[list[int]]:
    """Groups of two or more indexes into (images, 64) signatures. No thumbnail means no image."""
    cells = signatures.reshape(-1, SIGNATURE_SIDE, SIGNATURE_SIDE).astype(np.float32)
    keys, sets = _invariants(cells), DisjointSet()
    opened = functools.lru_cache(4096)(lambda index: _small(thumbnail(index)))
    refuted: set[tuple[int, int]] = set()
    members = np.arange(len(cells))
    # Each pass keeps one member of each group, so that a group larger than _NEIGHBOURS closes up.
    while len(members) > 1:
        merged, is_crowded = 0, np.zeros(len(cells), bool)
        pairs, crowded = _near_pairs(keys[members])
        is_crowded[members[crowded]] = True
        for a, b, errors in _with_errors(cells, members[pairs]):
            sets.add(a)
            sets.add(b)
            if (a, b) in refuted or sets.connected(a, b):
                continue
            likely = np.flatnonzero(errors <= min(_SIGNATURE_TOLERANCE, errors.min() + 0.3))
            if any(_agree(opened(a), opened(b), _ORIENTATIONS[way]) for way in likely):
                merged += sets.merge(a, b)
            else:
                refuted.add((a, b))
        if not merged:
            break
        crowd = np.flatnonzero(is_crowded).tolist()
        for index in crowd:
            sets.add(index)
        members = np.unique([sets[index] for index in crowd])
    return [sorted(group) for group in sets.subsets() if len(group) > 1]


def _invariants(cells: Array) -> Array:
    """Two pictures are never further apart in these than their signatures in any orientation."""
    low = (
        np.abs(dctn(cells, axes=(1, 2), norm="ortho")[:, :_FREQUENCIES, :_FREQUENCIES])
        / SIGNATURE_SIDE
    )
    rows, columns = np.triu_indices(_FREQUENCIES, 1)
    upper, lower = low[:, rows, columns], low[:, columns, rows]
    diagonal = np.diagonal(low, axis1=1, axis2=2)
    return np.concatenate([diagonal, np.maximum(upper, lower), np.minimum(upper, lower)], axis=1)


def _near_pairs(keys: Array) -> tuple[Array, Array]:
    """Distinct pairs of rows within the tolerance, and which rows may have more than were found."""
    tree, neighbours = KDTree(keys), np.empty((len(keys), _NEIGHBOURS), np.intp)
    # In the tree's own order, each query finds its nodes in the cache. Copies differ little at low
    # frequencies, so the search need only be sure of half the tolerance, which is what eps says.
    _, neighbours[tree.indices] = tree.query(
        keys[tree.indices],
        _NEIGHBOURS,
        eps=1,
        distance_upper_bound=_SIGNATURE_TOLERANCE,
        workers=cores.available(),
    )
    rows, places = np.nonzero(
        (neighbours < len(keys)) & (neighbours != np.arange(len(keys))[:, None])
    )
    pairs = np.unique(np.sort(np.c_[rows, neighbours[rows, places]], axis=1), axis=0)
    return pairs, neighbours[:, -1] < len(keys)


def _with_errors(cells: Array, pairs: Array) -> Sequence[tuple[int, int, Array]]:
    """The pairs whose signatures agree in some orientation, with their error in each."""
    found: list[tuple[int, int, Array]] = []
    for part in np.array_split(pairs, len(pairs) // 50_000 + 1):
        first, second = cells[part[:, 0]], cells[part[:, 1]]
        squared = [((first - _turned(second, way)) ** 2).mean(axis=(1, 2)) for way in _ORIENTATIONS]
        errors = np.sqrt(np.stack(squared, axis=1))
        near = errors.min(axis=1) <= _SIGNATURE_TOLERANCE
        found += zip(part[near, 0].tolist(), part[near, 1].tolist(), errors[near], strict=True)
    return found


def _turned(cells: Array, way: tuple[bool, bool, bool]) -> Array:
    cells = cells.swapaxes(1, 2) if way[0] else cells
    return cells[:, :: -1 if way[1] else 1, :: -1 if way[2] else 1]


def _small(jpeg: bytes) -> tuple[Image.Image, tuple[int, int]] | None:
    """A thumbnail on the grid, and its own size."""
    try:
        image = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
        size = image.size
        drafted = image.draft("YCbCr", (2 * _GRID, 2 * _GRID)) if max(size) <= 1024 else None
        if not drafted:
            return None
        return image.convert("YCbCr").resize(
            (_GRID, _GRID), Image.Resampling.BILINEAR, drafted[1]
        ), size
    except OSError:
        return None


def _agree(
    first: tuple[Image.Image, tuple[int, int]] | None,
    second: tuple[Image.Image, tuple[int, int]] | None,
    way: tuple[bool, bool, bool],
) -> bool:
    if not first or not second:
        return False
    (one, size), (other, other_size) = first, second
    other_size = other_size[::-1] if way[0] else other_size
    shortest = min(*size, *other_size)
    stretch = abs(np.log(size[0] * other_size[1] / (size[1] * other_size[0])))
    if stretch > _ASPECT_TOLERANCE + 1 / shortest:
        return False
    steps = (
        Image.Transpose.TRANSPOSE,
        Image.Transpose.FLIP_TOP_BOTTOM,
        Image.Transpose.FLIP_LEFT_RIGHT,
    )
    for step in (step for step, taken in zip(steps, way, strict=True) if taken):
        other = other.transpose(step)
    # A small copy has lost its detail, so the two are compared without it.
    factor = next(f for f in (1, 2, 3, 4, 6) if shortest * f >= 2 * _GRID or f == 6)
    one, other = one.reduce(factor), other.reduce(factor)
    difference = ImageStat.Stat(ImageChops.difference(one, other))
    contrast = ImageStat.Stat(one.getchannel(0)).stddev[0]
    spot_tolerance = max(_SPOT_TOLERANCE, _SPOT_SHARE_OF_CONTRAST * contrast)
    chroma_spot = max(difference.extrema[1][1], difference.extrema[2][1])
    return bool(
        difference.extrema[0][1] <= spot_tolerance
        and max(difference.rms[1:]) <= _CHROMA_TOLERANCE
        and chroma_spot <= 6 * _CHROMA_TOLERANCE
    )
