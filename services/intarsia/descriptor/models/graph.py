"""Writes a pre-norm transformer as an ONNX graph, with float32 or int8 matrix products."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from intarsia.domain.features import Array

_EPSILON = 1e-6
_CONTRIBUTED = "com.microsoft"
_CUBIC = -0.75


class Affine(NamedTuple):
    """A layer's (outputs, inputs) weights, or a norm's gains, with its bias."""

    weight: Array
    bias: Array

    @classmethod
    def of(cls, tensors: Mapping[str, Array], *names: str) -> Affine:
        """The named layers as one, their outputs side by side."""
        parts = ("weight", "bias")
        return cls(*(np.concatenate([tensors[f"{n}.{part}"] for n in names]) for part in parts))

    def scaled(self, gains: Array) -> Affine:
        """The layer, followed by a gain on each output."""
        return Affine(self.weight * gains[:, None], self.bias * gains)


@dataclass(frozen=True)
class Block:
    """Attention and then a two-layer network, each after a norm and added to its input."""

    attention_norm: Affine
    query_key_value: Affine
    attention_out: Affine
    network_norm: Affine
    widen: Affine
    narrow: Affine


class Graph:
    """Collects nodes. `weight_bits` is 7 or 8 for int8 products, and 32 for float32 ones."""

    def __init__(self, weight_bits: int) -> None:
        self._weight_bits, self.is_exact = weight_bits, weight_bits == 32
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: str | Array, outputs: int = 1, **attributes: Any) -> Any:
        """Add an operator, whose arrays become constants. Returns its outputs' names."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        made = [f"value{len(self._nodes)}.{number}" for number in range(outputs)]
        self._nodes.append(helper.make_node(operator, names, made, **attributes))
        return made[0] if outputs == 1 else made

    def exact_layer(self, values: str, layer: Affine) -> str:
        """A layer in float32, whatever the graph's precision."""
        return str(self.node("Add", self.node("MatMul", values, layer.weight.T), layer.bias))

    def layer(self, values: str, layer: Affine) -> str:
        """In int8, each output's weights have a scale of their own."""
        if self.is_exact:
            return self.exact_layer(values, layer)
        most = 2 ** (self._weight_bits - 1) - 1
        scales = np.maximum(np.abs(layer.weight).max(axis=1), 1e-12) / np.float32(most)
        weights = np.rint(layer.weight / scales[:, None]).astype(np.int8).T
        inputs = values, weights, scales, "", layer.bias
        return str(self.node("DynamicQuantizeMatMul", *inputs, domain=_CONTRIBUTED))

    def norm(self, values: str, norm: Affine) -> str:
        return str(self.node("LayerNormalization", values, *norm, epsilon=_EPSILON))

    def normed_layer(self, values: str, norm: Affine, layer: Affine) -> str:
        """A norm and then a layer, which takes over the norm's bias and part of its gain.

        That changes no result, but evens out the ranges that int8 has to cover on both sides.
        """
        reach = np.maximum(np.abs(layer.weight).max(axis=0), 1e-6)
        moved = np.sqrt(np.maximum(np.abs(norm.weight), 1e-6) / reach)
        normed = self.norm(values, Affine(norm.weight / moved, np.zeros_like(norm.bias)))
        bias = layer.bias + layer.weight @ norm.bias
        return self.layer(normed, Affine(layer.weight * moved, bias))

    def attention(self, query: str | Array, key: str, value: str, heads: int) -> str:
        inputs = query, key, value
        return str(self.node("MultiHeadAttention", *inputs, num_heads=heads, domain=_CONTRIBUTED))

    def network(self, values: str, norm: Affine, widen: Affine, narrow: Affine, gelu: str) -> str:
        """`gelu` is `Gelu` for the exact function, and `FastGelu` for its tanh form."""
        hidden = self.node(gelu, self.normed_layer(values, norm, widen), domain=_CONTRIBUTED)
        return str(self.node("Add", values, self.layer(hidden, narrow)))

    def block(self, values: str, block: Block, heads: int, gelu: str) -> str:
        """(1, tokens, width) in and out."""
        joined = self.normed_layer(values, block.attention_norm, block.query_key_value)
        query, key, value = self.node("Split", joined, outputs=3, axis=2, num_outputs=3)
        attended = self.layer(self.attention(query, key, value, heads), block.attention_out)
        values = self.node("Add", values, attended)
        return self.network(values, block.network_norm, block.widen, block.narrow, gelu)

    def patches(self, layer: Affine, side: int, mean: Array, deviation: Array) -> str:
        """The input, a square of 8-bit RGB, as (1, side², width) embedded patches."""
        width, _, patch, _ = layer.weight.shape
        cells = self.node("Reshape", "input", np.array([side, patch, side, patch * 3]))
        rows = self.node("Transpose", cells, perm=[0, 2, 1, 3])
        rows = self.node("Reshape", rows, np.array([1, side * side, -1]))
        levels = self.node("Cast", rows, to=onnx.TensorProto.FLOAT)
        weight = layer.weight.transpose(0, 2, 3, 1) / deviation
        bias = layer.bias - (weight * mean).sum(axis=(1, 2, 3))
        return self.exact_layer(levels, Affine(weight.reshape(width, -1) / 255, bias))

    def save(self, path: Path, dtype: type, shape: Sequence[int], outputs: Sequence[str]) -> None:
        """Write the graph, whose one input is named `input`."""
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        graph = helper.make_graph(
            self._nodes,
            "intarsia",
            [helper.make_tensor_value_info("input", kind, shape)],
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        versions = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIBUTED, 1)]
        onnx.save(helper.make_model(graph, opset_imports=versions, ir_version=9), path, "protobuf")

    def _constant(self, array: Array) -> str:
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name


def resized_positions(positions: Array, side: int) -> Array:
    """A square grid of (positions, width) at another side, as PyTorch's bicubic resizes it."""
    old = round(len(positions) ** 0.5)
    centres = (np.arange(side) + 0.5) * old / side - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    x = np.abs(centres[:, None] - taps)
    near, far = ((_CUBIC + 2) * x - _CUBIC - 3) * x * x + 1, (((x - 5) * x + 8) * x - 4) * _CUBIC
    mix = np.zeros((side, old))
    where = np.arange(side)[:, None], taps.clip(0, old - 1).astype(int)
    np.add.at(mix, where, np.where(x <= 1, near, far))
    grid = np.einsum("ay,bx,yxw->abw", mix, mix, positions.reshape(old, old, -1), optimize=True)
    return np.asarray(grid.reshape(side * side, -1), np.float32)
