"""Fit a network that tells real boundaries from weak ones, and write it to OUT.

    python training/boundaries.py BSDS_FOLDER OUT.npy [--tokens]

It learns from every other image of the folder in name order, and reports on the rest. Each round
gathers boundaries from the merges of the round before, so that the network meets the regions that
it will itself make. With --tokens it is the network that sees DINOv2's tokens too.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from scipy.optimize import minimize
from scipy.special import expit, logit

from intarsia import recipes
from intarsia.descriptor import installed
from intarsia.descriptor.models.library import Models
from intarsia.domain import rasters, tokens
from intarsia.evaluation.segments import covering_and_rand, overlaps, scaled_labels
from intarsia.imaging.decode import decode
from intarsia.imaging.planes import lab_planes
from intarsia.segmentation import boundaries, merging, segmenters
from intarsia.segmentation.merging import HIDDEN
from intarsia.segmentation.parameters import MERGING, THINGS

STAGES = (255, 100, 60, 40, 28, 20, 14, 10, 7, 5, 3)
DECAY = 1e-4
# Whether each view of a photo is grey or mirrored, and the share of each side that it keeps.
PIXEL_VIEWS = ((False, False, 1), (False, True, 1), (True, False, 1))
# Close views teach what to do with things that fill the picture.
TOKEN_VIEWS = (
    *PIXEL_VIEWS,
    *((False, n % 2 == 1, share) for n, share in enumerate((0.8, 0.7, 0.6, 0.5))),
)
MODELS, RANDOM = Models(), np.random.default_rng(0)


class Sample:
    """A view of a photo, with its starting regions and people's segmentations."""

    def __init__(self, path, has_tokens, grey=False, mirror=False, share=1):
        with path.open("rb") as file:
            picture = decode(file).working
        masks = map(Image.open, sorted(path.parents[1].glob(f"segments/{path.stem}-*.png")))
        corner = RANDOM.uniform(0, 1 - share, 2)

        def view(image):
            image = image.crop(tuple(np.r_[corner, corner + share] * (image.size * 2)))
            return np.asarray(ImageOps.mirror(image) if mirror else image)

        rgb = view(picture.convert("L").convert("RGB") if grey else picture)
        self.truths, self.patches = list(map(view, masks)), None
        lab = lab_planes(rgb, *rasters.fitted(*rgb.shape[:2], MERGING.long_side))
        self.planes, self.labels, self.count = segmenters.starting_regions(lab, MERGING, has_tokens)
        if has_tokens:
            model = recipes.completed_model(recipes.Model(name="dinov2", int8=True))
            self.patches = tokens.patches_of(
                installed.find("dinov2").encode(MODELS, model, rgb), ""
            )

    def tokens(self, labels):
        if self.patches is None:
            return merging.NO_TOKENS
        return segmenters.region_tokens(self.patches, labels, int(labels.max()))

    def merged(self, weights, *stop):
        start = self.planes, self.labels, self.count, self.tokens(self.labels)
        return merging.merge(*start, weights, *stop)

    def examples(self, weights):
        """Each boundary's cues, the chance that people put its two sides apart, and its weight."""
        truths = [scaled_labels(truth + 1, self.labels.shape) for truth in self.truths]
        for most in (most for most in STAGES if most <= self.count or self.patches is None):
            labels = self.merged(weights, -np.inf, 0.0, most)
            nodes, edges, ends, _ = boundaries.region_graph(self.planes, labels, labels.max())
            cues = boundaries.all_cues(nodes, edges, ends, self.tokens(labels))
            together = 0
            for truth in truths:
                shares = overlaps(labels, truth)[:, 1:].T.astype(float) ** 2
                shares /= np.linalg.norm(shares, axis=1, keepdims=True)
                together += (shares[ends[:, 0]] * shares[ends[:, 1]]).sum(axis=1) / len(truths)
            # A wrong merge costs in proportion to the smaller side.
            yield cues, 1 - together, cues[:, boundaries.LEAST_SIZE] ** 2


def fit(cues, targets, importance):
    mean, deviation, count = cues.mean(axis=0), cues.std(axis=0), cues.shape[1]
    inputs = np.c_[(cues - mean) / deviation, np.ones(len(cues))].astype(np.float32)
    importance = (importance / importance.sum()).astype(np.float32)

    def loss(flat):
        weights = flat.reshape(count + 2, HIDDEN).astype(np.float32)
        hidden = np.maximum(inputs @ weights[:-1], 0)
        odds = hidden @ weights[-1]
        error = ((expit(odds) - targets) * importance).astype(np.float32)
        gradient = np.r_[inputs.T @ (np.outer(error, weights[-1]) * (hidden > 0)), [error @ hidden]]
        value = importance @ (np.logaddexp(0, odds) - targets * odds) + DECAY * flat @ flat
        return value, gradient.ravel() + 2 * DECAY * flat

    start = np.random.default_rng(0).normal(0, 0.2, (count + 2) * HIDDEN)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 150})
    weights = found.x.reshape(count + 2, HIDDEN)
    weights[:count] /= deviation[:, None]
    weights[count] -= mean @ weights[:count]
    return weights.astype(np.float32)


def trained(samples, has_tokens):
    count = boundaries.ALL_CUES if has_tokens else boundaries.PIXEL_CUES
    # To begin with: the smaller size, and differences of lightness and colour.
    weights = np.zeros((count + 2, HIDDEN), np.float32)
    first = boundaries.LEAST_SIZE, boundaries.LIGHTNESS_GAP, boundaries.COLOR_GAP
    weights[[*first, -1], 0] = 10, 1, 1, 1
    gathered = []
    for _ in range(3):
        gathered += [example for sample in samples for example in sample.examples(weights)]
        weights = fit(*map(np.concatenate, zip(*gathered, strict=True)))
    return weights


def report(samples, weights, min_area):
    for threshold in (0.4, 0.5, 0.6):
        rows = []
        for sample in samples:
            labels = sample.merged(weights, logit(threshold), min_area, 64)
            scaled = scaled_labels(labels, sample.truths[0].shape)
            scores = np.mean([covering_and_rand(scaled, t) for t in sample.truths], axis=0)
            rows.append([*scores, labels.max()])
        print(threshold, "held-out covering, Rand, regions:", np.mean(rows, axis=0).round(3))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=argparse.FileType("xb"))
    parser.add_argument("--tokens", action="store_true")
    given = parser.parse_args()
    paths = sorted((given.folder / "images").iterdir())
    views = TOKEN_VIEWS if given.tokens else PIXEL_VIEWS
    samples = [Sample(path, given.tokens, *view) for path in paths[::2] for view in views]
    weights = trained(samples, given.tokens)
    min_area = (THINGS if given.tokens else MERGING).min_area
    report([Sample(path, given.tokens) for path in paths[1::2]], weights, min_area)
    np.save(given.out, weights)


if __name__ == "__main__":
    main()
