"""Working images as JPEGs with no metadata."""

import itertools
import tempfile
from collections.abc import Sequence

from PIL import Image

from intarsia.errors import Unavailable

_QUALITY = 75


def thumbnails(images: Sequence[Image.Image]) -> list[bytes]:
    """One JPEG for each image."""
    sizes = []
    try:
        # Pillow lets other threads run while it encodes only if it writes to a real file.
        with tempfile.TemporaryFile(buffering=0) as file:
            for image in images:
                start = file.tell()
                image.save(file, "JPEG", quality=_QUALITY, comment=b"")
                sizes.append(file.tell() - start)
            file.seek(0)
            data = memoryview(file.read())
    except OSError as fault:
        raise Unavailable(f"cannot write to the temporary folder: {fault}") from None
    ends = itertools.accumulate(sizes)
    return [bytes(data[end - size : end]) for end, size in zip(ends, sizes, strict=True)]
