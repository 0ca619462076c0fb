"""TIFFs: by Pillow where it reads them rightly, and otherwise by tifffile."""

import contextlib
import logging
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from intarsia.domain.features import Array
from intarsia.imaging.facts import embedded
from intarsia.imaging.formats import BadImage, UnsupportedFile
from intarsia.imaging.readers import pillow
from intarsia.imaging.readers.frame import Frame, Reading, picture_of

_Tag = ExifTags.Base
_WHITE_IS_ZERO, _PALETTE, _LAB, _SENSOR = 0, 3, 8, (32803, 34892)
# By photometric interpretation: the mode of its colour samples.
_MODES = {0: "L", 1: "L", 2: "RGB", _PALETTE: "RGB", 5: "CMYK", 6: "RGB", _LAB: "LAB"}
_PREMULTIPLIED, _STRAIGHT = 1, 2
_UNSIGNED = 1
_SENSOR_BITS = 8, 10, 12, 14
# The brightest that 14 bits look when they are read as 16.
_DIM = 64


def is_raw(tags: Any) -> bool:
    """DNG, NEF, ARW and their like are TIFFs whose first picture is a preview or a mosaic."""
    is_preview = tags.get(_Tag.NewSubfileType) == 1 and _Tag.SubIFDs in tags and _Tag.Make in tags
    return (
        is_preview or _Tag.DNGVersion in tags or tags.get(_Tag.PhotometricInterpretation) in _SENSOR
    )


def read(reading: Reading) -> Frame:
    try:
        tags = pillow.opened(reading.file, "tiff").tag_v2  # type: ignore[attr-defined]
        bits = max(tags.get(_Tag.BitsPerSample, (1,)))
        if _suits_pillow(tags, bits):
            frame = pillow.read(reading)
            if bits != 16 or not _is_dim(frame.image):
                return frame
            del frame
    except BadImage, MemoryError:
        raise
    except Exception:  # Pillow has a dozen ways to say that it cannot.
        pass
    return _by_tifffile(reading)


def _suits_pillow(tags: Any, bits: int) -> bool:
    if tags.get(_Tag.PlanarConfiguration) == 2 and tags.get(_Tag.SamplesPerPixel, 1) > 1:
        return bits <= 8 and tags.get(_Tag.PhotometricInterpretation) != _LAB
    return bits <= 16 and set(tags.get(_Tag.SampleFormat, ())) <= {_UNSIGNED}


def _is_dim(image: Image.Image) -> bool:
    if image.mode.startswith("I"):
        small = image.resize((256, 256), Image.Resampling.NEAREST)
        return bool(np.asarray(small).max() < _DIM * 256)
    extrema: Any = image.getextrema()
    return bool(max(high for _, high in extrema[:3]) < _DIM)


def _by_tifffile(reading: Reading) -> Frame:
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    reading.file.seek(0)
    with tifffile.TiffFile(reading.file, name="") as file:
        page = file.pages.first
        width, height, kind = page.imagewidth, page.imagelength, int(page.photometric)
        tile = page.tilewidth * page.tilelength * page.samplesperpixel * 2
        reading.reserve(width, height, width * height + page.nbytes // 4 + tile)
        is_plain = page.dtype and page.dtype.kind != "c" and page.samplesperpixel <= 8
        is_known = kind in _MODES and page.compression in tifffile.TIFF.DECOMPRESSORS
        if not (is_plain and is_known and page.imagedepth == 1 and tile < 2**28):
            raise UnsupportedFile("this kind of TIFF is not supported")
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
        image = _picture(page, samples, _MODES[kind])
        image.info["icc_profile"] = None if kind == _LAB else page.iccprofile
        blocks = embedded.blocks_in_tiff(reading.file)
        with contextlib.suppress(TypeError, ValueError):
            blocks.orientation = int(page.tags.valueof(_Tag.Orientation, 1))
    return Frame(image, image.size, blocks, blocks.orientation)


def _picture(page: Any, samples: Array, mode: str) -> Image.Image:
    if page.photometric == _PALETTE:
        return picture_of(page.colormap.T[samples[..., 0]], mode)
    if mode == "LAB" and samples.dtype.kind == "f":
        levels = np.nan_to_num(samples[..., :3] * np.array([2.55, 1, 1], np.float32)).round()
        return picture_of(
            levels.clip([0, -128, -128], [255, 127, 127]).astype("i2").astype("u1"), mode
        )
    if mode == "LAB":
        # Each sample's top byte is what the 8-bit form holds.
        return picture_of((samples[..., :3] >> page.bitspersample - 8).astype(np.uint8), mode)
    channels = Image.getmodebands(mode)
    colors = samples[..., :channels]
    image = picture_of(colors, mode, _white(page, colors))
    image = ImageOps.invert(image) if page.photometric == _WHITE_IS_ZERO else image
    extra = page.extrasamples[0] if page.extrasamples and mode != "CMYK" else None
    if extra not in (_PREMULTIPLIED, _STRAIGHT):
        return image
    alpha = samples[..., channels]
    bands = [*image.split(), picture_of(alpha, "L", _white(page, alpha))]
    return Image.merge(mode + ("A" if extra == _STRAIGHT else "a"), bands).convert(f"{mode}A")


def _white(page: Any, samples: Array) -> float | None:
    """Cameras and scanners put 10, 12 or 14 bits into 16, and seldom say so."""
    if samples.dtype.kind not in "ui" or page.bitspersample > 16:
        return None
    bits = int(page.bitspersample) - (samples.dtype.kind == "i")
    full, brightest = 2.0**bits - 1, int(samples.max())
    if page.bitspersample < 16:
        return full
    stated = np.max(page.tags.valueof(_Tag.MaxSampleValue, 0))
    if 0 < brightest <= stated < full:
        return float(stated)
    # A dark picture that was widened from 8 bits has only these values.
    some = samples[:: max(1, len(samples) // 64)]
    if brightest < 128 or not (some % 257).any() or not (some % 256).any():
        return full
    return next((2.0**bits - 1 for bits in _SENSOR_BITS if brightest < 2**bits), full)
