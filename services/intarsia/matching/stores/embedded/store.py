"""The embedded store: SQLite holds the truth, and a compiled scan ranks."""

import functools
import json
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intarsia.domain.batches import batched
from intarsia.domain.codes import REGIONS, Layout, layout_of
from intarsia.domain.locations import Place
from intarsia.matching.ranking.explain import Found
from intarsia.matching.ranking.plan import Plan, default_tables
from intarsia.matching.stores import base, facts
from intarsia.matching.stores.base import Applied, Change, Entry, RecipeBook, Stored
from intarsia.matching.stores.embedded import (
    linking,
    parts,
    salvage,
    sealing,
    selecting,
    sql,
    writing,
)
from intarsia.matching.stores.embedded.database import Database
from intarsia.matching.stores.embedded.selecting import IMAGE, IMAGE_COLUMNS, image_in
from intarsia.matching.stores.embedded.sql import LIST, marks
from intarsia.matching.stores.facts import UNKNOWN_DATE, Conditions
from intarsia.v1.collection_pb2 import Image, Location
from intarsia.v1.matching_pb2 import Recipes

if TYPE_CHECKING:
    from intarsia.matching.stores.embedded.mirror import Mirror
    from intarsia.matching.stores.embedded.sieve import Sieve

_BATCH = 5000
_FEW = 200_000


class EmbeddedStore:
    """Implements `base.Store` in one folder, which several processes may share."""

    kind, isolates = "embedded", True

    def __init__(self, folder: Path, book: RecipeBook, may_create: bool = True) -> None:
        self._database = Database(folder, book, may_create)
        self._lock = threading.Lock()
        self._mirror: tuple[int, Mirror] | None = None
        self._sieve: Sieve | None = None

    def transaction(self) -> AbstractContextManager[object]:
        return self._database.writing()

    def recipes(self) -> Recipes:
        with self._database.reading() as db:
            return sql.recipes_in(db)

    def set_recipes(self, expected: Recipes, wanted: Recipes) -> None:
        with self._database.writing() as db:
            base.require_unchanged(expected, sql.recipes_in(db))
            layouts = base.layouts_of(wanted)
            parts.create(db, layouts)
            if wanted.current != expected.current:
                lacks = parts.lacks_any(layouts[0].required_keys)
                if db.execute(f"SELECT 1 FROM images WHERE {lacks} LIMIT 1").fetchone():
                    raise base.outdated_images()
                sql.save_setting(db, "switches", sql.setting(db, "switches") + 1)
            sql.save_setting(db, "recipes", wanted.SerializeToString())
            for key in set(base.keys_of(base.layouts_of(expected))) - set(base.keys_of(layouts)):
                db.execute(f"DROP TABLE {parts.table(key)}")
            sealing.seal_all(db, layouts)

    def apply(self, change: Change) -> Applied:
        with self._database.writing() as db:
            applied, images_left = writing.apply(db, change)
            self._database.has_erased |= images_left
            return applied

    def having(self, image_ids: Collection[str]) -> set[str]:
        rows = self._select(f"SELECT id FROM images WHERE id IN {LIST}", json.dumps([*image_ids]))
        return {image_id for (image_id,) in rows}

    def decoders(self, image_ids: Collection[str]) -> dict[str, int]:
        rest = "(SELECT message FROM facts WHERE image = number)"
        rows = self._select(
            f"SELECT id, {rest} FROM images WHERE id IN {LIST}", json.dumps([*image_ids])
        )
        return {image_id: Image.FromString(message or b"").decoder for image_id, message in rows}

    def read(
        self, image_ids: Sequence[str], keys: Sequence[str] = (), thumbnail: bool = False
    ) -> dict[str, Stored]:
        jpeg = "(SELECT jpeg FROM thumbnails WHERE image = number)" if thumbnail else "x''"
        columns = ", ".join([IMAGE, jpeg, *map(parts.column, keys)])
        rows = self._select(
            f"SELECT {columns} FROM images WHERE id IN {LIST}", json.dumps([*image_ids])
        )
        found = {}
        for row in rows:
            jpeg_data, *data = row[IMAGE_COLUMNS:]
            held = {key: part for key, part in zip(keys, data, strict=True) if part}
            found[row[0]] = Stored(image_in(row), held, jpeg_data or b"")
        return found

    def nearest(self, plan: Plan, conditions: Conditions, start: int, stop: int) -> list[Found]:
        from intarsia.matching.ranking.sketched import SketchedSearch
        from intarsia.matching.stores.embedded.mirror import exact_rows

        with self._database.reading() as db:
            base.require_current(plan, recipes := sql.recipes_in(db))
            mirror = self._mirror_for(layout_of(recipes.current), db)
            held, priors, id_ranks = mirror.catch_up(db, [term.table for term in plan.terms])
            if conditions:
                priors = self._current_sieve().priors(db, conditions, priors)
            read = functools.partial(exact_rows, db, plan.layout)
            ranked = SketchedSearch(plan, held, priors, id_ranks, read, stop).best()[start:]
            pieces = plan.layout.pieces[REGIONS] if plan.terms[-1].table == REGIONS else []
            keys = [piece.key for piece in pieces]
            # Within the same moment, so that a deletion cannot make this page look like the last.
            # As one value, since each row that SQLite gives hands over the GIL.
            columns = ", ".join([IMAGE, "number", *(f"hex({parts.column(k)})" for k in keys)])
            (text,) = db.execute(
                f"SELECT json_group_array(json_array({columns})) "
                f"FROM images WHERE number IN {LIST}",
                (json.dumps([entry.slot for entry in ranked]),),
            ).fetchone()
        by_slot = {row[IMAGE_COLUMNS]: row for row in json.loads(text)}
        return [
            Found(
                image_in(row),
                dict(zip(keys, map(bytes.fromhex, row[IMAGE_COLUMNS + 1 :]), strict=True)),
                entry.cost,
                entry.regions,
            )
            for entry in ranked
            if (row := by_slot.get(entry.slot))
        ]

    def listing(
        self,
        conditions: Conditions,
        order: str,
        after: Image | None,
        count: int,
        lacking: Sequence[str] = (),
    ) -> list[Image]:
        columns = ['"indexed"', "id"] if order.endswith("indexed") else ["taken", '"indexed"', "id"]
        direction, beyond = ("DESC", "<") if order.startswith("-") else ("ASC", ">")
        # Unknown dates are stored lowest, so oldest first needs a second pass to put them last.
        passes = ["1"]
        if order == "taken":
            passes = [f"taken > {UNKNOWN_DATE}", f"taken = {UNKNOWN_DATE}"]
            passes = passes[1:] if after and not after.HasField("taken") else passes
        images: list[Image] = []
        with self._database.reading() as db:
            where, values = self._where(db, conditions)
            where += f" AND {parts.lacks_any(lacking)}" if lacking else ""
            for condition in passes:
                cursor = []
                if after:
                    known = {**facts.numbers_of(after), "id": after.id}
                    cursor = [known[column.strip('"')] for column in columns]
                    condition += f" AND ({', '.join(columns)}) {beyond} ({marks(cursor)})"
                rows = db.execute(
                    f"SELECT {IMAGE} FROM images WHERE {where} AND {condition} "
                    f"ORDER BY {', '.join(f'{c} {direction}' for c in columns)} LIMIT ?",
                    (*values, *cursor, count - len(images)),
                ).fetchall()
                images, after = [*images, *map(image_in, rows)], None
        return images

    def all_ids(self, on_damage: Callable[[str], None]) -> Iterator[list[str]]:
        return salvage.all_ids(self._database, on_damage)

    def revision(self) -> object:
        with self._database.reading() as db:
            return sql.setting(db, "writes")

    def first_ids(self, key: str, count: int) -> list[str]:
        has_it = f"NOT {parts.lacks_any([key])}"
        first = f"SELECT id FROM images WHERE {has_it} ORDER BY id LIMIT ?"
        return sorted(
            json.loads(self._select(f"SELECT json_group_array(id) FROM ({first})", count)[0][0])
        )

    def count(self, lacking: str = "") -> int:
        having = sql.count_of(parts.table(lacking)) if lacking else 0
        return int(self._select(f"SELECT {sql.count_of('images')} - {having}")[0][0])

    def count_meeting(self, conditions: Conditions) -> int:
        if not conditions:
            return self.count()
        with self._database.reading() as db:
            return int(self._current_sieve().meeting(db, conditions).sum())

    def term_names(self, count: int) -> list[str]:
        # From each name straight to the next, however many texts lie between.
        rows = self._select(
            "WITH RECURSIVE names (last) AS (SELECT '' UNION ALL SELECT "
            "(SELECT min(name) FROM tallies WHERE name > last) FROM names WHERE last NOT NULL "
            "LIMIT ?) SELECT last FROM names WHERE last > ''",
            count + 1,
        )
        return [name for (name,) in rows]

    def common_texts(self, name: str, count: int) -> list[tuple[str, int]]:
        return self._select(
            "SELECT text, count FROM tallies WHERE name = ? ORDER BY count DESC LIMIT ?",
            *(name, count),
        )

    def locations(self, image_id: str, after: Place | None, count: int) -> list[Location]:
        rows = self._select(
            "SELECT message FROM locations WHERE image = (SELECT number FROM images WHERE id = ?) "
            "AND (+source, path) > (?, ?) ORDER BY +source, path LIMIT ?",
            image_id,
            *(after or Place("", b"")),
            count,
        )
        return [Location.FromString(message) for (message,) in rows]

    def holders(self, places: Sequence[Place]) -> dict[Place, tuple[str, Location]]:
        with self._database.reading() as db:
            return linking.holders(db, places)

    def files(self, source: str, prefix: bytes) -> Iterator[list[tuple[bytes, str, str]]]:
        # Whoever only wants a first few gets them soon.
        start, size = prefix, 50
        while batch := self._select(
            "SELECT path, stamp, id FROM locations JOIN images ON images.number = image "
            "WHERE source = ? AND path >= ? AND path < ? ORDER BY path LIMIT ?",
            *(source, start, base.end_of_prefix(prefix), size),
        ):
            yield batch
            start, size = batch[-1][0] + b"\0", _BATCH

    def all_parts(self, key: str) -> Iterator[list[tuple[str, bytes]]]:
        with self._database.reading() as db:
            rows = db.execute(
                f"SELECT id, data FROM {parts.table(key)} JOIN images ON number = image"
            )
            while batch := rows.fetchmany(_BATCH):
                yield batch

    def with_copies(self) -> list[str]:
        several = (
            "SELECT image FROM locations WHERE NOT is_link AND image IN "
            "(SELECT image FROM locations GROUP BY image HAVING count(*) > 1) "
            "GROUP BY image HAVING count(DISTINCT address) > 1"
        )
        return [
            row[0] for row in self._select(f"SELECT id FROM images WHERE number IN ({several})")
        ]

    def get_entries(self, keys: Collection[bytes]) -> dict[bytes, Entry]:
        return {
            row[0]: Entry(*row)
            for batch in batched(keys, sql.ROWS_A_STATEMENT)
            for row in self._select(f"SELECT * FROM notes WHERE key IN ({marks(batch)})", *batch)
        }

    def list_entries(self, group: str, start: bytes, stop: bytes, count: int) -> list[Entry]:
        rows = self._select(
            'SELECT * FROM notes WHERE "group" = ? AND key >= ? AND key < ? ORDER BY key LIMIT ?',
            *(group, start, stop, count),
        )
        return [Entry(*row) for row in rows]

    def count_entries(self, group: str) -> int:
        return int(self._select('SELECT count(*) FROM notes WHERE "group" = ?', group)[0][0])

    def warm_up(self) -> None:
        from intarsia.matching.ranking.sketched import warm_up

        with self._database.reading() as db:
            layout = layout_of(sql.recipes_in(db).current)
            # One by one, so that a search waits only for those that come before its own.
            for name in default_tables(layout):
                if self._mirror_for(layout, db).catch_up(db, [name])[0][name].sketches:
                    warm_up()
            self._current_sieve().warm_up(db)

    def close(self) -> None:
        self._database.close()

    def _select(self, statement: str, *values: Any) -> list[Any]:
        with self._database.reading() as db:
            try:
                return db.execute(statement, values).fetchall()
            except sqlite3.OperationalError as error:
                # The end of a reindex drops the tables of the old recipe.
                if str(error).startswith(f"no such table: {parts.table('')}"):
                    raise base.other_recipe() from None
                raise

    def _where(self, db: sqlite3.Connection, conditions: Conditions) -> tuple[str, list[Any]]:
        """SQL alone would gather all that a broad filter keeps, but spares a command the sieve."""
        if conditions and not conditions.ids and (self._sieve or self.count() > _FEW):
            return selecting.among(self._current_sieve().meeting(db, conditions))
        return selecting.where(conditions)

    def _mirror_for(self, layout: Layout, db: sqlite3.Connection) -> Mirror:
        from intarsia.matching.stores.embedded.mirror import Mirror

        # A recipe that comes back has the same keys, but its codes were made anew.
        switches = sql.setting(db, "switches")
        with self._lock:
            if not self._mirror or self._mirror[0] != switches or self._mirror[1].is_wasteful:
                self._mirror = switches, Mirror(layout, db)
            return self._mirror[1]

    def _current_sieve(self) -> Sieve:
        from intarsia.matching.stores.embedded.sieve import Sieve

        with self._lock:
            if not self._sieve or self._sieve.is_wasteful:
                self._sieve = Sieve()
            return self._sieve
