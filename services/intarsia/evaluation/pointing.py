"""A collection of pictures with a class for each pixel: what to ask, and what a hit shows."""

import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from intarsia.compute.science import scipy
from intarsia.domain import rasters
from intarsia.domain.features import Array
from intarsia.domain.limits import MAX_PAGE
from intarsia.evaluation.segments import overlaps, read_mask, scaled_labels
from intarsia.rpc.protocols import Catalog
from intarsia.v1.analysis_pb2 import Point
from intarsia.v1.catalog_pb2 import GetImageRequest, SearchRequest
from intarsia.v1.query_pb2 import Box, Hit, Query

HITS = 10
ASKED_SHARE, _SHOWN_SHARE, _LOCATED_SHARE = 0.05, 0.01, 0.5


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
        for number in np.flatnonzero(np.bincount(mask.ravel()) >= ASKED_SHARE * mask.size).tolist():
            if number and number not in skipped:
                depth = scipy.ndimage.distance_transform_edt(np.pad(mask == number, 1))[1:-1, 1:-1]
                y, x = divmod(int(depth.argmax()), width)
                ((rows, columns),) = scipy.ndimage.find_objects((mask == number).astype(np.uint8))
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
        self.catalog, self.ids, self._names = catalog, ids, names
        self._masks = {image_id: masks[picture] for picture, image_id in ids.items()}
        self._masks_by_picture = masks
        self._shared = functools.cache(self._pixels_by_class_and_region)
        self.images = sorted(self._masks)

    def name(self, number: int) -> str:
        return self._names.get(number, str(number))

    def hits(self, query: Query, count: int = HITS, besides: Collection[str] = ()) -> list[Hit]:
        """The first hits other than the example and those images."""
        query.limit = min(MAX_PAGE, count + len(besides) + 1)
        hits = self.catalog.search(SearchRequest(query=query)).hits
        return [hit for hit in hits if hit.image.id not in (query.image_id, *besides)][:count]

    def share(self, image_id: str, number: int) -> float:
        """The share of an image that a class covers."""
        shared = self._shared(image_id)
        return float(shared[number].sum() / shared.sum()) if number < len(shared) else 0.0

    def shows(self, image_id: str, number: int) -> bool:
        return self.share(image_id, number) > _SHOWN_SHARE

    def is_located(self, hit: Hit, number: int) -> bool:
        """Whether a hit's first matched region is mostly of a class."""
        shared = self._shared(hit.image.id)
        if not hit.matches or number >= len(shared):
            return False
        pixels = shared[:, hit.matches[0].region]
        return bool(pixels[number] >= _LOCATED_SHARE * max(1, pixels.sum()))

    def click_overlap(self, target: Target) -> float:
        """Intersection over union of the region and the class's patch at the point, void aside."""
        labels, mask = self._labels_and_mask(
            self.ids[target.picture], self._masks_by_picture[target.picture]
        )
        at = int(target.at.y * mask.shape[0]), int(target.at.x * mask.shape[1])
        patches, _ = scipy.ndimage.label(mask == target.number)
        patch, region = patches == patches[at], (labels == labels[at]) & (mask > 0)
        return float((patch & region).sum() / (patch | region).sum())

    def _pixels_by_class_and_region(self, image_id: str) -> Array:
        return overlaps(*self._labels_and_mask(image_id, self._masks[image_id]))

    def _labels_and_mask(self, image_id: str, path: Path) -> tuple[Array, Array]:
        view = self.catalog.get_image(GetImageRequest(id=image_id, label_map=True))
        labels, _ = rasters.labels_of(view.analysis.label_map, "label_map")
        mask = read_mask(path)
        return scaled_labels(labels, mask.shape), mask
