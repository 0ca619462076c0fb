"""Fit which words name objects rather than backdrops, and which regions are objects.

    python training/foreground.py DATA_FOLDER OUT.npz

Words come from the two lists below. Regions come from Wang's and BSDS500's photos, where an object
is a region that keeps away from the picture's edge, so no label is used.
"""

import sys
from pathlib import Path

import numpy as np

from intarsia import recipes
from intarsia.catalog.analysis import Analyser
from intarsia.descriptor.models.library import Models
from intarsia.domain import features, rasters
from intarsia.imaging.decode import decode
from intarsia.wiring import Services, Wiring

OBJECTS = """
apple, a woman, teapot, butterfly, red tractor, lamp, goat, two children, helmet, statue, a tulip,
mushroom, camera, owl, sofa, bottle, canoe, traffic light, frog, cake, a man in a hat, vase,
helicopter, fish, shoe, guitar, lighthouse, deer, clock, a yellow taxi, tent, spider, ship, ring,
pumpkin, bench, monkey, toy, motorbike, orchid, crowd, windmill, basket, duck, poster, face mask
"""
BACKDROPS = """
clouds, blue sky, lawn, meadow, the sea, lake, river, sandy beach, snow, pavement, street,
asphalt, forest, foliage, bushes, brick wall, wooden floor, ceiling, carpet, field, desert, ice,
fog, gravel, mud, hills, background, night sky, sunset, waves, ocean, moss, ground, soil, rocks,
hedge, curtain, green grass, calm water, motorway, path, darkness, trees, shore, tiles, cliffs
"""


def ridge(rows, targets, penalty):
    """Weights, and last an offset."""
    centred = rows - rows.mean(axis=0)
    gram = centred.T @ centred + penalty * np.eye(rows.shape[1])
    weights = np.linalg.solve(gram, centred.T @ (targets - targets.mean()))
    return np.append(weights, targets.mean() - rows.mean(axis=0) @ weights).astype(np.float32)


def for_words(recipe):
    (siglip,), models = (e.model for e in recipe.extractors if e.text_feature), Models()
    pairs = [
        (models.encode_text(siglip, words), sign)
        for listed, sign in ((OBJECTS, 1), (BACKDROPS, -1))
        for words in listed.split(",")
    ]
    return ridge(*map(np.array, zip(*pairs, strict=True)), penalty=0.1)


def for_regions(recipe, paths):
    services, rows, targets = Services(Wiring(Path())), [], []
    analyser = Analyser(services.segmentation, services.descriptor)
    for path in paths:
        (analysis,) = analyser.analyse([decode(path.open("rb"))], recipe, with_thumbnails=False)
        labels, count = rasters.labels_of(analysis.label_map, "label_map")
        (meaning,) = (f for f in analysis.description.regions if f.name == features.MEANING)
        edge = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
        at_edge, areas = (np.bincount(a.ravel(), minlength=count + 1)[1:] for a in (edge, labels))
        rows.append(np.reshape(meaning.values, (count, -1)))
        targets.append(1 - np.minimum(1, at_edge / (2 * np.sqrt(areas))))
    return ridge(np.concatenate(rows), np.concatenate(targets), penalty=10)


def main(data, out):
    recipe = recipes.named()
    paths = sorted(data.glob("wang/*/*"))[::2] + sorted(data.glob("bsds500-val/images/*"))
    with out.open("xb") as file:
        np.savez(file, words=for_words(recipe), regions=for_regions(recipe, paths))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
