"""The rows of the query panel: the query's parts in order, then the example's other regions."""

from collections.abc import Sequence
from dataclasses import dataclass

from intarsia.domain import rasters
from intarsia.v1.analysis_pb2 import Point, Region
from intarsia.v1.catalog_pb2 import ImageView
from intarsia.v1.query_pb2 import QueryRegion
from intarsia_gateway.forms.fields import Part
from intarsia_gateway.web import painting, phrases


@dataclass
class Choice:
    """`key` names it among the rows. `number` counts the parts from 1, and picks a colour."""

    kind: str
    text: str
    key: str
    name: str
    number: int = 0
    asked: QueryRegion | None = None
    region: Region | None = None
    # For joined regions, those that were joined.
    joined: Sequence[Region] = ()
    blob: painting.Blob | None = None

    @property
    def spot(self) -> tuple[float, float] | None:
        """Where its number is written on the picture."""
        if self.asked and self.asked.HasField("box"):
            box = self.asked.box
            return (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2
        for region in [self.region] if self.region else self.joined:
            return min(0.96, max(0.04, region.outline.inside.x)), min(
                0.94, max(0.06, region.outline.inside.y)
            )
        return self.blob and self.blob[:2]


def choices_of(parts: Sequence[Part], view: ImageView | None) -> list[Choice]:
    regions = {region.number: region for region in view.regions} if view else {}
    placed = [part for part in parts if part.region.paint.HasField("at")]
    drawn = painting.blobs_of([p.region.paint for p in placed], [p.text for p in placed])
    blobs = dict(zip((part.text for part in placed), drawn, strict=True))
    rows: dict[str, Choice] = {}
    for number, (kind, text, asked) in enumerate(parts, start=1):
        selected = _region_at(view, asked.at) if asked.HasField("at") else asked.region
        if selected in regions:
            row = _of_region(regions[selected])
        else:
            row = Choice(kind, text, key_of(kind, text, 0), phrases.part_name(asked))
            joined = {_region_at(view, at) for at in asked.joined.at}
            row.joined, row.blob = [regions[n] for n in joined if n in regions], blobs.get(text)
        row.number, row.asked = number, asked
        rows.setdefault(row.key, row)
    others = (row for row in map(_of_region, regions.values()) if row.key not in rows)
    return [*rows.values(), *others]


def key_of(kind: str, text: str, region: int) -> str:
    return f"region:{region}" if region else f"{kind}:{text}"


def _of_region(region: Region) -> Choice:
    inside, name = region.outline.inside, phrases.color_name(region.color)
    key = key_of("at", text := f"{inside.x:g},{inside.y:g}", region.number)
    return Choice("at", text, key, f"{name}, {phrases.place(region)}", region=region)


def _region_at(view: ImageView | None, at: Point) -> int:
    if not view:
        return 0
    labels, _ = rasters.labels_of(view.analysis.label_map, "analysis.label_map")
    return rasters.region_at(labels, at.x, at.y)
