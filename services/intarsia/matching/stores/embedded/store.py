"""The embedded store: SQLite holds the truth, and a compiled scan ranks."""

import json
import sqlite3
import threading
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from intarsia.layout import Array, Layout, layout_of
from intarsia.matching import facts
from intarsia.matching.facts import UNKNOWN_DATE, Conditions
from intarsia.matching.plan import REGIONS, Plan, default_tables
from intarsia.matching.records import place_of
from intarsia.matching.stores import base
from intarsia.matching.stores.base import Change, Found, Note, Stored
from intarsia.matching.stores.embedded import writing
from intarsia.matching.stores.embedded.database import LIST, Database, marks
from intarsia.v1.collection_pb2 import Image, Location
from intarsia.v1.matching_pb2 import Recipes

if TYPE_CHECKING:
    from intarsia.matching.stores.embedded.mirror import Mirror

_BATCH = 5000
_FILTERS_KEPT = 8
_IMAGE = (
    'id, format, width, height, file_size, taken, "indexed", '
    "(SELECT group_concat(hex(message)) FROM locations WHERE image = images.number)"
)
_LACKS = "NOT EXISTS (SELECT 1 FROM analyses WHERE image = images.number AND recipe = ?)"


class EmbeddedStore:
    """Implements `base.Store` in one folder, which several processes may share."""

    kind = "embedded"

    def __init__(self, folder: Path) -> None:
        self._database = Database(folder)
        self._lock = threading.Lock()
        self._mirror: Mirror | None = None
        self._filters: dict[tuple[Conditions, str, int], Array] = {}

    def recipes(self) -> Recipes:
        with self._database.reading() as db:
            return _recipes(db)

    def set_recipes(self, expected: Recipes, wanted: Recipes) -> None:
        with self._database.writing() as db:
            base.require_unchanged(expected, _recipes(db))
            kept = base.fingerprints(wanted)
            if db.execute(f"SELECT 1 FROM images WHERE {_LACKS} LIMIT 1", kept[:1]).fetchone():
                raise base.outdated_images()
            db.execute(
                "UPDATE settings SET value = ? WHERE name = 'recipes'",
                (wanted.SerializeToString(),),
            )
            db.execute(f"DELETE FROM analyses WHERE recipe NOT IN {LIST}", (json.dumps(kept),))

    def apply(self, change: Change) -> set[str]:
        with self._database.writing() as db:
            return writing.apply(db, change, base.fingerprints(_recipes(db)))

    def having(self, image_ids: Collection[str], recipe: str) -> set[str]:
        with self._database.reading() as db:
            rows = db.execute(
                f"SELECT id FROM images WHERE id IN {LIST} AND NOT {_LACKS}",
                (json.dumps(list(image_ids)), recipe),
            )
            return {image_id for (image_id,) in rows}

    def read(self, image_ids: Sequence[str], recipe: str, thumbnail: bool) -> dict[str, Stored]:
        jpeg = "(SELECT jpeg FROM thumbnails WHERE image = number)" if thumbnail else "x''"
        with self._database.reading() as db:
            rows = db.execute(
                f"SELECT {_IMAGE}, codes, labels, {jpeg}, from_thumbnail FROM images "
                "LEFT JOIN analyses ON image = number AND recipe = ? "
                f"LEFT JOIN label_maps USING (slot) WHERE id IN {LIST}",
                (recipe, json.dumps(list(image_ids))),
            ).fetchall()
        return {
            row[0]: Stored(
                _image(row), recipe, row[8] or b"", row[9] or b"", row[10], bool(row[11])
            )
            for row in rows
        }

    def nearest(self, plan: Plan, conditions: Conditions, start: int, stop: int) -> list[Found]:
        from intarsia.matching import tables

        with self._database.reading() as db:
            base.require_accepted(plan.layout.fingerprint, base.fingerprints(_recipes(db))[:1])
            mirror = self._mirror_for(plan.layout, db)
            rows, priors, id_ranks = mirror.catch_up(db, (term.table for term in plan.terms))
            if conditions:
                allowed = self._allowed(db, conditions, plan.layout.fingerprint)
                priors, everything = np.full(len(priors), np.inf, np.float32), priors
                priors[allowed] = everything[allowed]
            ranked = tables.rank(plan, rows, priors, id_ranks, stop)[start:]
        # Another search may have brought the mirror past the moment that this one began at.
        with self._database.reading() as db:
            # As one value, since each row that SQLite gives hands over the GIL.
            codes = "hex(codes)" if plan.terms[-1].table == REGIONS else "''"
            (text,) = db.execute(
                f"SELECT json_group_array(json_array({_IMAGE}, slot, {codes})) "
                f"FROM analyses JOIN images ON number = image WHERE slot IN {LIST}",
                (json.dumps([entry.slot for entry in ranked]),),
            ).fetchone()
        by_slot = {row[8]: (_image(row), bytes.fromhex(row[9])) for row in json.loads(text)}
        return [Found(*by_slot[r.slot], r.cost, r.regions) for r in ranked if r.slot in by_slot]

    def listing(
        self, conditions: Conditions, order: str, after: Image | None, count: int, lacking: str = ""
    ) -> list[Image]:
        where, values = _where(conditions)
        if lacking:
            where, values = f"{where} AND {_LACKS}", [*values, lacking]
        columns = ['"indexed"', "id"] if order.endswith("indexed") else ["taken", '"indexed"', "id"]
        direction, beyond = ("DESC", "<") if order.startswith("-") else ("ASC", ">")
        # Unknown dates are stored lowest, so oldest first needs a second pass to put them last.
        passes = ["1"]
        if order == "taken":
            passes = [f"taken > {UNKNOWN_DATE}", f"taken = {UNKNOWN_DATE}"]
            passes = passes[1:] if after and not after.HasField("taken") else passes
        images: list[Image] = []
        with self._database.reading() as db:
            for condition in passes:
                cursor = []
                if after:
                    known = {**facts.facts_of(after), "id": after.id}
                    cursor = [known[column.strip('"')] for column in columns]
                    condition += f" AND ({', '.join(columns)}) {beyond} ({marks(cursor)})"
                rows = db.execute(
                    f"SELECT {_IMAGE} FROM images WHERE {where} AND {condition} "
                    f"ORDER BY {', '.join(f'{c} {direction}' for c in columns)} LIMIT ?",
                    (*values, *cursor, count - len(images)),
                ).fetchall()
                images, after = [*images, *map(_image, rows)], None
        return images

    def count(self) -> int:
        with self._database.reading() as db:
            return int(db.execute("SELECT count(*) FROM images").fetchone()[0])

    def files(self, source: str, prefix: bytes) -> Iterator[list[tuple[bytes, str, str]]]:
        return self._batches(
            "SELECT path, stamp, id FROM locations JOIN images ON images.number = image "
            "WHERE source = ? AND path >= ? AND path < ?",
            (source, prefix, base.end_of_prefix(prefix)),
        )

    def all_codes(self, recipe: str, span: slice) -> Iterator[list[tuple[str, bytes]]]:
        return self._batches(
            "SELECT id, substr(codes, ?, ?) FROM analyses JOIN images ON number = image "
            "WHERE recipe = ?",
            (span.start + 1, span.stop - span.start, recipe),
        )

    def with_copies(self) -> list[str]:
        several = (
            "SELECT image FROM locations WHERE NOT is_link AND image IN "
            "(SELECT image FROM locations GROUP BY image HAVING count(*) > 1) "
            "GROUP BY image HAVING count(DISTINCT address) > 1"
        )
        batches = self._batches(f"SELECT id FROM images WHERE number IN ({several})", ())
        return [image_id for batch in batches for (image_id,) in batch]

    def get_notes(self, keys: Collection[bytes]) -> dict[bytes, Note]:
        with self._database.reading() as db:
            rows = db.execute(f"SELECT * FROM notes WHERE key IN ({marks(keys)})", tuple(keys))
            return {row[0]: Note(*row) for row in rows}

    def list_notes(self, group: str, start: bytes, stop: bytes, count: int) -> list[Note]:
        with self._database.reading() as db:
            rows = db.execute(
                'SELECT * FROM notes WHERE "group" = ? AND key >= ? AND key < ? '
                "ORDER BY key LIMIT ?",
                (group, start, stop, count),
            )
            return [Note(*row) for row in rows]

    def count_notes(self, group: str) -> int:
        with self._database.reading() as db:
            cursor = db.execute('SELECT count(*) FROM notes WHERE "group" = ?', (group,))
            return int(cursor.fetchone()[0])

    def warm_up(self) -> None:
        with self._database.reading() as db:
            layout = layout_of(_recipes(db).current)
            self._mirror_for(layout, db).catch_up(db, default_tables(layout))

    def close(self) -> None:
        self._database.close()

    def _batches(self, sql: str, values: tuple[Any, ...]) -> Iterator[list[Any]]:
        with self._database.reading() as db:
            cursor = db.execute(sql, values)
            while batch := cursor.fetchmany(_BATCH):
                yield batch

    def _mirror_for(self, layout: Layout, db: sqlite3.Connection) -> "Mirror":
        from intarsia.matching.stores.embedded.mirror import Mirror

        with self._lock:
            mirror = self._mirror
            if not mirror or mirror.layout.fingerprint != layout.fingerprint or mirror.is_wasteful:
                mirror = self._mirror = Mirror(layout, db)
            return mirror

    def _allowed(self, db: sqlite3.Connection, conditions: Conditions, recipe: str) -> Array:
        """The slots that meet the conditions; remembered, since a slider move repeats them."""
        writes = db.execute("SELECT max(value) FROM settings WHERE name = 'writes'").fetchone()[0]
        key = conditions, recipe, writes
        slots = self._filters.get(key)
        if slots is None:
            where, values = _where(conditions)
            (text,) = db.execute(
                "SELECT group_concat(slot) FROM images CROSS JOIN analyses "
                f"ON image = images.number AND recipe = ? WHERE {where}",
                (recipe, *values),
            ).fetchone()
            slots = np.fromstring(text or "", np.int32, sep=",")
            with self._lock:
                self._filters = dict([*self._filters.items(), (key, slots)][-_FILTERS_KEPT:])
        return slots


def _recipes(db: sqlite3.Connection) -> Recipes:
    (value,) = db.execute("SELECT value FROM settings WHERE name = 'recipes'").fetchone()
    return Recipes.FromString(value)


def _where(conditions: Conditions) -> tuple[str, list[Any]]:
    """SQL on `images` for the conditions, and its values."""
    clauses, values = ["1"], list[Any]()
    for name, low, high in conditions.ranges:
        clauses.append(f'"{name}" BETWEEN ? AND ?')
        values += low, high
    if conditions.formats:
        clauses.append(f"format IN ({marks(conditions.formats)})")
        values += conditions.formats
    local = []
    if spans := conditions.address_spans:
        local.append(f"({' OR '.join(['address BETWEEN ? AND ?'] * len(spans))})")
        values += [end for span in spans for end in span]
    if conditions.host:
        local.append("host = ?")
        values.append(conditions.host)
    if conditions.words:
        local.append("locations.number IN (SELECT rowid FROM words WHERE words MATCH ?)")
        values.append(" ".join(f'"{word}"' for word in conditions.words))
    if local:
        clauses.append(
            f"images.number IN (SELECT image FROM locations WHERE {' AND '.join(local)})"
        )
    return " AND ".join(clauses), values


def _image(row: Sequence[Any]) -> Image:
    """The image of a row that starts with the _IMAGE columns."""
    image_id, format_name, width, height, file_size, taken, indexed, messages = row[:8]
    places = (Location.FromString(bytes.fromhex(message)) for message in messages.split(","))
    image = Image(
        id=image_id,
        format=format_name,
        width=width,
        height=height,
        file_size=file_size,
        locations=sorted(places, key=place_of),
    )
    image.indexed.FromMicroseconds(indexed)
    if taken != UNKNOWN_DATE:
        image.taken.FromMicroseconds(taken)
    return image
