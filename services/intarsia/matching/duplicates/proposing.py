"""Proposes pairs that may be copies, a bounded number for each image.

A k-d tree over numbers that no mirror or turn changes finds neighbours. Their signatures then have
to agree in some orientation, and so does a glance at their thumbnails.
"""

import io
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image as Pillow

from intarsia.compute import cores
from intarsia.compute.science import scipy
from intarsia.domain import dates
from intarsia.domain.batches import batched
from intarsia.domain.features import SIGNATURE_SIDE, Array
from intarsia.domain.limits import MAX_WIRE_SIDE
from intarsia.matching.duplicates import turning
from intarsia.matching.stores.base import Store, Stored
from intarsia.v1.collection_pb2 import Image

# Root mean square of the difference in L*.
_SIGNATURE_TOLERANCE = 1.5
_NEIGHBOURS, _FREQUENCIES = 12, 4
_GLANCE_SIDE = 24
# In grey levels: a floor, and a share of the picture's contrast.
_GLANCE_FLOOR, _GLANCE_SHARE = 2.0, 0.12
# Files of one size and kind are frames of a series, unless their pixels are all but the same.
_SERIES_BYTES, _SERIES_ERROR, _SERIES_BIAS, _SERIES_PAIRS = 0.1, 1.0, 0.15, 2
_PAIRS_AT_ONCE = 2000

Pair = tuple[str, str]


class _Glance(NamedTuple):
    image: Image
    grid: Array


def pair_of(one: str, other: str) -> Pair:
    return (one, other) if one < other else (other, one)


def near_pairs(signatures: Array, asked: Array) -> Array:
    """Pairs of rows of (images, side, side) signatures that agree, with one of them among `asked`.

    Pairs that share a row mostly lie close together.
    """
    keys = np.concatenate(list(map(_invariants, _batches(signatures, 50_000))))
    tree = scipy.spatial.KDTree(keys, balanced_tree=False)
    # In the tree's own order, each query finds its nodes in the cache. Copies differ little at low
    # frequencies, so the search need only be sure of half the tolerance, which is what eps says.
    rows = tree.indices[asked[tree.indices]]
    _, neighbours = tree.query(
        keys[rows],
        _NEIGHBOURS,
        1,
        distance_upper_bound=_SIGNATURE_TOLERANCE,
        workers=cores.available(),
    )
    at, places = np.nonzero((neighbours < len(keys)) & (neighbours != rows[:, None]))
    pairs = np.sort(np.c_[rows[at], neighbours[at, places]], axis=1)
    pairs = pairs[np.sort(np.unique(pairs[:, 0] * len(keys) + pairs[:, 1], return_index=True)[1])]
    return np.concatenate(
        [
            some[turning.errors(*signatures[some.T]).min(axis=1) <= _SIGNATURE_TOLERANCE]
            for some in _batches(pairs, 50_000)
        ]
    )


def after_a_glance(store: Store, pairs: Sequence[Pair], step: Callable[[int], None]) -> list[Pair]:
    """The pairs whose facts and small thumbnails leave it open that they are copies."""
    kept, in_series, twins = list[Pair](), list[tuple[float, Pair]](), defaultdict(set)
    glances: dict[str, _Glance] = {}
    for some in batched(pairs, _PAIRS_AT_ONCE):
        ids = {image_id for pair in some for image_id in pair}
        glances = {image_id: glance for image_id, glance in glances.items() if image_id in ids}
        for stored in _read(store, list(ids - glances.keys())):
            if (grid := _grid(stored.thumbnail)) is not None:
                glances[stored.image.id] = _Glance(stored.image, grid)
                twins[hash(stored.thumbnail), stored.image.taken.seconds].add(stored.image.id)
        seen = [(glances[a], glances[b]) for a, b in some if a in glances and b in glances]
        for pair, error, is_series in _open_pairs(seen):
            in_series += [(error, pair)] if is_series else []
            kept += [] if is_series else [pair]
        step(len(some))
    counts = Counter[str]()
    for _, pair in sorted(in_series):
        if min(counts[image_id] for image_id in pair) < _SERIES_PAIRS:
            counts.update(pair)
            kept.append(pair)
    # In a crowd, a file's twin may not be among its neighbours.
    for first, *others in map(sorted, twins.values()):
        kept += ((first, other) for other in others)
    return kept


def are_taken_apart(one: Image, other: Image) -> bool:
    return one.HasField("taken") and other.HasField("taken") and one.taken != other.taken


def may_be_series(one: Image, other: Image) -> bool:
    is_one_kind = (one.width, one.height, one.format) == (other.width, other.height, other.format)
    return is_one_kind and abs(one.file_size - other.file_size) <= _SERIES_BYTES * one.file_size


def _open_pairs(seen: list[tuple[_Glance, _Glance]]) -> Iterator[tuple[Pair, float, bool]]:
    if not (seen := [(a, b) for a, b in seen if not are_taken_apart(a.image, b.image)]):
        return
    first, second = (np.array([glance.grid for glance in side]) for side in zip(*seen, strict=True))
    errors, biases = turning.errors(first, second).min(axis=1), (first - second).mean(axis=(1, 2))
    for at in np.flatnonzero(errors <= _GLANCE_FLOOR + _GLANCE_SHARE * first.std(axis=(1, 2))):
        (one, _), (other, _) = seen[at]
        is_series = may_be_series(one, other)
        if not is_series or (errors[at] <= _SERIES_ERROR and abs(biases[at]) <= _SERIES_BIAS):
            yield (one.id, other.id), float(errors[at]), is_series


def _read(store: Store, ids: list[str]) -> Iterator[Stored]:
    for some in batched(ids):
        for stored in store.read(some, thumbnail=True).values():
            dates.keep_own(stored.image)
            yield stored


def thumbnail_in(jpeg: bytes) -> Pillow.Image | None:
    """Not yet decoded. None for one that is damaged, or is a large picture in disguise."""
    try:
        image = Pillow.open(io.BytesIO(jpeg), formats=["JPEG"])
    except OSError, Pillow.DecompressionBombError:
        return None
    return image if max(image.size) <= MAX_WIRE_SIDE else None


def grid_of(image: Pillow.Image) -> Array:
    grey = image.convert("L").convert("F")
    return np.asarray(grey.resize((_GLANCE_SIDE,) * 2, Pillow.Resampling.BILINEAR))


def _grid(jpeg: bytes) -> Array | None:
    try:
        if image := thumbnail_in(jpeg):
            image.draft("L", None)
            return grid_of(image)
    except OSError:
        pass
    return None


def _batches(rows: Array, size: int) -> list[Array]:
    return np.array_split(rows, len(rows) // size + 1)


def _invariants(cells: Array) -> Array:
    """Two pictures are never further apart in these than their signatures in any orientation."""
    spectrum = scipy.fft.dctn(cells, axes=(1, 2), norm="ortho")[:, :_FREQUENCIES, :_FREQUENCIES]
    low = np.abs(spectrum) / SIGNATURE_SIDE
    rows, columns = np.triu_indices(_FREQUENCIES, 1)
    upper, lower = low[:, rows, columns], low[:, columns, rows]
    diagonal = np.diagonal(low, axis1=1, axis2=2)
    return np.concatenate([diagonal, np.maximum(upper, lower), np.minimum(upper, lower)], axis=1)
