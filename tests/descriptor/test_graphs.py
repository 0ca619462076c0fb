"""The graphs on small random weights, against the same models in NumPy."""

import numpy as np
import pytest

import tiny_models
from intarsia.descriptor.measures.patches import covered_patches
from intarsia.descriptor.models import networks, runtime
from intarsia.descriptor.models.graph import Graph, resized_positions
from intarsia.domain.features import unit

SIZES = {"dinov2": 56, "siglip": 160, "siglip_text": 64}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("bits", [32, 8, 7])
@pytest.mark.parametrize("kind", SIZES)
def test_a_graph_computes_its_model(tmp_path, kind, bits, seed):
    tensors, size = getattr(tiny_models, kind.removesuffix("_text"))(seed), SIZES[kind]
    random = np.random.default_rng(seed)
    given = random.integers(0, 256, (size, size, 3), np.uint8)
    if kind == "siglip_text":
        given = random.integers(0, 40, (1, size))
    graph = Graph(min(bits, runtime.weight_bits(int8=bits < 32)))
    getattr(networks, f"write_{kind}")(tensors, size, graph, tmp_path / "graph.onnx")
    found = runtime.Session(tmp_path / "graph.onnx").run(given)
    for ours, plain in zip(found, getattr(tiny_models.Plain(tensors), kind)(given), strict=True):
        if bits == 32:
            np.testing.assert_allclose(ours[0], plain, atol=1e-4)
        else:
            assert 0.995 < (unit(ours[0]) * unit(plain)).sum(axis=1).min() < 1 - 1e-6


@pytest.mark.parametrize(("old", "new"), [(4, 4), (14, 10), (37, 12), (5, 9)])
def test_positions_are_resized_by_keys_cubic(old, new):
    grid = np.random.default_rng(0).normal(size=(old, old, 3))

    def taps(at):
        centre, a = (at + 0.5) * old / new - 0.5, -0.75
        for tap in range(-3, old + 3):
            if (x := abs(tap - centre)) < 2:
                near, far = (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4)
                yield min(max(tap, 0), old - 1), near if x <= 1 else far

    expected = [
        sum(u * v * grid[y, x] for y, u in taps(row) for x, v in taps(column))
        for row, column in np.ndindex(new, new)
    ]
    np.testing.assert_allclose(resized_positions(grid.reshape(-1, 3), new), expected, atol=1e-5)


def test_patches_are_weighed_by_the_share_covered():
    labels = np.array([[1, 1, 1, 2], [1, 1, 1, 2], [0, 0, 2, 2], [0, 0, 2, 2]], np.uint8)
    covered = covered_patches(labels, 2, 2)
    np.testing.assert_allclose(covered / covered.max(), [[1, 0.5, 0, 0], [0, 0.5, 0, 1]])
