"""Fit the projections of the `semantic` facet: descriptor/semantic.npz.

    python training/semantic.py BSDS_FOLDER

Each is a principal component analysis of the regions of the BSDS500 photos.
No set that the facet is scored on takes part.
"""

import sys
from pathlib import Path

import numpy as np

from intarsia import features, rasters, recipes
from intarsia.descriptor import semantic
from intarsia.descriptor.models import Models
from intarsia.imaging.decode import Picture, decode
from intarsia.segmentation.service import SegmentationService
from intarsia.v1.analysis_pb2 import Model
from intarsia.v1.segmentation_pb2 import SegmentRequest


def main(folder):
    images = [decode(path.open("rb")).working for path in sorted(folder.glob("images/*"))]
    maps = []
    for image in images:
        pixels = Picture(image, *image.size, "", None).pixels()
        request = SegmentRequest(images=[pixels], parameters=recipes.named().segmenter)
        (found,) = SegmentationService().segment(request).segmentations
        maps.append(rasters.labels_of(found.label_map, ""))
    fitted = {}
    for name, spec in recipes.MODELS.items():
        encoded = (
            Models(None).get(Model(name=name)).encode(list(map(np.asarray, images)), spec.size)
        )
        pairs = zip(encoded, maps, strict=True)
        rows = np.concatenate(
            [semantic.region_tokens(*vectors, *found) for vectors, found in pairs]
        )
        matrix = np.linalg.eigh(np.cov(rows.T))[1][:, ::-1][:, : features.MEANING.width].T
        fitted[name] = np.c_[matrix, -matrix @ rows.mean(axis=0)].astype(np.float32)
    np.savez_compressed(Path(semantic.__file__).with_name("semantic.npz"), **fitted)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
