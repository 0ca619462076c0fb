"""Compiles numba kernels from their annotations, once, and caches them.

Importing numba takes about half a second, so modules with kernels are imported where they are
used. Input types are read-only: arrays viewed from protobuf bytes then need no second compilation.
"""

import functools
import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, cast, get_args

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

import intarsia.compute.science  # noqa: F401


def _input(dtype: Any, dimensions: int) -> Any:
    return numba.types.Array(dtype, dimensions, "C", readonly=True)


Bytes2 = Annotated[NDArray[np.uint8], _input(numba.uint8, 2)]
Bytes3 = Annotated[NDArray[np.uint8], _input(numba.uint8, 3)]
Floats2 = Annotated[NDArray[np.float32], _input(numba.float32, 2)]
Floats3 = Annotated[NDArray[np.float32], _input(numba.float32, 3)]
Canvas2 = Annotated[NDArray[np.float32], numba.float32[:, ::1]]
Doubles1 = Annotated[NDArray[np.float64], _input(numba.float64, 1)]
Doubles2 = Annotated[NDArray[np.float64], _input(numba.float64, 2)]
Ints2 = Annotated[NDArray[np.int32], _input(numba.int32, 2)]
Longs1 = Annotated[NDArray[np.int64], _input(numba.int64, 1)]
Longs2 = Annotated[NDArray[np.int64], _input(numba.int64, 2)]
# Arrays that a kernel makes or changes; helpers take their types from their callers.
Array = NDArray[Any]

_SHARED_SOURCES = (
    "compute/kernels.py", "domain/limits.py", "imaging/color.py", "imaging/planes.py",
    "imaging/sums.py", "segmentation/components.py", "segmentation/boundaries.py",
    "matching/ranking/blocks.py", "matching/ranking/costs.py", "matching/ranking/heap.py",
    "matching/ranking/sketches.py",
)  # fmt: skip
_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
# Infinity and NaN keep their meaning; sums may be reordered so that they vectorise.
_OPTIONS = {
    "nogil": True,
    "cache": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile, or load from the cache, now. The kernel runs without the GIL."""
    hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
    return _compiled(function, tuple(_SCALARS.get(hint) or get_args(hint)[1] for hint in hints))


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels can call, compiled for the types that they pass."""
    return _compiled(function, no_cpython_wrapper=True, cache=False, _nrt=True, forceinline=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper for inner loops. It makes no array, and so need not count references to any."""
    return _compiled(function, no_cpython_wrapper=True, cache=False, _nrt=False, forceinline=True)


def generic[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile for whatever types the first calls bring."""
    return _compiled(function)


def _compiled[Function: Callable[..., Any]](
    function: Function, *signature: object, **options: object
) -> Function:
    # numba notices a change to a kernel's own file, but not to what it takes from another.
    function.__qualname__ += _sources_version()
    return cast(Function, numba.njit(*signature, **(_OPTIONS | options))(function))


@functools.cache
def _sources_version() -> str:
    """A hash of the files whose helpers and constants are compiled into other files' kernels."""
    sources = b"".join((Path(__file__).parents[1] / name).read_bytes() for name in _SHARED_SOURCES)
    return f"_{zlib.crc32(sources):08x}"


class _CompileNotice(event.Listener):  # type: ignore[misc]
    shown = False

    def on_start(self, _: object) -> None:
        if not self.shown:
            self.shown = True
            logging.getLogger("intarsia").warning(
                "Compiling the image kernels. This happens once, and takes up to half a minute."
            )

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())
