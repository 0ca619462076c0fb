"""DINOv2's and SigLIP's graphs, from the tensors in their publishers' files.

A picture's graph gives its (1, patches, width) tokens and its (1, 1, width) summary. A text's graph
takes 64 token numbers, and gives the summary alone.
"""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from onnx import TensorProto

from intarsia.descriptor.models.graph import Affine, Block, Graph, resized_positions
from intarsia.domain.features import Array

Tensors = Mapping[str, Array]

_HEAD_WIDTH = 64
# The mean and deviation of each colour in the pictures that a model was trained on.
_DINOV2_COLORS = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_SIGLIP_COLORS = np.full(3, 0.5), np.full(3, 0.5)


def write_dinov2(tensors: Tensors, size: int, graph: Graph, path: Path) -> None:
    """For square pictures of `size` pixels."""
    embedding = Affine.of(tensors, "embeddings.patch_embeddings.projection")
    side, heads = size // embedding.weight.shape[-1], len(embedding.bias) // _HEAD_WIDTH
    positions = tensors["embeddings.position_embeddings"][0]
    patches = graph.patches(embedding, side, *_DINOV2_COLORS)
    patches = graph.node("Add", patches, resized_positions(positions[1:], side))
    values = graph.node("Concat", tensors["embeddings.cls_token"] + positions[0], patches, axis=1)
    for name in _layers(tensors, "encoder.layer", "norm1"):
        attention = (f"{name}.attention.attention.{part}" for part in ("query", "key", "value"))
        first, second = (tensors[f"{name}.layer_scale{number}.lambda1"] for number in (1, 2))
        block = Block(
            Affine.of(tensors, f"{name}.norm1"),
            Affine.of(tensors, *attention),
            Affine.of(tensors, f"{name}.attention.output.dense").scaled(first),
            Affine.of(tensors, f"{name}.norm2"),
            Affine.of(tensors, f"{name}.mlp.fc1"),
            Affine.of(tensors, f"{name}.mlp.fc2").scaled(second),
        )
        values = graph.block(values, block, heads, "Gelu")
    values = graph.norm(values, Affine.of(tensors, "layernorm"))
    summary, tokens = graph.node("Split", values, np.array([1, side * side]), outputs=2, axis=1)
    graph.save(path, np.uint8, (size, size, 3), [tokens, summary])


def write_siglip(tensors: Tensors, size: int, graph: Graph, path: Path) -> None:
    """For square pictures of `size` pixels."""
    embedding = Affine.of(tensors, "vision_model.embeddings.patch_embedding")
    side, heads = size // embedding.weight.shape[-1], len(embedding.bias) // _HEAD_WIDTH
    positions = tensors["vision_model.embeddings.position_embedding.weight"]
    values = graph.patches(embedding, side, *_SIGLIP_COLORS)
    values = graph.node("Add", values, resized_positions(positions, side))
    for block in _siglip_blocks(tensors, "vision_model"):
        values = graph.block(values, block, heads, "FastGelu")
    tokens = graph.norm(values, Affine.of(tensors, "vision_model.post_layernorm"))
    graph.save(path, np.uint8, (size, size, 3), [tokens, _pooled(tensors, graph, tokens, heads)])


def write_siglip_text(tensors: Tensors, size: int, graph: Graph, path: Path) -> None:
    """For `size` token numbers. The last position sums the text up."""
    words = tensors["text_model.embeddings.token_embedding.weight"]
    rows = graph.node("Gather", words if graph.is_exact else words.astype(np.float16), "input")
    values = graph.node("Cast", rows, to=TensorProto.FLOAT)
    values = graph.node("Add", values, tensors["text_model.embeddings.position_embedding.weight"])
    for block in _siglip_blocks(tensors, "text_model"):
        values = graph.block(values, block, words.shape[1] // _HEAD_WIDTH, "FastGelu")
    last = graph.node("Gather", values, np.array([size - 1]), axis=1)
    last = graph.norm(last, Affine.of(tensors, "text_model.final_layer_norm"))
    summary = graph.exact_layer(last, Affine.of(tensors, "text_model.head"))
    graph.save(path, np.int64, (1, size), [summary])


def _layers(tensors: Tensors, stem: str, part: str) -> Iterator[str]:
    names = (f"{stem}.{number}" for number in itertools.count())
    return itertools.takewhile(lambda name: f"{name}.{part}.weight" in tensors, names)


def _siglip_blocks(tensors: Tensors, side: str) -> Iterator[Block]:
    for name in _layers(tensors, f"{side}.encoder.layers", "layer_norm1"):
        yield Block(
            Affine.of(tensors, f"{name}.layer_norm1"),
            Affine.of(tensors, *(f"{name}.self_attn.{part}_proj" for part in "qkv")),
            Affine.of(tensors, f"{name}.self_attn.out_proj"),
            Affine.of(tensors, f"{name}.layer_norm2"),
            Affine.of(tensors, f"{name}.mlp.fc1"),
            Affine.of(tensors, f"{name}.mlp.fc2"),
        )


def _pooled(tensors: Tensors, graph: Graph, tokens: str, heads: int) -> str:
    """SigLIP's attention from one learned query to all tokens.

    The query is fixed, so it is folded into the keys' weights; and tokens are averaged before they
    become values. That leaves two thin products in place of two wide ones.
    """
    head = "vision_model.head"
    weights = tensors[f"{head}.attention.in_proj_weight"].reshape(3, heads, _HEAD_WIDTH, -1)
    biases = tensors[f"{head}.attention.in_proj_bias"].reshape(3, heads, _HEAD_WIDTH)
    query = (weights[0] @ tensors[f"{head}.probe"].ravel() + biases[0]) / _HEAD_WIDTH**0.5
    scores = graph.node("MatMul", tokens, np.einsum("hd,hdw->wh", query, weights[1]))
    shares = graph.node("Transpose", graph.node("Softmax", scores, axis=1), perm=[2, 0, 1])
    means = graph.node("MatMul", shares, tokens)
    values = graph.node("MatMul", means, weights[2].transpose(0, 2, 1))
    values = graph.node(
        "Add", graph.node("Reshape", values, np.array([1, 1, -1])), biases[2].ravel()
    )
    values = graph.layer(values, Affine.of(tensors, f"{head}.attention.out_proj"))
    layers = (Affine.of(tensors, f"{head}.{name}") for name in ("layernorm", "mlp.fc1", "mlp.fc2"))
    norm, widen, narrow = layers
    return graph.network(values, norm, widen, narrow, "FastGelu")
