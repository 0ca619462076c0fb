"""Fit a linear map from what DINOv2 sees in a region to what SigLIP would say of it alone.

    python training/backdrops.py DATA_FOLDER OUT.npz

A crop of a photo of Wang or BSDS500 stands for a region, so no label is used.
"""

import io
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from intarsia import recipes
from intarsia.catalog.analysis import Analyser
from intarsia.compute import cores
from intarsia.descriptor.models.library import Models
from intarsia.domain import tokens
from intarsia.domain.features import unit
from intarsia.imaging.decode import decode
from intarsia.wiring import Services, Wiring

PENALTY, RANK = 3, 48


def crop_of(path, random):
    photo = Image.open(path).convert("RGB")
    size, share = np.array(photo.size), random.uniform(0.2, 0.8)
    corner = random.uniform(0, 1 - share, 2) * size
    crop = photo.resize(photo.size, box=(*corner, *corner + share * size))
    crop.save(file := io.BytesIO(), "BMP")
    file.seek(0)
    return decode(file)


def pairs_from(paths):
    """For a crop of each: its mean token, and its vector for words."""
    recipe, services, models = recipes.named(), Services(Wiring(Path())), Models()
    analyser = Analyser(services.segmentation, services.descriptor)
    (siglip,) = (e.model for e in recipe.extractors if e.text_feature)

    def pair(number):
        crop = crop_of(paths[number], np.random.default_rng(number))
        patches = tokens.patches_of(analyser.tokens([crop], recipe)[0], "tokens")
        return unit(patches.mean(axis=(0, 1))), models.encode(siglip, np.asarray(crop.working))[1]

    with ThreadPoolExecutor(cores.available()) as pool:
        return map(np.array, zip(*pool.map(pair, range(len(paths))), strict=True))


def main(data, out):
    meanings, words = pairs_from(
        sorted(data.glob("wang/*/*")) + 5 * sorted(data.glob("bsds500-val/images/*"))
    )
    rows = meanings - (centre := meanings.mean(axis=0))
    gram = rows.T @ rows + PENALTY * np.eye(rows.shape[1])
    weights = np.linalg.solve(gram, rows.T @ (words - words.mean(axis=0)))
    directions = np.linalg.svd(rows @ weights, full_matrices=False)[2][:RANK]
    parts = {"centre": centre, "regions": weights @ directions.T, "words": directions}
    with out.open("xb") as file:
        np.savez(file, **{name: part.astype(np.float16) for name, part in parts.items()})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
