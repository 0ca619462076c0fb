"""Reads the search page's form into a Query. A mistake in it loses nothing else."""

import base64
import re
from dataclasses import dataclass, field

from google.protobuf.message import DecodeError

from intarsia.domain import methods, queries
from intarsia.domain.limits import MAX_MARKS, MAX_QUERY_REGIONS
from intarsia.errors import InvalidArgument
from intarsia.v1.catalog_pb2 import ImageView
from intarsia.v1.collection_pb2 import Facet, ItemRequest
from intarsia.v1.query_pb2 import Query
from intarsia_gateway.forms import fields
from intarsia_gateway.forms.fields import Part
from intarsia_gateway.web import api, paging, painting, problems
from intarsia_gateway.web.site import Call

PAGE_SIZE = 40
_COLOR = re.compile(r"#[0-9a-f]{6}")


@dataclass
class Asked:
    """A `problem` keeps the search from running. A note tells of what it runs without."""

    query: Query
    parts: list[Part]
    problem: InvalidArgument | None = None
    notes: list[str] = field(default_factory=list)


def uploaded(call: Call) -> ImageView | None:
    """The upload's analysis: made now, or carried back by the form so that it is made once."""
    if call.request.method == "POST" and (example := api.example_of(call)) is not None:
        return call.site.client.analyze(example)
    if not call.field("analysis"):
        return None
    try:
        view = ImageView.FromString(base64.urlsafe_b64decode(call.field("analysis")))
        for region in view.regions:
            sizes = [len(ring.xy) for ring in region.outline.rings]
            in_frame = 0 <= region.center.x <= 1 and 0 <= region.center.y <= 1
            if not (_COLOR.fullmatch(region.color) and in_frame) or any(
                s % 2 or not s for s in sizes
            ):
                raise ValueError
    except ValueError, DecodeError:
        raise InvalidArgument("analysis: is damaged; choose the picture again") from None
    return view


def strictly(call: Call, upload: ImageView | None) -> Query:
    asked = Asked(fields.query_of(call.fields), fields.regions_of(call.fields))
    asked.query.distinct = call.field("distinct") == "1"
    return _completed(asked, call, upload).query


def leniently(call: Call, upload: ImageView | None) -> Asked:
    try:
        asked = _read(call.fields)
    except InvalidArgument:
        asked = _without_mistakes(call.fields)
    asked.query.distinct = call.field("distinct") != "0"
    return _completed(asked, call, upload)


def shown_weights(query: Query, facets: list[Facet]) -> dict[str, float]:
    """Where the sliders rest: at the defaults of the query's foremost kind of region."""
    kinds = set(map(queries.kind_of, query.regions))
    if query.WhichOneof("example") or queries.PART in kinds or not kinds:
        return queries.default_weights(queries.PART, facets)
    return queries.default_weights(
        queries.THING if queries.THING in kinds else queries.PAINT, facets
    )


def _read(given: fields.Fields) -> Asked:
    asked = Asked(query := fields.query_of(given), fields.regions_of(given))
    if len(query.regions) > MAX_QUERY_REGIONS:
        del query.regions[MAX_QUERY_REGIONS:], asked.parts[MAX_QUERY_REGIONS:]
        asked.notes.append(
            f"A search has {MAX_QUERY_REGIONS} parts at most; the rest are left out."
        )
    if len(query.marks) > MAX_MARKS:
        del query.marks[MAX_MARKS:]
        asked.notes.append(f"A search has {MAX_MARKS} marks at most; the rest are left out.")
    queries.validate(query)
    return asked


def _without_mistakes(given: fields.Fields) -> Asked:
    """Tries each value by itself, but a part's settings with that part."""
    sound: dict[str, list[str]] = {}
    mistakes: list[tuple[str, InvalidArgument]] = []
    for name, values in sorted(given.items(), key=lambda pair: ":" in pair[0]):
        for value in values:
            try:
                _read({**(sound if ":" in name else {}), name: [value]})
                sound.setdefault(name, []).append(value)
            except InvalidArgument as error:
                mistakes.append((name, error))
    asked = _read(sound)
    for name, mistake in mistakes[:MAX_QUERY_REGIONS]:
        if fields.is_filter(name):
            asked.problem = asked.problem or mistake
        else:
            asked.notes.append(f"{problems.plain(mistake)} It is left out.")
    return asked


def _completed(asked: Asked, call: Call, upload: ImageView | None) -> Asked:
    query = asked.query
    space, level = call.field("space") or methods.DEFAULT_SPACE, call.field("level") or "4"
    if (
        query.method == "btc"
        and space in methods.BTC_SPACES
        and level in map(str, methods.BTC_LEVELS)
    ):
        query.method = f"btc:{space}:{level}"
    if upload:
        query.analysis.CopyFrom(upload.analysis)
        query.analysis_id = upload.image.id
    elif image_id := call.field("image"):
        query.image_id = image_id
    elif item_id := call.field("item"):
        query.image_id = call.catalog.get_item(ItemRequest(id=item_id)).image_id
    if not query.HasField("limit"):
        query.limit = PAGE_SIZE
    page = paging.page_of(call, query.limit)
    query.page_token, query.skip = page.token, page.skip
    query.outlines = True
    painting.fill_in(query, is_exact=bool(call.field("exact")))
    # A form without a script sends every slider, and one at rest must not outweigh other kinds'.
    sliders = [name for name in query.weights if f"w.{name}" in call.fields]
    if sliders and len(set(map(queries.kind_of, query.regions))) > 1:
        at_rest = shown_weights(query, list(api.status(call).facets))
        for name in (name for name in sliders if query.weights[name] == at_rest.get(name)):
            del query.weights[name]
    return asked
