"""Small models with random weights, in their publishers' layouts, and the same models in NumPy."""

import io

import numpy as np
import sentencepiece
from safetensors.numpy import save_file
from scipy.special import erf, softmax

WORDS = "a photo of the red green blue cow sea sail sky circle square"


def _layers(random, shapes):
    """A weight and a bias for each name. A norm's weight is a vector."""
    tensors = {}
    for name, shape in shapes.items():
        spread = np.prod(shape[1:]) ** -0.5
        tensors[f"{name}.weight"] = random.normal(*((0, spread) if shape[1:] else (1, 0.2)), shape)
        tensors[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    return tensors


def _network(name, width):
    return {f"{name}.mlp.fc1": (96, width), f"{name}.mlp.fc2": (width, 96)}


def dinov2(seed, width=128, side=4, depth=2):
    random = np.random.default_rng(seed)
    shapes = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    tensors = {
        "embeddings.cls_token": random.normal(0, 1, (1, 1, width)),
        "embeddings.position_embeddings": random.normal(0, 0.3, (1, 1 + side**2, width)),
    }
    for name in (f"encoder.layer.{n}" for n in range(depth)):
        parts = ("attention.query", "attention.key", "attention.value", "output.dense")
        shapes |= {f"{name}.attention.{part}": (width, width) for part in parts}
        shapes |= {f"{name}.norm{n}": (width,) for n in (1, 2)} | _network(name, width)
        tensors |= {f"{name}.layer_scale{n}.lambda1": random.uniform(0, 1, width) for n in (1, 2)}
    return {k: v.astype(np.float32) for k, v in (tensors | _layers(random, shapes)).items()}


def siglip(seed, width=128, side=10, depth=2):
    random, head = np.random.default_rng(seed), "vision_model.head"
    shapes = {
        "vision_model.embeddings.patch_embedding": (width, 3, 16, 16),
        "vision_model.post_layernorm": (width,),
        f"{head}.attention.out_proj": (width, width),
        f"{head}.layernorm": (width,),
        "text_model.final_layer_norm": (width,),
        "text_model.head": (width, width),
        **_network(head, width),
    }
    for name in (f"{s}_model.encoder.layers.{n}" for s in ("vision", "text") for n in range(depth)):
        shapes |= {f"{name}.self_attn.{p}_proj": (width, width) for p in ("q", "k", "v", "out")}
        shapes |= {f"{name}.layer_norm{n}": (width,) for n in (1, 2)} | _network(name, width)
    tensors = {
        "vision_model.embeddings.position_embedding.weight": random.normal(0, 1, (side**2, width)),
        "text_model.embeddings.position_embedding.weight": random.normal(0, 1, (64, width)),
        "text_model.embeddings.token_embedding.weight": random.normal(0, 1, (40, width)),
        f"{head}.probe": random.normal(0, 1, (1, 1, width)),
        f"{head}.attention.in_proj_weight": random.normal(0, width**-0.5, (3 * width, width)),
        f"{head}.attention.in_proj_bias": random.normal(0, 0.1, 3 * width),
    }
    return {k: v.astype(np.float32) for k, v in (tensors | _layers(random, shapes)).items()}


def save_models(folder, seed=0):
    """A folder for `--model-folder`, with models as wide as the real ones."""
    for name, tensors in (
        ("dinov2", dinov2(seed, 384, depth=1)),
        ("siglip", siglip(seed, 768, depth=1)),
    ):
        (folder / name).mkdir(parents=True, exist_ok=True)
        save_file(tensors, folder / name / "model.safetensors")
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([WORDS]), model_writer=pieces, model_type="char", minloglevel=2,
        vocab_size=40, hard_vocab_limit=False,
    )  # fmt: skip
    (folder / "siglip" / "spiece.model").write_bytes(pieces.getvalue())
    return folder


class Plain:
    """The models as their papers give them, with nothing folded or fused."""

    def __init__(self, tensors):
        self.tensors = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}

    def layer(self, x, name):
        return x @ self.tensors[f"{name}.weight"].T + self.tensors[f"{name}.bias"]

    def norm(self, x, name):
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-6)
        return x * self.tensors[f"{name}.weight"] + self.tensors[f"{name}.bias"]

    def network(self, x, name, is_exact=False):
        x = self.layer(x, f"{name}.mlp.fc1")
        gate = erf(x / 2**0.5) if is_exact else np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))
        return self.layer(x * (1 + gate) / 2, f"{name}.mlp.fc2")

    def patches(self, pixels, name):
        weight, size = self.tensors[f"{name}.weight"], self.tensors[f"{name}.weight"].shape[-1]
        corners = range(0, len(pixels), size)
        cells = [pixels[y : y + size, x : x + size] for y in corners for x in corners]
        return np.einsum("nyxc,wcyx->nw", cells, weight) + self.tensors[f"{name}.bias"]

    def dinov2(self, rgb):
        pixels = (rgb / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        x = self.patches(pixels, "embeddings.patch_embeddings.projection")
        x = np.r_[self.tensors["embeddings.cls_token"][0], x]
        x += self.tensors["embeddings.position_embeddings"][0]
        for name in ("encoder.layer.0", "encoder.layer.1"):
            first, second = (self.tensors[f"{name}.layer_scale{n}.lambda1"] for n in (1, 2))
            y = self.norm(x, f"{name}.norm1")
            y = attended(
                *(
                    self.layer(y, f"{name}.attention.attention.{p}")
                    for p in ("query", "key", "value")
                )
            )
            x += first * self.layer(y, f"{name}.attention.output.dense")
            x += second * self.network(self.norm(x, f"{name}.norm2"), name, is_exact=True)
        x = self.norm(x, "layernorm")
        return x[1:], x[:1]

    def siglip_side(self, x, side):
        x = x + self.tensors[f"{side}.embeddings.position_embedding.weight"]
        for name in (f"{side}.encoder.layers.{n}" for n in range(2)):
            y = self.norm(x, f"{name}.layer_norm1")
            y = attended(*(self.layer(y, f"{name}.self_attn.{part}_proj") for part in "qkv"))
            x += self.layer(y, f"{name}.self_attn.out_proj")
            x += self.network(self.norm(x, f"{name}.layer_norm2"), name)
        return x

    def siglip(self, rgb):
        x = self.patches(rgb / 127.5 - 1, "vision_model.embeddings.patch_embedding")
        x = self.norm(self.siglip_side(x, "vision_model"), "vision_model.post_layernorm")
        head = "vision_model.head"
        weights, biases = (
            np.split(self.tensors[f"{head}.attention.in_proj_{p}"], 3) for p in ("weight", "bias")
        )
        inputs = zip((self.tensors[f"{head}.probe"][0], x, x), weights, biases, strict=True)
        y = self.layer(attended(*(v @ w.T + b for v, w, b in inputs)), f"{head}.attention.out_proj")
        return x, y + self.network(self.norm(y, f"{head}.layernorm"), head)

    def siglip_text(self, numbers):
        x = self.tensors["text_model.embeddings.token_embedding.weight"][numbers[0]]
        x = self.norm(self.siglip_side(x, "text_model"), "text_model.final_layer_norm")
        return [self.layer(x[-1:], "text_model.head")]


def attended(query, key, value):
    heads = zip(
        *(np.split(part, part.shape[1] // 64, axis=1) for part in (query, key, value)), strict=True
    )
    return np.concatenate([softmax(q @ k.T / 8, axis=1) @ v for q, k, v in heads], axis=1)
