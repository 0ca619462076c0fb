"""Rows of codes in blocks, and weighted squared distances to them."""

import numpy as np

from intarsia.kernels import Array, generic, helper

# Rows lie in blocks, column by column, so that a column of a block is one long run of vector loads.
# A block is no power of two, or its columns would compete for the same cache lines.
CHUNK = 128
BLOCK = 33 * CHUNK
f32, u64 = np.float32, np.uint64


@generic
def append_rows(
    blocks: Array,
    owners: Array,
    end: int,
    data: Array,
    ends: Array,
    span: tuple[int, int],
    slots: Array,
) -> int:
    """Add images after row `end`, never splitting one between blocks, and return the new end.

    `blocks` is viewed as bytes. Image i's packed codes stop at `ends[i]` in `data`, and its rows
    are `span` of those. Unused rows keep the owner −1.
    """
    width, size = blocks.shape[1], blocks.shape[2] // BLOCK
    for image in range(len(slots)):
        start = ends[image - 1] if image else 0
        count = (min(span[1], ends[image] - start) - span[0]) // (width * size)
        if end % BLOCK + count > BLOCK:
            end += BLOCK - end % BLOCK
        block, at = end // BLOCK, end % BLOCK
        for row in range(count):
            owners[block, at + row] = slots[image]
            for byte in range(size):
                source = u64(start + span[0] + row * width * size + byte)
                target = u64((at + row) * size + byte)
                for column in range(width):
                    blocks[u64(block), column, target] = data[source]
                    source += u64(size)
        end += count
    return end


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
    block: Array, rows: int, probe: Array, ordered: Array, limit: float, sums: Array, is_open: Array
) -> None:
    """Σ weight × (code − probe)² for each row, or a part of it where that is past the limit.

    A chunk whose rows are all past it is closed, and its other columns are never read.
    """
    chunks, ceiling = (rows + CHUNK - 1) // CHUNK, f32(limit)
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
                near = np.int32(0)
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
def next_near(
    squared: Array, is_open: Array, probes: int, row: int, rows: int, limit: float
) -> int:
    """The first row from `row` that is within the limit for one of the first probes, or `rows`."""
    while row < rows:
        chunk = row // CHUNK
        stop = nearest = min(rows, (chunk + 1) * CHUNK)
        for q in range(probes):
            if is_open[q, chunk]:
                at = row
                while at < nearest and squared[q, u64(at)] > limit:
                    at += 1
                nearest = at
        if nearest < stop:
            return nearest
        row = stop
    return rows
