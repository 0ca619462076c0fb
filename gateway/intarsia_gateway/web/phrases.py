"""Descriptors and facts in plain words."""

import base64
import colorsys
import math
import posixpath
from collections.abc import Collection

from markupsafe import Markup

from intarsia.domain import fields
from intarsia.domain.locations import is_web_url, shown
from intarsia.v1.analysis_pb2 import Region
from intarsia.v1.collection_pb2 import Image, Location
from intarsia.v1.query_pb2 import Hit, Mark, Query, QueryRegion, Thing
from intarsia.workflows.rows import file_name_of
from intarsia_gateway.forms import facets
from intarsia_gateway.forms.fields import ANYWHERE

_HUES = (
    (14, "red"), (42, "orange"), (68, "yellow"), (165, "green"), (195, "teal"), (255, "blue"),
    (295, "purple"), (342, "pink"), (361, "red"),
)  # fmt: skip


def foremost(image: Image) -> Location:
    """The location by which an image is shown: an item's, if it has one."""
    return min(image.locations, key=lambda location: not location.item, default=Location())


def name_of(image: Image) -> str:
    """An item's title, or the image's file name, or failing that whatever names it best."""
    if (first := foremost(image)).item:
        return fields.first_of(fields.plain(first.facts.fields), fields.TITLES) or first.item
    for location in image.locations:
        if name := file_name_of(location) or location.labels.get("name") or location.page.alt:
            return name
    return fields.first_of(fields.at(first, image), fields.TITLES) or f"Image {image.id[:8]}"


def link_of(location: Location) -> str:
    """An item's own page."""
    link = location.item and fields.first_of(fields.plain(location.facts.fields), fields.LINKS)
    return link if is_web_url(link) else ""


def written_on(image: Image, location: Location) -> list[tuple[str, str]]:
    """An item's fields; or what a file and its sidecars say."""
    found = fields.at(location, Image() if location.item else image)
    return [(name.capitalize(), fields.shown(value)) for name, value in found.items()]


def twin_address(location: Location) -> str:
    return posixpath.join(posixpath.dirname(location.address), shown(location.twin))


def part_name(region: QueryRegion) -> str:
    if region.HasField("paint"):
        return color_name(region.paint.color)
    shape = region.WhichOneof("shape") or ""
    return region.thing.text or {"box": "box", "joined": "joined regions"}.get(shape, "region")


def color_name(color: str) -> str:
    """`#rrggbb` as most people would call it."""
    rgb = [value / 255 for value in bytes.fromhex(color[1:])]
    hue, lightness, _ = colorsys.rgb_to_hls(*rgb)
    chroma = max(rgb) - min(rgb)
    shade = "dark " if lightness < 0.28 else "pale " if lightness > 0.72 else ""
    if chroma < 0.03 + 0.07 * min(1, 2 * lightness):
        return "black" if lightness < 0.12 else "white" if lightness > 0.9 else f"{shade}grey"
    name = next(name for end, name in _HUES if hue * 360 < end)
    if name == "yellow" and hue * 360 >= 58 and max(rgb) < 0.8:
        name = "green"  # Grass has a yellow's hue.
    if name == "yellow" and chroma < 0.25 and lightness > 0.5:
        return "beige"
    if name == "orange" and (lightness < 0.45 or chroma < 0.35):
        return "beige" if lightness > 0.58 else f"{shade}brown"
    return f"{shade}{'olive' if name == 'yellow' and max(rgb) < 0.68 else name}"


def place(region: Region) -> str:
    across = ("left", "", "right")[min(2, int(region.center.x * 3))]
    down = ("top", "", "bottom")[min(2, int(region.center.y * 3))]
    return f"{down} {across}".strip() or "centre"


def texture(region: Region) -> str:
    limits = ((2, "smooth"), (6, "soft"), (12, "textured"))
    word = next((word for limit, word in limits if region.contrast < limit), "busy")
    return f"{word}, with a grain" if region.anisotropy > 0.8 and word != "smooth" else word


def shape(region: Region) -> str:
    if region.eccentricity < 0.6:
        return "compact"
    direction = ("wide", "slanting", "tall", "slanting")[round(region.orientation / 45) % 4]
    return f"thin and {direction}" if region.eccentricity > 0.93 else direction


def reasons(hit: Hit, idle: Collection[str]) -> list[tuple[str, list[float | None]]]:
    """For each facet that counts: its title, and each wanted match's likeness from 0 to 1."""
    wanted = [dict(match.distances) for match in hit.matches if not match.unwanted]
    names = {name: 0.0 for found in wanted for name in found if name not in idle}
    return [
        (
            facets.title_of(name),
            [round(math.exp(-d[name] / 2), 2) if name in d else None for d in wanted],
        )
        for name, _ in facets.in_order(names)
    ]


def place_field(thing: Thing) -> str:
    """A thing's place as a form gives it."""
    return f"{thing.at.x:g},{thing.at.y:g}" if thing.HasField("at") else ANYWHERE


def mark_field(mark: Mark) -> str:
    return f"{mark.image_id}:{mark.region}" if mark.region else mark.image_id


def mark_for(hit: Hit, query: Query) -> Mark:
    """The query's mark on a hit, or else the one that it would get, on its one region."""
    regions = [match.region for match in hit.matches if not match.unwanted]
    new = Mark(image_id=hit.image.id, region=regions[0] if len(regions) == 1 else 0)
    return next((mark for mark in query.marks if mark.image_id == hit.image.id), new)


def is_away(image: Image) -> bool:
    """Whether none of an image's files is within reach."""
    return bool(image.locations) and all(location.away for location in image.locations)


def with_code(text: str) -> Markup:
    """A notice, with its commands in backticks set as code."""
    pieces = enumerate(text.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in pieces)


def base64_of(path: bytes) -> str:
    return base64.b64encode(path).decode()
