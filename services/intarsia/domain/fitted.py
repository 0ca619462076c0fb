"""Files of fitted weights. Their hashes are part of what identifies the codes that they make."""

import functools
import io
from pathlib import Path
from typing import Any

import numpy as np

from intarsia.domain.ids import id_of


class Fitted:
    """A `.npy` or `.npz` file. It is read once, so its hash is that of the weights in use."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @functools.cached_property
    def hash(self) -> str:
        return id_of(io.BytesIO(self._data))[:16]

    @functools.cached_property
    def weights(self) -> Any:
        """An array, or arrays by name."""
        loaded = np.load(io.BytesIO(self._data))
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)

    @functools.cached_property
    def _data(self) -> bytes:
        return self._path.read_bytes()
