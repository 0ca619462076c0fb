"""Sessions of ONNX Runtime. Only this file imports it, so that its telemetry is always off."""

import functools
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from intarsia.domain.features import Array

_ONES = np.ones((16, 64), np.float32)
_CPU = "CPUExecutionProvider"
_GPUS = (
    "CUDAExecutionProvider",
    "MIGraphXExecutionProvider",
    "ROCMExecutionProvider",
    "DmlExecutionProvider",
)


class Session:
    """One graph. A call takes one picture on one thread, and any number may run at once.

    Activations are rounded for a whole call, so a batch would make pictures affect each other.
    """

    def __init__(self, graph: Path, on_gpu: bool = False) -> None:
        runtime = _runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        providers = [*(_gpus() if on_gpu else ()), _CPU]
        self._session = runtime.InferenceSession(graph, options, providers=providers)
        self.is_on_gpu = self._session.get_providers()[0] != _CPU

    def run(self, values: Array) -> list[Array]:
        return list(self._session.run(None, {"input": values}))


def weight_bits(int8: bool) -> int:
    """The precision for a graph here. A GPU has no int8 products, and needs none."""
    if not int8 or has_gpu():
        return 32
    # Without VNNI, x86 adds products up in 16 bits, which the largest ones overflow.
    return 8 if _trial(on_gpu=False).run(_ONES)[0].min() > _ONES.shape[1] - 1 else 7


def has_gpu() -> bool:
    """Whether the installed runtime is built for a GPU, and finds one."""
    return bool(_gpus()) and _trial(on_gpu=True).is_on_gpu


@functools.cache
def _trial(on_gpu: bool) -> Session:
    """A graph of one int8 product, with the largest weights."""
    from intarsia.descriptor.models.graph import Affine, Graph

    graph = Graph(8)
    product = graph.layer("input", Affine(_ONES, np.zeros(len(_ONES), np.float32)))
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        graph.save(Path(file.name), np.float32, _ONES.shape, [product])
        return Session(Path(file.name), on_gpu)


def _gpus() -> list[str]:
    return [name for name in _GPUS if name in _runtime().get_available_providers()]


@functools.cache
def _runtime() -> Any:
    # Its own switch for telemetry comes too late, once it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()
    return onnxruntime
