"""Keeps a sketch of each full batch of images, so that a large store loads little, and quickly.

Sketches are derived from the parts. A batch without one is searched by its exact codes.
"""

import json
import sqlite3
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from intarsia.domain.codes import REGIONS, Layout
from intarsia.domain.features import Array
from intarsia.matching.ranking.sketches import STRIDE, Shape, Sketch, shape_of, sketch_of
from intarsia.matching.stores.base import StoreDamaged
from intarsia.matching.stores.embedded import parts, sql
from intarsia.matching.stores.embedded.sql import LIST

# Batch n holds the images numbered from n × BATCH + 1.
BATCH = 1024
_BY_ROW = "owners, bits, plain"


def name_of(layout: Layout, table: str) -> str:
    """It changes with anything that the table's codes depend on."""
    return " ".join([table, *(piece.key for piece in layout.pieces[table])])


def span_of(batch: int) -> tuple[int, int]:
    """The first number and the last."""
    return batch * BATCH + 1, (batch + 1) * BATCH


def seal(db: sqlite3.Connection, layouts: Sequence[Layout], images: Iterable[int]) -> None:
    """Sketch the batches of these images that are full, and in which no image lacks the codes."""
    last = sql.setting(db, "last_image")
    batches = [b for b in sorted({(n - 1) // BATCH for n in images}) if span_of(b)[1] <= last]
    for name, (layout, table, shape) in _sketched(layouts).items() if batches else ():
        keys = [piece.key for piece in layout.pieces[table]]
        # From the end, since codes that come late come in order.
        is_waiting = (
            "SELECT 1 FROM sketches WHERE name = ? AND batch = ? UNION ALL SELECT * FROM "
            f"(SELECT 1 FROM images WHERE number BETWEEN ? AND ? AND {parts.lacks_any(keys)} "
            "ORDER BY number DESC LIMIT 1) LIMIT 1"
        )
        for batch in batches:
            if db.execute(is_waiting, (name, batch, *span_of(batch))).fetchone():
                continue
            owners, rows = _rows(db, layout, table, batch)
            if len(rows):
                blobs = [array.tobytes() for array in sketch_of(shape, owners, rows)[:-1]]
                start = f"INSERT INTO sketches (name, batch, {_BY_ROW}, grid)"
                sql.insert(db, start, [(name, batch, *blobs)])


def seal_all(db: sqlite3.Connection, layouts: Sequence[Layout]) -> None:
    """Leave the sketches that these recipes can have, and no others."""
    names = json.dumps([*_sketched(layouts)])
    db.execute(f"DELETE FROM sketches WHERE name NOT IN {LIST}", (names,))
    seal(db, layouts, range(1, sql.setting(db, "last_image") + 1, BATCH))


def erase(db: sqlite3.Connection, images: Sequence[int]) -> None:
    """Blank the rows of images that have left, or drop the sketch for `seal` to make again."""
    if not len(gone := np.array(images)):
        return
    batches = json.dumps(np.unique((gone - 1) // BATCH).tolist())
    touched = db.execute(f"SELECT rowid FROM sketches WHERE batch IN {LIST}", (batches,))
    for which in touched.fetchall():
        blobs = db.execute(f"SELECT {_BY_ROW} FROM sketches WHERE rowid = ?", which).fetchone()
        owners = np.frombuffer(blobs[0], np.int32, len(blobs[0]) // 4)
        stays = np.isin(owners, gone, invert=True) & (owners > 0)
        # Among many that stay, a grid's rounded centres say nothing of those that left.
        is_hidden = stays.sum() > max(len(stays) * 3 // 4, BATCH // 4)
        if not is_hidden or any(len(blob) % len(stays) for blob in blobs):
            db.execute("DELETE FROM sketches WHERE rowid = ?", which)
            continue
        rows = (np.frombuffer(blob, np.uint8).reshape(len(stays), -1) for blob in blobs)
        # As the sizes stay, SQLite writes only the pages that change.
        db.execute(
            f"UPDATE sketches SET ({_BY_ROW}) = (?, ?, ?) WHERE rowid = ?",
            (*((own * stays[:, None]).tobytes() for own in rows), *which),
        )


def sealed_batches(db: sqlite3.Connection, name: str) -> Array:
    found = db.execute("SELECT group_concat(batch) FROM sketches WHERE name = ?", (name,))
    return sql.numbers_in(found.fetchone()[0])


def load(db: sqlite3.Connection, name: str, shape: Shape, batches: Array) -> Sketch:
    """Those batches end to end, without the rows of images that have left."""
    source, values = (
        f"FROM sketches WHERE name = ? AND batch IN {LIST}",
        (name, str(batches.tolist())),
    )
    (size,) = db.execute(f"SELECT sum(length(owners)) / 4 {source}", values).fetchone()
    # The scan reads whole strides. Zeroed pages take no memory until they are written.
    arrays = [np.zeros((size + STRIDE, width), np.uint8) for width in (4, *shape.row_bytes)]
    grids, starts = np.zeros((len(batches), 3, shape.sketched), np.float32), [0]
    for grid, (numbers, *blobs) in zip(
        grids, db.execute(f"SELECT grid, {_BY_ROW} {source}", values), strict=True
    ):
        stays = np.frombuffer(blobs[0], np.int32) > 0
        starts.append(starts[-1] + int(stays.sum()))
        for array, blob in zip(arrays, blobs, strict=True):
            rows = _array(blob, np.uint8, (len(stays), array.shape[1]))
            array[starts[-2] : starts[-1]] = rows if stays.all() else rows[stays]
        grid[:] = _array(numbers, np.float32, grid.shape)
    owners, bits, plain = arrays
    slots, columns = owners.view(np.int32).ravel(), grids[:, 0]
    # The scan checks no bounds.
    is_sound = ((columns >= 0) & (columns < shape.sketched)).all()
    if not is_sound or slots.max() > sql.setting(db, "last_image"):
        raise _damaged()
    return Sketch(slots, bits, plain, grids, np.array(starts))


def _array(blob: bytes, kind: type, shape: tuple[int, ...]) -> Array:
    try:
        return np.frombuffer(blob, kind).reshape(shape)
    except ValueError:
        raise _damaged() from None


def _damaged() -> StoreDamaged:
    return StoreDamaged("a sketch in the store is damaged; export and import the collection")


def _sketched(layouts: Sequence[Layout]) -> dict[str, tuple[Layout, str, Shape]]:
    return {
        name_of(layout, table): (layout, table, shape)
        for layout in layouts
        for table in layout.pieces
        if (shape := shape_of(layout, table))
    }


def _rows(db: sqlite3.Connection, layout: Layout, table: str, batch: int) -> tuple[Array, Array]:
    """Each row's image, and its codes."""
    pieces = layout.pieces[table]
    numbers, runs = parts.read(db, [p.key for p in pieces], "BETWEEN ? AND ?", *span_of(batch))
    held = ((run.lengths - p.start) // p.row_bytes for p, run in zip(pieces, runs, strict=True))
    # Damaged parts may disagree on the count.
    counts = np.min([*held], axis=0).clip(0, None if table == REGIONS else 1)
    within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    columns = []
    for (_, start, size), (data, lengths) in zip(pieces, runs, strict=True) if len(within) else ():
        firsts = np.repeat(lengths.cumsum() - lengths + start, counts) + within * size
        columns.append(sliding_window_view(np.frombuffer(data, np.uint8), size)[firsts])
    return np.repeat(numbers, counts), np.concatenate(columns or [np.empty((0, 0))], axis=1)
