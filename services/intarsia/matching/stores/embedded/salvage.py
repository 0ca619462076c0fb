"""Lists the images of a store that may have damaged pages."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

from intarsia.domain.batches import batched
from intarsia.matching.stores.base import StoreDamaged
from intarsia.matching.stores.embedded import sql
from intarsia.matching.stores.embedded.database import Database

_BATCH = 250


def all_ids(database: Database, on_damage: Callable[[str], None]) -> Iterator[list[str]]:
    """By date while that works; then the rest by number, going round what cannot be read."""

    def select(statement: str, *values: Any) -> list[Any]:
        with database.reading() as db:
            return db.execute(statement, values).fetchall()

    def by_number(numbers: list[int]) -> Iterator[list[str]]:
        try:
            rows = select(f"SELECT id FROM images WHERE number IN {sql.LIST}", json.dumps(numbers))
        except StoreDamaged:
            if middle := len(numbers) // 2:
                yield from by_number(numbers[:middle])
                yield from by_number(numbers[middle:])
                return
            addresses = [(f"image number {numbers[0]}",)]
            with contextlib.suppress(StoreDamaged):
                addresses = select("SELECT address FROM locations WHERE image = ?", numbers[0])
            for (address,) in addresses:
                on_damage(address)
        else:
            yield [image_id for (image_id,) in rows]

    listed: set[int] = set()
    after = -(2**63), ""
    try:
        while rows := select(
            'SELECT "indexed", id, number FROM images WHERE ("indexed", id) > (?, ?) '
            'ORDER BY "indexed", id LIMIT ?',
            *after,
            _BATCH,
        ):
            listed.update(row[2] for row in rows)
            after = rows[-1][:2]
            yield [row[1] for row in rows]
    except StoreDamaged:
        with database.reading() as db:
            rest = [n for n in range(1, sql.setting(db, "last_image") + 1) if n not in listed]
        for batch in batched(rest, sql.ROWS_A_STATEMENT):
            yield from by_number(list(batch))
