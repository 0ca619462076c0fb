"""The one place where a Query is checked."""

import re
from collections.abc import Iterable

from intarsia.domain.ids import is_image_id
from intarsia.domain.limits import (
    MAX_DEPTH,
    MAX_MARKS,
    MAX_PAGE,
    MAX_QUERY_REGIONS,
    MAX_REGIONS,
    MAX_TEXT,
)
from intarsia.domain.methods import btc_method
from intarsia.errors import require, require_range
from intarsia.v1.analysis_pb2 import Point
from intarsia.v1.collection_pb2 import Facet
from intarsia.v1.query_pb2 import Paint, Query, QueryRegion, Thing

DEFAULT_LIMIT = 20
MAX_WEIGHT = 1000
ORDERS = ("-indexed", "indexed", "-taken", "taken")
# The kinds of query region.
PART, PAINT, THING = "part", "paint", "thing"

# A thing's place and size are given only where they matter, so they count as paint's do.
_PLACE_FACETS = ("position", "shape")
_COLOR = re.compile(r"#[0-9a-fA-F]{6}")


def validate(query: Query) -> None:
    """Raise InvalidArgument, naming the field, for what is wrong with any collection."""
    require_range(len(query.regions), "number of regions", 0, MAX_QUERY_REGIONS)
    for index, region in enumerate(query.regions):
        _validate_region(region, f"regions[{index}]")
    require_range(len(query.marks), "number of marks", 0, MAX_MARKS)
    for index, mark in enumerate(query.marks):
        require(is_image_id(mark.image_id), f"marks[{index}].image_id", "must be an image's id")
    for facet, weight in query.weights.items():
        require_range(weight, f"weights.{facet[:40]}", 0, MAX_WEIGHT)
    require(query.combine in ("", "all", "any"), "combine", "must be all or any")
    btc_method(query.method)
    require_range(len(query.text), "length of text", 0, MAX_TEXT)
    require_range(query.min_score, "min_score", 0, 1)
    require_order(query.order)
    require_range(limit_of(query), "limit", 1, MAX_PAGE)
    require_range(query.skip, "skip", 0, MAX_DEPTH)


def limit_of(query: Query) -> int:
    """How many hits one reply holds."""
    return query.limit if query.HasField("limit") else DEFAULT_LIMIT


def kind_of(region: QueryRegion) -> str:
    """PAINT, THING, or PART for any part of the example."""
    shape = region.WhichOneof("shape")
    return shape if shape in (PAINT, THING) else PART


def default_weights(kind: str, facets: Iterable[Facet]) -> dict[str, float]:
    """The weight of each facet for one kind of region, where the query gives none."""
    painted = {PAINT: None, THING: _PLACE_FACETS, PART: ()}[kind]
    return {
        f.name: f.painted_weight if painted is None or f.name in painted else f.default_weight
        for f in facets
    }


def require_order(order: str) -> None:
    """Raise InvalidArgument unless this is an order by date, or empty."""
    require(order in ("", *ORDERS), "order", f"must be one of {', '.join(ORDERS)}")


def _validate_region(region: QueryRegion, field: str) -> None:
    if region.HasField("importance"):
        problem = f"must be above 0 and at most {MAX_WEIGHT}"
        require(0 < region.importance <= MAX_WEIGHT, f"{field}.importance", problem)
    match region.WhichOneof("shape"):
        case "at":
            _validate_point(region.at, f"{field}.at")
        case "region":
            require_range(region.region, f"{field}.region", 1, MAX_REGIONS)
        case "box":
            box = region.box
            fits = 0 <= box.x0 < box.x1 <= 1 and 0 <= box.y0 < box.y1 <= 1
            require(fits, f"{field}.box", "needs 0 ≤ x0 < x1 ≤ 1 and 0 ≤ y0 < y1 ≤ 1")
        case "joined":
            require_range(len(region.joined.at), f"number of {field}.joined.at", 1, MAX_REGIONS)
            for point in region.joined.at:
                _validate_point(point, f"{field}.joined.at")
        case "paint":
            paint = region.paint
            require(_COLOR.fullmatch(paint.color), f"{field}.paint.color", "must be like #c0392b")
            _validate_place(paint, f"{field}.paint")
        case "thing":
            require(region.thing.text.strip(), f"{field}.thing.text", "is empty")
            require_range(len(region.thing.text), f"length of {field}.thing.text", 1, MAX_TEXT)
            _validate_place(region.thing, f"{field}.thing")


def _validate_place(shape: Paint | Thing, field: str) -> None:
    _validate_point(shape.at, f"{field}.at")
    if shape.HasField("share"):
        require(0 < shape.share <= 1, f"{field}.share", "must be above 0, up to 1")


def _validate_point(point: Point, field: str) -> None:
    require_range(point.x, f"{field}.x", 0, 1)
    require_range(point.y, f"{field}.y", 0, 1)
