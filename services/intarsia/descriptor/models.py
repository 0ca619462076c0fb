"""Pretrained vision models behind one small interface. PyTorch is imported only to load one."""

import importlib
import logging
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from intarsia import cores
from intarsia.errors import FailedPrecondition
from intarsia.image_ids import id_of
from intarsia.layout import Array
from intarsia.recipes import MODELS
from intarsia.v1.analysis_pb2 import Model

_WEIGHTS = "model.safetensors"
_FILES = [_WEIGHTS, "config.json", "*token*.json", "spiece.model"]
_CPU_BATCH, _GPU_BATCH = 8, 64
_log = logging.getLogger(__name__)


class Encoder:
    """A loaded model. One batch runs at a time, on all cores."""

    # Of each colour, as the model was trained.
    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    def __init__(self, folder: Path) -> None:
        torch, transformers = _import("torch"), _import("transformers")
        self._torch = torch
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.folder, self._lock = folder, threading.Lock()
        self.device, self.dtype = _best_placement(torch)
        torch.set_num_threads(cores.available())
        network = transformers.AutoModel.from_pretrained(
            folder, dtype=self.dtype, use_safetensors=True, trust_remote_code=False
        )
        self.network = network.to(self.device).eval()
        with (folder / _WEIGHTS).open("rb") as file:
            self.weights = id_of(file)

    def encode(self, pictures: Sequence[Array], size: int) -> list[tuple[Array, Array]]:
        """For each (H, W, 3) picture: its (side, side, width) patch tokens and its own vector.

        All have length 1. The picture is stretched to a square, so that nothing is cropped.
        """
        found: list[tuple[Array, Array]] = []
        batch = _CPU_BATCH if self.device == "cpu" else _GPU_BATCH
        for start in range(0, len(pictures), batch):
            images = (Image.fromarray(rgb) for rgb in pictures[start : start + batch])
            squares = np.array([im.resize((size, size), Image.Resampling.BICUBIC) for im in images])
            scaled = (squares / np.float32(255) - np.array(self.mean, np.float32)) / np.array(
                self.deviation, np.float32
            )
            with self._lock, self._torch.inference_mode():
                pixels = self._torch.from_numpy(scaled).permute(0, 3, 1, 2)
                outputs = self.forward(pixels.to(self.device, self.dtype))
                tokens, summaries = (unit(output.float().cpu().numpy()) for output in outputs)
            side = round(tokens.shape[1] ** 0.5)
            grids = tokens.reshape(len(tokens), side, side, -1)
            found += zip(grids, self._whole(tokens, summaries), strict=True)
        return found

    def encode_text(self, text: str) -> Array:
        """A vector of length 1 that compares with pictures' own."""
        raise NotImplementedError

    def forward(self, pixels: Any) -> tuple[Any, Any]:
        """Patch tokens, and the model's summary of each picture."""
        raise NotImplementedError

    def _whole(self, tokens: Array, summaries: Array) -> Array:
        return summaries


class Dinov2(Encoder):
    mean, deviation = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

    def forward(self, pixels: Any) -> tuple[Any, Any]:
        states = self.network(pixel_values=pixels).last_hidden_state
        return states[:, 1:], states[:, 0]

    def _whole(self, tokens: Array, summaries: Array) -> Array:
        # The class token knows the subject, and the patches the scene.
        return unit(unit(tokens.mean(axis=1)) + 0.7 * summaries)


class Siglip(Encoder):
    mean = deviation = (0.5, 0.5, 0.5)

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        _import("sentencepiece")
        self._tokenizer = _import("transformers").AutoTokenizer.from_pretrained(folder)

    def forward(self, pixels: Any) -> tuple[Any, Any]:
        output = self.network.vision_model(pixel_values=pixels)
        return output.last_hidden_state, output.pooler_output

    def encode_text(self, text: str) -> Array:
        with self._lock, self._torch.inference_mode():
            # It was trained on text padded to 64 tokens, and reads the last position.
            shape = {"padding": "max_length", "max_length": 64, "truncation": True}
            tokens = self._tokenizer([text], return_tensors="pt", **shape).input_ids
            output = self.network.text_model(input_ids=tokens.to(self.device)).pooler_output
            return unit(output[0].float().cpu().numpy())


class Models:
    """Loads each model once: from `folder`/NAME if that is there, and otherwise from the hub."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._loaded: dict[str, Encoder] = {}

    def get(self, model: Model) -> Encoder:
        """The model, with the very weights that it names, if it names any."""
        with self._lock:
            if model.name not in self._loaded:
                self._loaded[model.name] = self._load(model.name)
        encoder = self._loaded[model.name]
        if model.weights not in ("", encoder.weights):
            raise FailedPrecondition(
                f"model: the collection was made with other weights of {model.name} than these; "
                f"give those with --model-folder, or run `intarsia reindex --model {model.name}`"
            )
        return encoder

    def _load(self, name: str) -> Encoder:
        chosen = self._folder / name if self._folder else None
        folder = chosen if chosen and os.path.lexists(chosen) else _download(name)
        try:
            encoder = {"dinov2": Dinov2, "siglip": Siglip}[name](folder)
        except FailedPrecondition:
            raise
        except Exception as error:  # transformers has no one kind of error for a wrong folder.
            problem = str(error).partition("\n")[0]
            raise FailedPrecondition(
                f"model: cannot load {name} from {folder}: {problem}"
            ) from None
        config = encoder.network.config
        width = getattr(config, "vision_config", config).hidden_size
        if (config.model_type, width) != (name, MODELS[name].width):
            raise FailedPrecondition(f"model: {folder} does not hold {MODELS[name].repository}")
        return encoder


def unit(vectors: Array) -> Array:
    """The vectors along the last axis, with length 1."""
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return scaled


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise FailedPrecondition(
            f"model: needs {name}; install it with `pip install '.[semantic]'` in Intarsia's "
            "folder, or `make semantic`"
        ) from None


def _download(name: str) -> Path:
    _import("torch")
    hub, repository = _import("huggingface_hub"), MODELS[name].repository
    needed = [_WEIGHTS, "config.json", *(["spiece.model"] if MODELS[name].knows_words else [])]
    cached = [hub.try_to_load_from_cache(repository, file) for file in needed]
    if all(isinstance(path, str) for path in cached):
        return Path(cached[0]).parent
    _log.warning("Fetching %s. This happens once.", repository)
    try:
        return Path(hub.snapshot_download(repository, allow_patterns=_FILES))
    except Exception as error:  # The hub's client passes on its HTTP library's errors.
        problem = str(error).partition("\n")[0]
        raise FailedPrecondition(
            f"model: cannot fetch {repository} ({problem}); check the connection, or download it "
            "elsewhere and give --model-folder"
        ) from None


def _best_placement(torch: Any) -> tuple[str, Any]:
    if torch.cuda.is_available():
        return "cuda", torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float32
    if torch.backends.mps.is_available():
        return "mps", torch.float32
    # Without these instructions bfloat16 is emulated, and slower than float32.
    has_bfloat16 = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return "cpu", torch.bfloat16 if has_bfloat16 else torch.float32
