"""Eight-connected components, found on runs of equal values."""

import numpy as np

from intarsia.compute.kernels import Array, Bytes2, helper, kernel


@helper
def root_of(parents: Array, node: int) -> int:
    """The representative of a node's set, halving the path on the way."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def label_components(classes: Bytes2, min_pixels: int, most: int) -> tuple[Array, int]:
    """Number the components from 1 in reading order; return the labels and their count.

    Components under `min_pixels` get 0, and so do all but the `most` largest. At least one stays.
    """
    height, width = classes.shape
    # Run i covers [starts[i], starts[i + 1]) of the flattened image.
    starts = np.empty(height * width + 1, np.int64)
    first_run = np.empty(height + 1, np.int64)
    runs = 0
    for y in range(height):
        row = classes[y]
        first_run[y] = runs
        starts[runs] = y * width
        runs += 1
        for x in range(width - 1):
            starts[np.uint64(runs)] = y * width + x + 1
            runs += row[x] != row[x + 1]
    first_run[height], starts[runs] = runs, height * width

    flat = classes.reshape(-1)
    parents = np.arange(runs)
    for y in range(1, height):
        above = first_run[y - 1]
        for run in range(first_run[y], first_run[y + 1]):
            left, right = starts[run] - width, starts[run + 1] - width
            while starts[above + 1] < left:
                above += 1
            value = flat[starts[run]]
            touching = above
            while touching < first_run[y] and starts[touching] <= right:
                if flat[starts[touching]] == value:
                    one, other = root_of(parents, run), root_of(parents, touching)
                    parents[max(one, other)] = min(one, other)
                touching += 1

    areas = np.zeros(runs, np.int64)
    largest = 0
    for run in range(runs):
        root = parents[run] = parents[parents[run]]
        areas[root] += starts[run + 1] - starts[run]
        largest = max(largest, areas[root])
    threshold = max(1, min(min_pixels, largest))
    while threshold < largest:
        count = 0
        for run in range(runs):
            count += areas[run] >= threshold
        if count <= most:
            break
        threshold = min(largest, threshold + 1 + threshold // 16)

    labels = np.empty(height * width, np.uint8)
    numbers = np.zeros(runs, np.uint8)
    count = 0
    for run in range(runs):
        if areas[run] >= threshold and count < most:
            count += 1
            numbers[run] = count
        labels[starts[run] : starts[run + 1]] = numbers[parents[run]]
    return labels.reshape(height, width), count
