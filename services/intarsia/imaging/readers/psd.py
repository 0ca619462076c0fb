"""The merged picture of a Photoshop file."""

import logging
import struct
from typing import Any

from PIL import Image
from psd_tools import PSDImage

from intarsia.imaging.facts import embedded
from intarsia.imaging.formats import UnsupportedFile
from intarsia.imaging.readers.frame import Frame, Reading
from intarsia.imaging.signals import LINEAR, Signal

_IPTC, _PROFILE, _EXIF, _XMP = 1028, 1039, 1058, 1060

logging.getLogger("psd_tools").setLevel(logging.CRITICAL)


def read(reading: Reading) -> Frame:
    file = reading.file
    channels, height, width, bits = struct.unpack(">12xHIIH", file.read(24))
    reading.reserve(
        width, height, width * height * (1 + channels * bits // 8) + file.seek(0, 2) // 2
    )
    file.seek(0)
    document = PSDImage.open(file)
    if (image := document.topil(apply_icc=False)) is None:
        raise UnsupportedFile("this PSD was saved without its merged picture")
    if image.mode in ("RGBA", "LA") and not len(document):
        # Only layers can be transparent, so the further channel is a saved selection.
        mode = image.mode[:-1]
        bands: Any = [document.topil(band, apply_icc=False) for band in range(len(mode))]
        image = Image.merge(mode, bands)
    held = document.image_resources.get_data
    image.info["icc_profile"] = held(_PROFILE)
    blocks = embedded.blocks_in(held(_EXIF) or b"", held(_XMP) or b"", held(_IPTC) or b"")
    return Frame(image, image.size, blocks, signal=Signal(1, LINEAR) if bits == 32 else None)
