"""Any decoded picture to small 8-bit sRGB, without a second copy at full size."""

import functools
import io

import numpy as np
from PIL import ExifTags, Image, ImageStat

from intarsia.domain.features import Array
from intarsia.imaging import signals

Box = tuple[float, float, float, float]

STRIP_PIXELS = 4_000_000
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_PLAIN_MODES = ("RGB", "L", "CMYK")
_NEARLY_WHITE = 240
_USUAL_WHITES = 1.0, 255.0, 65535.0


def to_working_srgb(
    image: Image.Image, size: tuple[int, int], box: Box | None, signal: signals.Signal | None = None
) -> Image.Image:
    """Shrink `box` of a loaded picture (default: all of it) to `size`, in opaque sRGB."""
    profile = image.info.get("icc_profile")
    # A profile is more exact than numbers, but cannot describe HDR.
    if signal and (signal.is_srgb or (profile and not signal.is_hdr)):
        signal = None
    box = box or (0, 0, *image.size)
    if image.mode not in _PLAIN_MODES or image.has_transparency_data:
        factor = max(1, min(image.width // size[0], image.height // size[1]) // 2)
        image = _reduced_in_strips(image, factor)
        box = (box[0] / factor, box[1] / factor, box[2] / factor, box[3] / factor)
    if box != (0, 0, *size) or image.size != size:
        image = image.resize(size, Image.Resampling.HAMMING, box, reducing_gap=2)
    if image.mode not in ("RGBa", "La"):
        return _in_srgb(image, profile, signal)
    straight = image.convert(image.mode.upper())
    colors = _in_srgb(straight.convert(straight.mode[:-1]), profile, signal)
    return _flattened(colors, straight.getchannel("A"))


def _reduced_in_strips(image: Image.Image, factor: int) -> Image.Image:
    white = _white_level(image) if image.mode in _DEEP_MODES else 0
    rows = max(1, STRIP_PIXELS // (image.width * factor)) * factor
    reduced = None
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        strip = _eight_bit(strip, white).reduce(factor)
        reduced = reduced or Image.new(strip.mode, (strip.width, -(-image.height // factor)))
        reduced.paste(strip, (0, top // factor))
    assert reduced is not None
    return reduced


def _white_level(image: Image.Image) -> float:
    """The value of white in a deep picture; negative if the file counts down from black."""
    tags = getattr(image, "tag_v2", {})
    if image.mode.startswith("I;16"):
        white = 2 ** tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1.0
        return float(-white if tags.get(ExifTags.Base.PhotometricInterpretation) == 0 else white)
    return white_among(np.asarray(image.resize((256, 256), Image.Resampling.NEAREST)))


def white_among(samples: Array) -> float:
    """Floats and long integers have no fixed range. A few highlights may lie far above white."""
    some = samples[:: len(samples) // 256 + 1, :: samples.shape[1] // 256 + 1]
    finite = some[np.isfinite(some)]
    bright = float(np.percentile(finite, 99)) if finite.size else 0
    usual = next((top for top in _USUAL_WHITES if bright <= top * 1.5), np.inf)
    is_plausible = usual == 1 or bright > usual / 8 or (usual == 255 and samples.dtype.kind != "f")
    return usual if is_plausible else float(2 ** np.ceil(np.log2(bright)))


def _eight_bit(strip: Image.Image, white: float) -> Image.Image:
    """The strip in a plain mode, or with premultiplied alpha, so that hidden colour is gone."""
    if white:
        values = np.asarray(strip)
        levels = np.nan_to_num(values * np.float32(255 / white)) + (255.5 if white < 0 else 0.5)
        key = strip.info.get("transparency")
        strip = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
        if key is not None:
            strip.putalpha(Image.fromarray(values != key).convert("L"))
    if strip.has_transparency_data:
        grey = strip.mode in ("1", "L", "LA", "La")
        return strip.convert("LA").convert("La") if grey else strip.convert("RGBA").convert("RGBa")
    return strip.convert("L" if strip.mode in ("1", "L") else "RGB")


def _in_srgb(
    image: Image.Image, profile: bytes | None, signal: signals.Signal | None
) -> Image.Image:
    if signal:
        return signals.in_srgb(image, signal)
    transform = _transform_to_srgb(profile, image.mode) if profile else None
    if transform is not None:
        return transform.point(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@functools.lru_cache(maxsize=16)
def _transform_to_srgb(profile: bytes, mode: str) -> Image.ImagePointHandler | None:
    """None for a profile that changes nothing, and for a damaged one, which viewers ignore too."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # Threads share the transform.
        )
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        cube = (np.indices((6, 6, 6)).reshape(3, 1, -1).T * 51).astype(np.uint8)
        moved = np.asarray(transform.point(Image.fromarray(cube))).astype(int) - cube
        if np.abs(moved).max() <= 2:
            return None
    return transform


def _flattened(colors: Image.Image, alpha: Image.Image) -> Image.Image:
    """The picture on white, as viewers show it; a white drawing goes on black instead."""
    if alpha.getextrema() == (255, 255):
        return colors
    drawing = ImageStat.Stat(colors, alpha)
    is_white = drawing.count[0] > 0 and min(drawing.mean) >= _NEARLY_WHITE
    backdrop = Image.new("RGB", colors.size, "black" if is_white else "white")
    return Image.composite(colors, backdrop, alpha)
