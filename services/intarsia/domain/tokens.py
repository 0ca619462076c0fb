"""A model's patch tokens at four bits a value, as they travel and are kept."""

import numpy as np

from intarsia.domain.features import Array
from intarsia.domain.limits import MAX_TOKEN_SIDE
from intarsia.errors import require, require_range
from intarsia.v1.analysis_pb2 import Tokens

WIDTH = 384
# The values are principal components, whose spread falls off about as this step does.
_STEPS = (0.085 * (np.arange(WIDTH) + 1.0) ** -0.36).astype(np.float32)
_MIDDLE = np.float32(7.5)


def to_tokens(patches: Array, whole: Array) -> Tokens:
    """The message for (side, side, WIDTH) patches and the whole picture's vector."""
    codes = np.rint(patches / _STEPS + _MIDDLE).clip(0, 15).astype(np.uint8)
    pairs = codes[..., : WIDTH // 2] | codes[..., WIDTH // 2 :] << 4
    return Tokens(side=len(patches), patches=pairs.tobytes(), whole=whole.astype("<f2").tobytes())


def require_valid(tokens: Tokens, field: str) -> None:
    """Raise InvalidArgument unless the patches fill their grid."""
    require_range(tokens.side, f"{field}.side", 1, MAX_TOKEN_SIDE)
    size = tokens.side**2 * WIDTH // 2
    require(len(tokens.patches) == size, f"{field}.patches", f"must hold {size} bytes")


def patches_of(tokens: Tokens, field: str) -> Array:
    """(side, side, WIDTH) float32 values."""
    require_valid(tokens, field)
    pairs = np.frombuffer(tokens.patches, np.uint8).reshape(tokens.side, tokens.side, -1)
    patches: Array = (np.concatenate([pairs & 15, pairs >> 4], axis=2) - _MIDDLE) * _STEPS
    return patches


def whole_of(tokens: Tokens, width: int, field: str) -> Array:
    """The whole picture's vector of `width` float32 values."""
    require(len(tokens.whole) == 2 * width, f"{field}.whole", f"must hold {2 * width} bytes")
    whole = np.frombuffer(tokens.whole, "<f2").astype(np.float32)
    require(np.isfinite(whole).all(), f"{field}.whole", "values must be finite")
    return whole
