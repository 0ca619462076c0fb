"""The rows of locations, and all that is derived to find them."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from intarsia.domain.batches import batched
from intarsia.domain.locations import Place, place_of
from intarsia.matching.stores import facts
from intarsia.matching.stores.embedded import sql
from intarsia.matching.stores.facts import Searchable
from intarsia.matching.stores.terms import FOLDERS
from intarsia.v1.collection_pb2 import Image, Location


def of(db: sqlite3.Connection, image: int) -> list[Location]:
    rows = db.execute("SELECT message FROM locations WHERE image = ?", (image,))
    return [Location.FromString(message) for (message,) in rows]


def holders(db: sqlite3.Connection, places: Sequence[Place]) -> dict[Place, tuple[str, Location]]:
    start = "SELECT source, path, id, message FROM locations JOIN images ON images.number = image"
    return {
        Place(source, path): (image_id, Location.FromString(message))
        for where, values in _at(places)
        for source, path, image_id, message in db.execute(f"{start} WHERE {where}", values)
    }


def unlink(db: sqlite3.Connection, places: Sequence[Place]) -> list[int]:
    """Drop the locations at these places, and return the images that had them."""
    return [
        image
        for where, values in _at(places)
        for (image,) in db.execute(f"DELETE FROM locations WHERE {where} RETURNING image", values)
    ]


def link(db: sqlite3.Connection, placed: Sequence[tuple[int, Image, Location]]) -> None:
    """Add locations, each given with its image's number and facts."""
    if not placed:
        return
    last, rows, every = sql.setting(db, "last_location"), [], {}
    for number, (owner, image, at) in enumerate(placed, start=last + 1):
        address, host, *_ = every[number] = facts.searchable(at, image)
        message = at.SerializeToString()
        rows.append((number, *place_of(at), owner, at.stamp, address, host, message, at.is_link))
    sql.insert(db, "INSERT INTO locations", rows)
    sql.save_setting(db, "last_location", last + len(placed))
    index(db, every)


def index(db: sqlite3.Connection, by_number: Mapping[int, Searchable]) -> None:
    texts = [(number, " ".join(found.words)) for number, found in by_number.items()]
    sql.insert(db, "INSERT INTO words (rowid, text)", texts)
    terms = [(number, *term) for number, found in by_number.items() for term in found.terms]
    sql.insert(db, "INSERT INTO terms", terms)
    tallies = Counter((name, text) for _, name, _, text in terms)
    tallies.update((FOLDERS, f.address[: f.address.rfind("/") + 1]) for f in by_number.values())
    adding = "ON CONFLICT DO UPDATE SET count = count + excluded.count"
    sql.insert(db, "INSERT INTO tallies", [(*key, n) for key, n in tallies.items()], adding)


def _at(places: Sequence[Place]) -> Iterator[tuple[str, list[str | bytes]]]:
    """SQL on `locations` and its values, for as many places at a time as a statement takes."""
    by_source: dict[str, list[bytes]] = {}
    for source, path in places:
        by_source.setdefault(source, []).append(path)
    for source, every in by_source.items():
        for paths in batched(every, sql.ROWS_A_STATEMENT):
            yield f"source = ? AND path IN ({sql.marks(paths)})", [source, *paths]
