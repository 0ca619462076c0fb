"""Descriptors and facts in plain words."""

import base64
import colorsys
import math
import posixpath
from urllib.parse import unquote

from markupsafe import Markup

from intarsia.domain.locations import is_web_url
from intarsia.v1.analysis_pb2 import Region
from intarsia.v1.collection_pb2 import Image
from intarsia.v1.query_pb2 import Hit, Mark, Match, Query, Thing
from intarsia_gateway.forms import facets
from intarsia_gateway.forms.fields import ANYWHERE

_HUES = (
    (14, "red"), (42, "orange"), (68, "yellow"), (165, "green"), (195, "teal"), (255, "blue"),
    (295, "purple"), (342, "pink"), (361, "red"),
)  # fmt: skip


def name_of(image: Image) -> str:
    """The image's file name, or failing that whatever names it best."""
    for location in image.locations:
        address = location.address
        path = unquote(address.partition("?")[0]) if is_web_url(address) else address
        if name := posixpath.basename(path) or location.labels.get("name") or location.page.alt:
            return name
    return f"Image {image.id[:8]}"


def color_name(color: str) -> str:
    """`#rrggbb` as most people would call it."""
    rgb = [value / 255 for value in bytes.fromhex(color[1:])]
    hue, lightness, _ = colorsys.rgb_to_hls(*rgb)
    chroma = max(rgb) - min(rgb)
    shade = "dark " if lightness < 0.28 else "pale " if lightness > 0.72 else ""
    if chroma < 0.03 + 0.07 * min(1, 2 * lightness):
        return "black" if lightness < 0.12 else "white" if lightness > 0.9 else f"{shade}grey"
    name = next(name for end, name in _HUES if hue * 360 < end)
    if name == "yellow" and chroma < 0.25 and lightness > 0.5:
        return "beige"
    if name == "orange" and (lightness < 0.45 or chroma < 0.35):
        return "beige" if lightness > 0.58 else f"{shade}brown"
    return f"{shade}{'olive' if name == 'yellow' and lightness < 0.42 else name}"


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


def likenesses(match: Match) -> list[tuple[str, float]]:
    """Each facet's title, and its distance as a likeness from 0 to 1."""
    distances = facets.in_order(match.distances)
    return [(facets.title_of(f), round(math.exp(-distance / 2), 2)) for f, distance in distances]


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
