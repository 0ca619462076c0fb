"""The rules for writing images, which both stores follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from intarsia.domain.codes import REGIONS, Layout, Parts
from intarsia.domain.locations import Place, place_of
from intarsia.matching.stores import base, records
from intarsia.matching.stores.base import Change, Stored
from intarsia.v1.collection_pb2 import Image, Location


@dataclass
class Edit:
    """What a change does to the images, by id. One that is left with no location goes."""

    # The facts and thumbnails of those that it brings in.
    new: dict[str, Stored] = field(default_factory=dict)
    # Those that were read again. One with parts keeps none of its old ones.
    renewed: dict[str, Stored] = field(default_factory=dict)
    # The parts that each image gains.
    parts: dict[str, dict[str, bytes]] = field(default_factory=dict)
    # Each place that changes, with its image and location from now on, if any.
    places: dict[Place, tuple[str, Location] | None] = field(default_factory=dict)
    missing: set[str] = field(default_factory=set)


def edit_for(change: Change, held: Mapping[str, Parts], layouts: Sequence[Layout]) -> Edit:
    """`held` has the images that exist, with their parts if a put brings any.

    A put takes its locations from any other image, and adds the parts that its image lacks. It
    brings a new image in only with a location and all that the current recipe, the first, requires.
    """
    edit, accepted = Edit(), set(base.keys_of(layouts))
    for put in change.puts:
        image = put.image
        is_new = image.id not in held and image.id not in edit.new
        if is_new and not (put.parts and image.locations):
            edit.missing.add(image.id)
            continue
        if put.replaces and not is_new:
            edit.renewed[image.id] = put
        if put.parts:
            is_afresh = is_new or put.replaces
            is_whole = not is_afresh or all(key in put.parts for key in layouts[0].required_keys)
            if not is_whole or not accepted.issuperset(put.parts):
                raise base.other_recipe()
            gained = edit.parts.setdefault(image.id, {})
            kept = {} if is_afresh else held.get(image.id, {})
            gained |= lacking_parts({**kept, **gained}, put.parts, layouts)
        if is_new:
            edit.new[image.id] = put
        edit.places |= {place_of(location): (image.id, location) for location in image.locations}
    edit.places |= dict.fromkeys(change.unlink)
    placed = {holder[0] for holder in edit.places.values() if holder}
    for image_id in edit.new.keys() - placed:
        del edit.new[image_id], edit.parts[image_id]
    return edit


def renew(image: Image, fresh: Image) -> None:
    """Give an image the facts of a new reading. It keeps its locations and its date indexed."""
    kept = Image(indexed=image.indexed, locations=image.locations)
    image.CopyFrom(fresh)
    for name in ("indexed", "locations"):
        image.ClearField(name)
    image.MergeFrom(kept)


def lacking_parts(held: Parts, given: Parts, layouts: Sequence[Layout]) -> dict[str, bytes]:
    """The given parts that are not held. Codes of regions count only with the held label map."""
    if not held:
        return dict(given)
    unfit: set[str] = set()
    for layout in (layout for layout in layouts if layout.labels_key in held):
        if not records.same_labels(held[layout.labels_key], given.get(layout.labels_key, b"")):
            unfit.update(piece.key for piece in layout.pieces[REGIONS])
    return {key: part for key, part in given.items() if key not in held and key not in unfit}
