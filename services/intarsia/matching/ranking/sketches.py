"""A table's rows in a third of the bytes, from which distances can be estimated.

Only a table's widest feature is sketched; its other columns stay plain. Each batch of images has
its own grid, so a sketch suits any collection and nothing is trained. The third of the columns that
vary most keep four bits each, and the rest two.
"""

import functools
from typing import NamedTuple

import numpy as np

from intarsia.domain.codes import REGIONS, Layout
from intarsia.domain.features import Array

# Before its bits, a row has three float32: its squared length, the scale that makes its products
# unbiased, and the length of what is lost.
FACTOR_BYTES = 12
# The scan reads this many bytes at a time.
STRIDE = 32
# The bits are two runs of bytes. With n bytes in each, column c lies in byte c % n of a run, and
# the entry c // n here gives the run, the shift and the number of bits.
PLACES = (0, 0, 4), (0, 4, 4), (1, 0, 2), (1, 2, 2), (1, 4, 2), (1, 6, 2)
_NARROWEST = 128
# By bits: the step that loses least of a normal distribution, in standard deviations.
_STEPS = {4: 0.335, 2: 0.996}


class Shape(NamedTuple):
    """Which of a table's `width` columns are sketched."""

    width: int
    first: int
    sketched: int

    @property
    def plain_columns(self) -> Array:
        return np.delete(np.arange(self.width), np.s_[self.first : self.first + self.sketched])

    @property
    def run_bytes(self) -> int:
        return -(-self.sketched // (len(PLACES) * STRIDE)) * STRIDE

    @property
    def row_bytes(self) -> tuple[int, int]:
        """Of `Sketch.bits` and `plain`."""
        return FACTOR_BYTES + 2 * self.run_bytes, self.width - self.sketched


class Sketch(NamedTuple):
    """One batch, or several end to end."""

    # Each row's slot; 0 once its image has left.
    owners: Array
    bits: Array
    plain: Array
    # (batches, 3, sketched): the columns, widest spread first, and their centres and steps.
    grids: Array
    # Each batch's first row, and the end.
    starts: Array


@functools.lru_cache(64)
def shape_of(layout: Layout, table: str) -> Shape | None:
    """None for a table that is narrow enough as it is."""
    columns = layout.regions if table == REGIONS else layout.whole
    specs = columns.specs.values() if table == REGIONS else [columns.specs[table]]
    widest = max(specs, key=lambda spec: spec.width)
    is_even = widest.code_bytes == len(widest.step) == len(widest.scale) == 1
    if widest.width < _NARROWEST or not is_even:
        return None
    first = columns.slices[widest.name].start if table == REGIONS else 0
    return Shape(sum(spec.width for spec in specs), first, widest.width)


def sketch_of(shape: Shape, owners: Array, rows: Array) -> Sketch:
    """One batch, from its rows of codes."""
    wide, size = rows[:, shape.first : shape.first + shape.sketched], shape.run_bytes
    # Both are rounded, since exact ones would give away a row that is erased later.
    centres = np.rint(wide.mean(axis=0, dtype=np.float32))
    apart = wide - centres
    spreads = np.sqrt(np.einsum("ij,ij->j", apart, apart) / len(rows)) + 1e-3
    spreads = 2 ** (np.rint(4 * np.log2(spreads)) / 4)
    order = np.argsort(-spreads, kind="stable")
    widths = np.repeat([width for *_, width in PLACES], size)[: shape.sketched]
    steps = spreads[order] * np.array([_STEPS[width] for width in widths], np.float32)
    values, middles = apart.take(order, axis=1), np.float32(2**widths - 1) / 2
    levels = np.rint(values / steps + middles).clip(0, 2 * middles)
    packed = np.zeros((len(rows), 2, size), np.uint8)
    for first, (run, shift, _) in zip(range(0, shape.sketched, size), PLACES, strict=False):
        digits = levels[:, first : first + size].astype(np.uint8)
        packed[:, run, : digits.shape[1]] |= digits << shift
    factors = _factors(values, (levels - middles) * steps).view(np.uint8)
    bits = np.concatenate([factors, packed.reshape(len(rows), -1)], axis=1)
    grids = np.array([[order, centres[order], steps]], np.float32)
    plain = rows.take(shape.plain_columns, axis=1)
    return Sketch(owners.astype(np.int32), bits, plain, grids, np.array([0, len(rows)]))


def _factors(values: Array, kept: Array) -> Array:
    length, overlap, kept_length = (
        np.einsum("ij,ij->i", *pair) for pair in ((values, values), (values, kept), (kept, kept))
    )
    scale = length / np.maximum(overlap, 1e-12)
    lost = np.sqrt(np.maximum(scale**2 * kept_length - length, 0))
    return np.stack([length, scale, lost], axis=1).astype("<f4")
