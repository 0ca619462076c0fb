"""A table's rows in a third of the bytes, from which distances can be estimated.

Only a table's widest feature is sketched; its other columns stay plain. Each batch of images has
its own grid, so a sketch suits any collection and nothing is trained. The sixth of the columns that
vary most, the lead, keep four bits each, and the rest two.
"""

import functools
from typing import NamedTuple

import numpy as np

from intarsia.domain.codes import REGIONS, Layout
from intarsia.domain.features import Array

LEAD_BITS, REST_BITS = 4, 2
# Before its bits, a row has three float32: its squared length, the scale that makes its products
# unbiased, and the length of what is lost.
FACTOR_BYTES = 12
# Bits are read this many bytes at a time.
STRIDE = 32
_NARROWEST = 128
# The step that loses least of a normal distribution, in standard deviations.
_STEPS = {LEAD_BITS: 0.335, REST_BITS: 0.996}


class Shape(NamedTuple):
    """Which of a table's `width` columns are sketched, and how many of those lead."""

    width: int
    first: int
    sketched: int
    leading: int

    @property
    def plain_columns(self) -> Array:
        return np.delete(np.arange(self.width), np.s_[self.first : self.first + self.sketched])

    @property
    def row_bytes(self) -> tuple[int, int, int]:
        """Of `Sketch.lead`, `rest` and `plain`."""
        lead = _bytes_for(self.leading, LEAD_BITS)
        rest = _bytes_for(self.sketched - self.leading, REST_BITS)
        return FACTOR_BYTES + lead, FACTOR_BYTES + rest, self.width - self.sketched


class Sketch(NamedTuple):
    """One batch, or several end to end."""

    # Each row's slot; 0 once its image has left.
    owners: Array
    lead: Array
    rest: Array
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
    per_stride = STRIDE * 8 // LEAD_BITS
    leading = -(-widest.width // 6 // per_stride) * per_stride
    return Shape(sum(spec.width for spec in specs), first, widest.width, leading)


def sketch_of(shape: Shape, owners: Array, rows: Array) -> Sketch:
    """One batch, from its rows of codes."""
    wide = rows[:, shape.first : shape.first + shape.sketched].astype(np.float32)
    centres = wide.mean(axis=0)
    wide -= centres
    spreads = np.sqrt(np.einsum("ij,ij->j", wide, wide) / len(wide)) + 1e-3
    order = np.argsort(-spreads, kind="stable")
    steps = spreads[order] * _STEPS[REST_BITS]
    steps[: shape.leading] *= _STEPS[LEAD_BITS] / _STEPS[REST_BITS]
    lead, rest = (
        _rounded(wide.take(order[part], axis=1), steps[part], bits)
        for part, bits in ((np.s_[: shape.leading], LEAD_BITS), (np.s_[shape.leading :], REST_BITS))
    )
    grids = np.array([[order, centres[order], steps]], np.float32)
    plain = rows.take(shape.plain_columns, axis=1)
    return Sketch(owners.astype(np.int32), lead, rest, plain, grids, np.array([0, len(rows)]))


def _bytes_for(columns: int, bits: int) -> int:
    """In whole float32, so that the next row's factors are aligned."""
    return -(-columns * bits // 32) * 4


def _rounded(values: Array, steps: Array, bits: int) -> Array:
    """Rows of factors and bits. Column c of n bytes lies in byte c % n, at place c // n."""
    top, size = 2**bits - 1, _bytes_for(len(steps), bits)
    levels = np.rint(values / steps + top / 2).clip(0, top)
    kept = (levels - top / 2) * steps
    length, overlap, kept_length = (
        np.einsum("ij,ij->i", *pair) for pair in ((values, values), (values, kept), (kept, kept))
    )
    scale = length / np.maximum(overlap, 1e-12)
    lost = np.sqrt(np.maximum(scale**2 * kept_length - length, 0))
    packed = np.zeros((len(values), size), np.uint8)
    for place, first in enumerate(range(0, len(steps), size)):
        digits = levels[:, first : first + size].astype(np.uint8)
        packed[:, : digits.shape[1]] |= digits << place * bits
    factors = np.stack([length, scale, lost], axis=1).astype("<f4")
    return np.concatenate([factors.view(np.uint8), packed], axis=1)
