"""Loads each model once: its prepared graph if that is cached, and otherwise from its weights."""

import contextlib
import functools
import os
import re
import shutil
import string
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from PIL import Image

from intarsia.descriptor.models import hub, runtime
from intarsia.descriptor.models.published import MODELS, VOCABULARY_FILE, WEIGHTS_FILE
from intarsia.domain.features import Array, unit
from intarsia.errors import FailedPrecondition
from intarsia.v1.analysis_pb2 import Model

# Rises when a change to graph.py or networks.py makes the cached graphs out of date.
_GRAPH_VERSION = 1
_TEXT_TOKENS = 64
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")


class Models:
    """A model's files come from `folder`/NAME if that is there, and otherwise from the hub."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._cache = platformdirs.user_cache_path("intarsia", appauthor=False) / "graphs"
        self._locks: dict[str, threading.RLock] = defaultdict(threading.RLock)
        self._sessions: dict[tuple[bytes, bool], runtime.Session] = {}
        self._checked: dict[str, Path] = {}
        # By name: how much of a model that is being downloaded has come.
        self.bytes_fetched: dict[str, int] = {}
        # A slider move repeats a query's words, or the picture that its box is drawn on.
        self._text_vector = functools.lru_cache(256)(self._run_text)
        self._picture_vectors = functools.lru_cache(8)(self._run_picture)

    def encode(self, model: Model, rgb: Array) -> tuple[Array, Array]:
        """An (H, W, 3) picture's (side, side, width) patch tokens and summary, all of length 1.

        The picture is stretched to a square, so that nothing is cropped.
        """
        square = Image.fromarray(rgb).resize((model.input_size,) * 2, Image.Resampling.BICUBIC)
        return self._picture_vectors(model.SerializeToString(), square.tobytes())

    def encode_text(self, model: Model, text: str) -> Array:
        """A vector of length 1 that compares with pictures' summaries."""
        return self._text_vector(model.SerializeToString(), text)

    def load(self, model: Model) -> None:
        """Fetch and prepare now all that a completed model will need."""
        self._session(model, for_text=False)
        if VOCABULARY_FILE in MODELS[model.name].files:
            self._session(model, for_text=True)

    def weights_of(self, name: str) -> str:
        """The hash of the weights that a new recipe would get."""
        if not (chosen := self._chosen(name)):
            return MODELS[name].files[WEIGHTS_FILE]
        with _loading(name, chosen):
            return hub.hash_of(chosen / WEIGHTS_FILE)

    def _run_picture(self, message: bytes, square: bytes) -> tuple[Array, Array]:
        model = Model.FromString(message)
        pixels = np.frombuffer(square, np.uint8).reshape(model.input_size, -1, 3)
        tokens, summary = self._session(model, for_text=False).run(pixels)
        side = round(tokens.shape[1] ** 0.5)
        return unit(tokens.reshape(side, side, -1)), unit(summary.ravel())

    def _run_text(self, message: bytes, text: str) -> Array:
        model = Model.FromString(message)
        session = self._session(model, for_text=True)
        numbers = token_numbers(self._vocabulary_path(model), text)
        return unit(session.run(np.array([numbers]))[0].ravel())

    def _session(self, model: Model, for_text: bool) -> runtime.Session:
        key = model.SerializeToString(), for_text
        if key not in self._sessions:
            with self._locks[model.name]:
                if key not in self._sessions:
                    graph = self._graph(model, for_text)
                    self._sessions[key] = runtime.Session(graph, runtime.has_gpu())
        return self._sessions[key]

    def _graph(self, model: Model, for_text: bool) -> Path:
        """The cached graph, whose name ends with its own hash; made anew if that does not fit."""
        size, bits = _TEXT_TOKENS if for_text else model.input_size, runtime.weight_bits(model.int8)
        kind = f"{model.name}_text" if for_text else model.name
        stem = f"{kind}-{model.weights}-{size}-{bits}-{_GRAPH_VERSION}"
        for path in self._cache.glob(f"{stem}-*.onnx"):
            if path.stem.endswith(hub.hash_of(path)):
                return path
        folder = self._files(model)
        with _loading(model.name, folder), self._staged() as partial:
            _write_graph(kind, folder / WEIGHTS_FILE, size, bits, partial)
            return partial.replace(self._cache / f"{stem}-{hub.hash_of(partial)}.onnx")

    def _vocabulary_path(self, model: Model) -> Path:
        path = self._cache / f"{model.name}-{model.weights}-{VOCABULARY_FILE}"
        with self._locks[model.name]:
            if not path.exists():
                folder = self._files(model)
                with _loading(model.name, folder), self._staged() as partial:
                    shutil.copyfile(folder / VOCABULARY_FILE, partial).replace(path)
        return path

    @contextlib.contextmanager
    def _staged(self) -> Iterator[Path]:
        """A path beside the cache's files, so that one appears there whole or not at all."""
        self._cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._cache) as folder:
            yield Path(folder, "partial")

    def _files(self, model: Model) -> Path:
        """The folder with the very weights that the model names."""
        name = model.name
        if model.weights not in self._checked:
            if self.weights_of(name) != model.weights:
                raise FailedPrecondition(
                    f"model: the collection was made with other weights of {name} than these; "
                    f"give those with --model-folder, or run `intarsia reindex --model {name}`"
                )
            try:
                note = functools.partial(self.bytes_fetched.__setitem__, name)
                self._checked[model.weights] = self._chosen(name) or hub.fetched(MODELS[name], note)
            finally:
                self.bytes_fetched.pop(name, None)
        return self._checked[model.weights]

    def _chosen(self, name: str) -> Path | None:
        return (
            self._folder / name if self._folder and os.path.lexists(self._folder / name) else None
        )


def token_numbers(vocabulary: Path, text: str) -> list[int]:
    """A text as SigLIP was trained on it: lower case, without punctuation, and padded."""
    pieces = _tokenizer(vocabulary)
    plain = " ".join(_PUNCTUATION.sub("", text.lower()).split())
    numbers: list[int] = pieces.encode(plain)[: _TEXT_TOKENS - 1]
    return numbers + [pieces.piece_to_id("</s>")] * (_TEXT_TOKENS - len(numbers))


@functools.cache
def _tokenizer(vocabulary: Path) -> Any:
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_file=str(vocabulary))


def _write_graph(kind: str, weights: Path, size: int, bits: int, path: Path) -> None:
    from safetensors import safe_open

    from intarsia.descriptor.models import networks
    from intarsia.descriptor.models.graph import Graph

    write = {
        "dinov2": networks.write_dinov2,
        "siglip": networks.write_siglip,
        "siglip_text": networks.write_siglip_text,
    }[kind]
    with safe_open(weights, "np") as file:
        write(_Tensors(file), size, Graph(bits), path)


class _Tensors(Mapping[str, Array]):
    """A safetensors file, of which only what is asked for is read."""

    def __init__(self, file: Any) -> None:
        self._file, self._names = file, set(file.keys())

    def __getitem__(self, name: str) -> Array:
        if name not in self._names:
            raise KeyError(f"it has no tensor {name}")
        return np.asarray(self._file.get_tensor(name), np.float32)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@contextlib.contextmanager
def _loading(name: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # safetensors, NumPy and the system each have their own kind.
        raise FailedPrecondition(f"model: cannot load {name} from {folder}: {error}") from None
