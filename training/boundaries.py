"""Fit the network that tells real boundaries from weak ones: segmentation/boundaries.npy.

    python training/boundaries.py BSDS_FOLDER

It learns from every other image of the folder in name order, mirrored and in grey too, and
reports on the rest. Each round gathers boundaries from the merges of the round before, so that
the network meets the regions that it will itself make.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.optimize import minimize
from scipy.special import expit, logit

from intarsia import rasters, recipes
from intarsia.evaluation.segments import covering_and_rand, overlaps, scaled_labels
from intarsia.imaging.decode import decode
from intarsia.imaging.planes import lab_planes
from intarsia.segmentation import kmc, merging
from intarsia.segmentation.merging import CUES, HIDDEN

STAGES = (255, 100, 60, 40, 28, 20, 14, 10, 7, 5, 3)
DECAY = 1e-4
PARAMETERS = recipes.named().segmenter


def load(folder, path, grey=False, mirror=False):
    with path.open("rb") as file:
        picture = decode(file).working
    flip = slice(None, None, -1 if mirror else 1)
    rgb = np.asarray(picture.convert("L").convert("RGB") if grey else picture)[:, flip].copy()
    lab = lab_planes(rgb, *rasters.fitted(*rgb.shape[:2], PARAMETERS.long_side))
    smooth, spread = kmc.smoothed(lab, PARAMETERS.lightness_weight)
    fine = kmc.fine_regions(smooth, spread, PARAMETERS.rounds, PARAMETERS.spatial_weight)
    masks = sorted(folder.glob(f"segments/{path.stem}-*.png"))
    truths = [np.asarray(Image.open(mask))[:, flip] for mask in masks]
    return merging.pixel_planes(lab, smooth), *fine, truths


def examples(sample, weights):
    """Each boundary's cues, the chance that people put its two sides apart, and its weight."""
    planes, fine, count, truths = sample
    truths = [scaled_labels(truth + 1, fine.shape) for truth in truths]
    for most in STAGES:
        labels = merging.merge(planes, fine, count, weights, -np.inf, 0.0, most)
        nodes, edges, ends, _ = merging.region_graph(planes, labels, labels.max())
        cues = merging.all_cues(nodes, edges, ends)
        together = 0
        for truth in truths:
            shares = overlaps(labels, truth)[:, 1:].T.astype(float) ** 2
            shares /= np.linalg.norm(shares, axis=1, keepdims=True)
            together += (shares[ends[:, 0]] * shares[ends[:, 1]]).sum(axis=1) / len(truths)
        # A wrong merge costs in proportion to the smaller side.
        yield cues, 1 - together, cues[:, 0] ** 2


def fit(cues, targets, importance):
    mean, deviation = cues.mean(axis=0), cues.std(axis=0)
    inputs = np.c_[(cues - mean) / deviation, np.ones(len(cues))].astype(np.float32)
    importance = (importance / importance.sum()).astype(np.float32)

    def loss(flat):
        weights = flat.reshape(CUES + 2, HIDDEN).astype(np.float32)
        hidden = np.maximum(inputs @ weights[:-1], 0)
        odds = hidden @ weights[-1]
        error = ((expit(odds) - targets) * importance).astype(np.float32)
        gradient = np.r_[inputs.T @ (np.outer(error, weights[-1]) * (hidden > 0)), [error @ hidden]]
        value = importance @ (np.logaddexp(0, odds) - targets * odds) + DECAY * flat @ flat
        return value, gradient.ravel() + 2 * DECAY * flat

    start = np.random.default_rng(0).normal(0, 0.2, (CUES + 2) * HIDDEN)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 150})
    weights = found.x.reshape(CUES + 2, HIDDEN)
    weights[:CUES] /= deviation[:, None]
    weights[CUES] -= mean @ weights[:CUES]
    return weights.astype(np.float32)


def report(name, samples, weights):
    for threshold in (0.4, 0.5, 0.6):
        rows = []
        for planes, fine, count, truths in samples:
            labels = merging.merge(
                planes, fine, count, weights, logit(threshold), PARAMETERS.min_area, 64
            )
            scaled = scaled_labels(labels, truths[0].shape)
            scores = np.mean([covering_and_rand(scaled, truth) for truth in truths], axis=0)
            rows.append([*scores, labels.max()])
        print(name, threshold, "covering, Rand, regions:", np.mean(rows, axis=0).round(3))


def main(folder):
    paths = sorted((folder / "images").iterdir())
    variants = ((False, False), (False, True), (True, False))
    training = [load(folder, path, *variant) for path in paths[::2] for variant in variants]
    # To begin with: differences of lightness and colour, and the smaller size.
    weights = np.zeros((CUES + 2, HIDDEN), np.float32)
    weights[[0, 2, 3, -1], 0] = 10, 1, 1, 1
    gathered = []
    for _ in range(3):
        gathered += [example for sample in training for example in examples(sample, weights)]
        weights = fit(*map(np.concatenate, zip(*gathered, strict=True)))
    report("training", training[::3], weights)
    report("held out", [load(folder, path) for path in paths[1::2]], weights)
    np.save(Path(merging.__file__).with_name("boundaries.npy"), weights)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
