"""Fit the projections of the `appearance` extractor, and write them to OUT.

    python training/appearance.py DATA_FOLDER OUT.npz

DATA_FOLDER holds wang/, msrc/ and bsds500-val/. No label is used, and no set that a projection is
later scored on: whole images are fitted on MSRC and BSDS500, and regions on Wang and BSDS500.

Each projection keeps the directions in which pictures or regions differ most, relative to how much
two neighbouring parts of one picture differ.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.linalg import block_diag, eigh

from intarsia.descriptor.extractors import appearance
from intarsia.descriptor.measures import projected
from intarsia.descriptor.measures.btc import multilevel_btc
from intarsia.domain import rasters
from intarsia.imaging.decode import decode
from intarsia.imaging.planes import lab_planes
from intarsia.segmentation.parameters import MERGING
from intarsia.segmentation.segmenters import find_regions

# Of the whole-image vector: directions and weight for texture, colour and BTC.
LOOK_PARTS = ((48, 1.0), (28, 0.9), (4, 0.2))
MIN_REGION_SHARE = 0.02


def measure(path):
    with path.open("rb") as file:
        picture = decode(file)
    rgb = np.asarray(picture.working)
    lab = lab_planes(rgb, *rasters.fitted(*rgb.shape[:2], MERGING.long_side))
    labels = find_regions(lab, None, MERGING)
    count = int(labels.max())
    rows, columns = (np.indices(labels.shape).T * 4 // labels.shape).T

    def histograms(parts):
        return projected.root_histograms(
            rgb, lab, (parts + 1).astype(np.uint8, "C"), parts.max() + 1
        )

    large = np.bincount(labels.ravel())[1:] > MIN_REGION_SHARE * labels.size
    own = projected.root_histograms(rgb, lab, labels, count)
    return {
        "whole": [h[:1] for h in own] + [multilevel_btc(rgb, "kekre-luv")[-1][None]],
        "halves": [h[1:2] - h[2:] for h in histograms(columns // 2)],
        "regions": [h[1:][large] for h in own],
        "cells": [
            np.diff(h[1:].reshape(4, 4, -1), axis=1).reshape(12, -1)
            for h in histograms(rows * 4 + columns)
        ],
    }


def gathered(pictures, name):
    return [np.concatenate(part) for part in zip(*(p[name] for p in pictures), strict=True)]


def directions(rows, differences, width, ridge):
    """(width, columns), scaled so that two unrelated rows are about 1 apart."""
    within = np.cov(differences.T) if differences is not None else np.eye(rows.shape[1])
    within += ridge * np.trace(within) * np.eye(len(within))
    matrix = eigh(np.cov(rows.T), within)[1][:, ::-1][:, :width].T
    return matrix / np.sqrt(2 * (rows @ matrix.T).var(axis=0).sum())


def centred(matrix, rows, typical):
    """The matrix with an offset, scaled so that two unrelated rows are `typical` apart."""
    projected = rows @ matrix.T
    scale = typical / np.sqrt(2 * projected.var(axis=0).sum())
    return (np.c_[matrix, -projected.mean(axis=0)] * scale).astype(np.float32, "C")


def main(data, out):
    wang, msrc, bsds = (
        [measure(path) for path in sorted(data.glob(pattern))]
        for pattern in ("wang/*/*", "msrc/images/*", "bsds500-val/images/*")
    )
    whole, halves = gathered(msrc + bsds, "whole"), [*gathered(msrc + bsds, "halves"), None]
    parts = zip(whole, halves, LOOK_PARTS, strict=True)
    look = block_diag(*(weight * directions(r, d, n, 0.02) for r, d, (n, weight) in parts))
    fitted = {"look": centred(look, np.concatenate(whole, axis=1), 4)}
    specs = {"patterns": appearance.PATTERNS, "palette": appearance.PALETTE}
    regions, cells = gathered(wang + bsds, "regions"), gathered(wang + bsds, "cells")
    for (name, spec), rows, differences in zip(specs.items(), regions, cells, strict=True):
        fitted[name] = centred(directions(rows, differences, spec.width, 0.005), rows, 2)
    with out.open("xb") as file:
        np.savez_compressed(file, **fitted)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
