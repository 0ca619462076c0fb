"""A collection's vectors and a picture's regions as NumPy arrays."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from intarsia.domain import rasters
from intarsia.rpc.protocols import Catalog
from intarsia.v1.catalog_pb2 import ImageView
from intarsia.v1.collection_pb2 import ListVectorsRequest


class VectorBatch(NamedTuple):
    """A row each: the image's id, the vector, and the region's number or else 0."""

    ids: NDArray[np.str_]
    vectors: NDArray[np.float32]
    regions: NDArray[np.int64]


def vectors(catalog: Catalog, regions: bool, feature: str) -> Iterator[VectorBatch]:
    for batch in catalog.list_vectors(ListVectorsRequest(regions=regions, feature=feature)):
        counts = np.array(batch.counts[:])
        values = np.frombuffer(bytearray(batch.values), np.float32).reshape(-1, batch.width)
        numbers = np.arange(len(values)) - np.repeat(counts.cumsum() - counts, counts) + regions
        yield VectorBatch(np.repeat(batch.image_ids[:], counts), values, numbers)


def masks(view: ImageView) -> NDArray[np.bool_]:
    labels, count = rasters.labels_of(view.analysis.label_map, "label_map")
    size = view.image.width, view.image.height
    large = np.asarray(Image.fromarray(labels).resize(size, Image.Resampling.NEAREST))
    found: NDArray[np.bool_] = large == np.arange(1, count + 1, dtype=np.uint8)[:, None, None]
    return found
