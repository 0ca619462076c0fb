"""The pointing protocol: ask for each labelled thing, and see whether the hits show it."""

import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from intarsia.domain import rasters
from intarsia.domain.features import Array
from intarsia.errors import require
from intarsia.evaluation.classes import by_class
from intarsia.evaluation.segments import overlaps, read_mask, scaled_labels
from intarsia.rpc.protocols import Catalog
from intarsia.v1.analysis_pb2 import Point
from intarsia.v1.catalog_pb2 import GetImageRequest, SearchRequest
from intarsia.v1.query_pb2 import Box, Query, QueryRegion

METHODS = ("point", "box", "text")
_HITS = 10
_ASKED_SHARE, _SHOWN_SHARE, _LOCATED_SHARE = 0.05, 0.01, 0.5


@dataclass(frozen=True)
class Target:
    """One class in one picture."""

    picture: Path
    number: int
    at: Point
    box: Box


def targets_in(masks: Mapping[Path, Path], skipped: Collection[int]) -> Iterator[Target]:
    """Each class that covers enough of a picture: its innermost pixel, and a box around it."""
    for picture, path in masks.items():
        mask = read_mask(path)
        height, width = mask.shape
        for number in np.flatnonzero(
            np.bincount(mask.ravel()) >= _ASKED_SHARE * mask.size
        ).tolist():
            if number and number not in skipped:
                depth = ndimage.distance_transform_edt(np.pad(mask == number, 1))[1:-1, 1:-1]
                y, x = divmod(int(depth.argmax()), width)
                ((rows, columns),) = ndimage.find_objects((mask == number).astype(np.uint8))
                x0, x1 = columns.start / width, columns.stop / width
                box = Box(x0=x0, y0=rows.start / height, x1=x1, y1=rows.stop / height)
                yield Target(picture, number, Point(x=(x + 0.5) / width, y=(y + 0.5) / height), box)


class Pointing:
    """Searches a collection that holds the pictures, whose ids and masks are given by path."""

    def __init__(
        self,
        catalog: Catalog,
        ids: Mapping[Path, str],
        masks: Mapping[Path, Path],
        names: Mapping[int, str],
    ) -> None:
        self._catalog, self._ids, self._names = catalog, ids, names
        self._masks = {image_id: masks[picture] for picture, image_id in ids.items()}
        self._masks_by_picture = masks
        self._shared = functools.cache(self._pixels_by_class_and_region)

    def measure(self, method: str, targets: list[Target]) -> dict[str, dict[str, float]]:
        """Precision by class, and under "" their mean."""
        targets = [target for target in targets if target.picture in self._ids]
        require(targets, "DIR", "no class covers 5% of any picture")
        if method == "text":
            targets = list({target.number: target for target in targets}.values())
        names = ["image precision", "located precision"][: 1 if method == "text" else 2]
        values = np.array([self._precisions(method, target)[: len(names)] for target in targets])
        if method == "point":
            names.append("click overlap")
            values = np.c_[values, [self._click_overlap(target) for target in targets]]
        measures = by_class(names, values, [self._name(target) for target in targets])
        for name in names:
            measures[""][name] = float(np.mean([m[name] for c, m in measures.items() if c]))
        return measures

    def _name(self, target: Target) -> str:
        return self._names.get(target.number, str(target.number))

    def _precisions(self, method: str, target: Target) -> tuple[float, float]:
        query = Query(text=f"a photo of {self._name(target)}")
        if method != "text":
            region = QueryRegion(at=target.at) if method == "point" else QueryRegion(box=target.box)
            query = Query(image_id=self._ids[target.picture], regions=[region])
        query.limit = _HITS + 1
        hits = self._catalog.search(SearchRequest(query=query)).hits
        others = [hit for hit in hits if hit.image.id != query.image_id][:_HITS]
        shown = located = 0
        for hit in others:
            shared = self._shared(hit.image.id)
            if target.number < len(shared):
                shown += shared[target.number].sum() > _SHOWN_SHARE * shared.sum()
                for pixels in (shared[:, match.region] for match in hit.matches):
                    located += pixels[target.number] >= _LOCATED_SHARE * max(1, pixels.sum())
        return shown / max(1, len(others)), located / max(1, len(others))

    def _click_overlap(self, target: Target) -> float:
        """Intersection over union of the region and the class's patch at the point, void aside."""
        labels, mask = self._labels_and_mask(
            self._ids[target.picture], self._masks_by_picture[target.picture]
        )
        at = int(target.at.y * mask.shape[0]), int(target.at.x * mask.shape[1])
        patches, _ = ndimage.label(mask == target.number)
        patch, region = patches == patches[at], (labels == labels[at]) & (mask > 0)
        return float((patch & region).sum() / (patch | region).sum())

    def _pixels_by_class_and_region(self, image_id: str) -> Array:
        return overlaps(*self._labels_and_mask(image_id, self._masks[image_id]))

    def _labels_and_mask(self, image_id: str, path: Path) -> tuple[Array, Array]:
        view = self._catalog.get_image(GetImageRequest(id=image_id, label_map=True))
        labels, _ = rasters.labels_of(view.analysis.label_map, "label_map")
        mask = read_mask(path)
        return scaled_labels(labels, mask.shape), mask
