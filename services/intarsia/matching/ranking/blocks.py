"""Rows of codes in blocks, and weighted squared distances to them."""

import numpy as np

from intarsia.compute.kernels import Array, generic, helper

# Rows lie in blocks, column by column, so that a column of a block is one long run of vector loads.
# A block is no power of two, or its columns would compete for the same cache lines.
CHUNK = 128
BLOCK = 33 * CHUNK
f32, u64 = np.float32, np.uint64


@generic
def place_rows(owners: Array, end: int, slots: Array, counts: Array) -> tuple[Array, int]:
    """Give images rows after `end`, never splitting one between blocks. Unused rows keep owner −1.

    Returns each image's first row, and the new end.
    """
    firsts = np.empty(len(slots), np.int64)
    for image in range(len(slots)):
        if end % BLOCK + counts[image] > BLOCK:
            end += BLOCK - end % BLOCK
        firsts[image] = end
        for row in range(counts[image]):
            owners[end // BLOCK, end % BLOCK + row] = slots[image]
        end += counts[image]
    return firsts, end


@generic
def copy_columns(
    blocks: Array,
    columns: tuple[int, int],
    firsts: Array,
    counts: Array,
    data: Array,
    starts: Array,
) -> None:
    """Fill some columns of blocks viewed as bytes, given as their first and their number.

    Image i has `counts[i]` rows in `data` from `starts[i]`, which go to the rows from `firsts[i]`.
    """
    (first_column, width), size = columns, blocks.shape[2] // BLOCK
    for image in range(len(firsts)):
        block, at = u64(firsts[image] // BLOCK), firsts[image] % BLOCK
        for row in range(counts[image]):
            for byte in range(size):
                source = u64(starts[image] + row * width * size + byte)
                target = u64((at + row) * size + byte)
                for column in range(width):
                    blocks[block, u64(first_column + column), target] = data[source]
                    source += u64(size)


@helper
def telling_columns(block: Array, rows: int, probe: Array, weights: Array) -> Array:
    """The columns with a weight, in fours, those that add most to a sample's distances first."""
    gains = np.zeros(len(probe), np.float32)
    for column in range(len(probe)):
        for row in range(0, rows, 16):
            gains[column] += weights[column] * (f32(block[column, row]) - probe[column]) ** 2
    # Row 0 holds the columns, and row 1 their weights; padding has none.
    ordered, count = np.zeros((2, len(probe) + 3), np.float32), 0
    for column in range(len(probe)):
        if weights[column] > 0:
            at, count = count, count + 1
            while at and gains[int(ordered[0, at - 1])] < gains[column]:
                ordered[0, at], ordered[1, at] = ordered[0, at - 1], ordered[1, at - 1]
                at -= 1
            ordered[0, at], ordered[1, at] = column, weights[column]
    return ordered


@helper
def add_up(
    block: Array,
    rows: int,
    probe: Array,
    ordered: Array,
    limits: Array,
    sums: Array,
    is_open: Array,
) -> None:
    """Σ weight × (code − probe)² for each row, or a part of it where that is past a limit.

    A chunk whose rows are all past its own limit is closed, and its other columns are never read.
    """
    chunks = (rows + CHUNK - 1) // CHUNK
    for row in range(chunks * CHUNK):
        sums[row] = 0
    for chunk in range(chunks):
        is_open[chunk] = True
    for group in range(0, ordered.shape[1] - 3, 4):
        wa, wb = ordered[1, group], ordered[1, group + 1]
        wc, wd = ordered[1, group + 2], ordered[1, group + 3]
        a, b = u64(ordered[0, group]), u64(ordered[0, group + 1])
        c, d = u64(ordered[0, group + 2]), u64(ordered[0, group + 3])
        pa, pb, pc, pd = probe[a], probe[b], probe[c], probe[d]
        for chunk in range(chunks if wa else 0):
            if is_open[chunk]:
                near, ceiling = np.int32(0), limits[chunk]
                for offset in range(CHUNK):
                    i = u64(chunk * CHUNK + offset)
                    da, db = f32(block[a, i]) - pa, f32(block[b, i]) - pb
                    dc, dd = f32(block[c, i]) - pc, f32(block[d, i]) - pd
                    total = sums[i] + wa * da * da + wb * db * db + wc * dc * dc + wd * dd * dd
                    sums[i] = total
                    near = np.int32(near + np.int32(total <= ceiling))
                is_open[chunk] = near > 0


@helper
def add_up_exactly(
    block: Array, first: int, stop: int, probe: Array, weights: Array, sums: Array
) -> None:
    """The same sums in float64 and in one fixed order, so that a score never varies."""
    for row in range(first, stop):
        total = 0.0
        for column in range(len(probe)):
            total += weights[column] * np.float64(f32(block[column, u64(row)]) - probe[column]) ** 2
        sums[row] = total


@helper
def next_near(squared: Array, is_open: Array, row: int, rows: int, limit: float) -> int:
    """The first row from `row` that is within the limit for one of the probes, or `rows`."""
    while row < rows:
        chunk = row // CHUNK
        stop = nearest = min(rows, (chunk + 1) * CHUNK)
        for q in range(len(squared)):
            if is_open[q, chunk]:
                at = row
                while at < nearest and squared[q, u64(at)] > limit:
                    at += 1
                nearest = at
        if nearest < stop:
            return nearest
        row = stop
    return rows
