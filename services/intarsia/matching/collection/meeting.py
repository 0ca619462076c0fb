"""Tells which of an image's locations meet a filter, since the stores say only that one does."""

from intarsia.domain.limits import MAX_LOCATIONS_SHOWN
from intarsia.matching.stores.base import Store, all_locations
from intarsia.matching.stores.facts import Conditions, Searchable, searchable
from intarsia.v1.collection_pb2 import Image


def put_meeting_first(store: Store, image: Image, conditions: Conditions) -> None:
    """Order the locations so, and mark the others."""
    is_asked = conditions.clauses or conditions.words or conditions.address_spans
    if image.location_count < 2 or not is_asked:
        return
    every = list(all_locations(store, image))
    others = [at for at in every if not _meets(searchable(at, image), conditions)]
    for location in others if len(others) < len(every) else ():
        location.filtered_out = True
    ordered = Image(locations=sorted(every, key=lambda at: at.filtered_out)[:MAX_LOCATIONS_SHOWN])
    image.ClearField("locations")
    image.MergeFrom(ordered)


def _meets(held: Searchable, conditions: Conditions) -> bool:
    return (
        (not conditions.address_spans or conditions.spans(held.address))
        and all(clause.holds(held.terms) for clause in conditions.clauses)
        and all(
            any(w.startswith(s.tokens) if s.is_start else w in s.tokens for w in held.words)
            for s in conditions.words
        )
    )
