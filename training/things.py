"""Fit the projection of DINOv2's tokens, and write it to OUT.

    python training/things.py DATA_FOLDER OUT.npy

It is a principal component analysis of the tokens of Wang's photos and of every other BSDS500
photo in name order. No label is used, and no set that regions are scored on.
"""

import sys
from pathlib import Path

import numpy as np

from intarsia import recipes
from intarsia.descriptor.models.library import Models
from intarsia.domain import tokens
from intarsia.imaging.decode import decode


def main(data, out):
    models, model = Models(), recipes.completed_model(recipes.Model(name="dinov2", int8=True))
    paths = sorted(data.glob("wang/*/*"))[::5] + sorted(data.glob("bsds500-val/images/*"))[::2]
    pictures = (np.asarray(decode(path.open("rb")).working) for path in paths)
    rows = np.concatenate([models.encode(model, rgb)[0].reshape(-1, 384) for rgb in pictures])
    matrix = np.linalg.eigh(np.cov(rows.T))[1][:, ::-1][:, : tokens.WIDTH].T
    with out.open("xb") as file:
        np.save(file, np.c_[matrix, -matrix @ rows.mean(axis=0)].astype(np.float32))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
