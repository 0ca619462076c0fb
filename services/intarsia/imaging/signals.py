"""Colours that a file states by the numbers of ITU-T H.273, such as HDR's, brought to sRGB."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from intarsia.domain.features import Array

LINEAR, PQ, HLG = 8, 16, 18

# The x and y of red, green and blue. All have the white of sRGB.
_SRGB = (0.64, 0.33), (0.3, 0.6), (0.15, 0.06)
_P3 = (0.68, 0.32), (0.265, 0.69), (0.15, 0.06)
_PRIMARIES = {9: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)), 11: _P3, 12: _P3}
_WHITE = 0.3127, 0.329
# Viewers show the curves of television as that of sRGB.
_GAMMAS = {4: 2.2, 5: 2.8, LINEAR: 1.0, 17: 2.6}
# By ITU-R BT.2408: the nits of a white sheet, and the display for which HLG is graded.
_WHITE_NITS, _HLG_NITS, _HLG_GAMMA = 203, 1000, 1.2
_LUMINANCE = 0.2627, 0.678, 0.0593
# Light above this share of white is compressed, as far as the picture's highlights need.
_KNEE, _HIGHLIGHTS = 0.6, 99.5


class Signal(NamedTuple):
    """Colour primaries, and transfer characteristics."""

    primaries: int
    transfer: int

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)

    @property
    def is_srgb(self) -> bool:
        return not (self.is_hdr or self.primaries in _PRIMARIES or self.transfer in _GAMMAS)


def in_srgb(image: Image.Image, signal: Signal) -> Image.Image:
    light = _linear(np.arange(256) / 255, signal.transfer).astype(np.float32)
    light = light[np.asarray(image.convert("RGB"))]
    if signal.transfer == HLG:
        light *= (light @ np.array(_LUMINANCE, np.float32))[..., None] ** (_HLG_GAMMA - 1)
        light *= _HLG_NITS / _WHITE_NITS
    to_srgb = np.linalg.solve(_to_xyz(_SRGB), _to_xyz(_PRIMARIES.get(signal.primaries, _SRGB)))
    light = np.maximum(light @ to_srgb.T.astype(np.float32), 0)
    light = np.minimum(_with_highlights(light) if signal.is_hdr else light, 1)
    levels = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return Image.fromarray((255 * levels + 0.5).astype(np.uint8))


def _linear(levels: Array, transfer: int) -> Array:
    """1 is white; for HLG, the top of the scene's range."""
    light: Array
    if transfer == PQ:
        power = levels ** (32 / 2523)
        ratio = np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)
        light = ratio ** (8192 / 1305) * 10_000 / _WHITE_NITS
    elif transfer == HLG:
        high = (np.exp((levels - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(levels <= 0.5, levels**2 / 3, high)
    elif transfer in _GAMMAS:
        light = levels ** _GAMMAS[transfer]
    else:
        light = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    return light


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> Array:
    *columns, white = ([x / y, 1, (1 - x - y) / y] for x, y in (*primaries, _WHITE))
    matrix: Array = np.transpose(columns) * np.linalg.solve(np.transpose(columns), white)
    return matrix


def _with_highlights(light: Array) -> Array:
    """Reinhard's curve above the knee, on each pixel's brightest channel, so that hues hold."""
    brightest = light.max(axis=2, keepdims=True)
    if (peak := (np.percentile(brightest, _HIGHLIGHTS) - _KNEE) / (1 - _KNEE)) <= 1:
        return light
    over = np.maximum(brightest - _KNEE, 0) / (1 - _KNEE)
    wanted = np.minimum(brightest, _KNEE) + (1 - _KNEE) * over * (1 + over / peak**2) / (1 + over)
    compressed: Array = light * np.minimum(wanted, 1) / np.maximum(brightest, 1e-9)
    return compressed
