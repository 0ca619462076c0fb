"""Records and locations between their messages and their stored form."""

import struct
import threading
import time
import zlib

from intarsia import locations, queries, rasters
from intarsia.errors import InvalidArgument, require
from intarsia.imaging import formats
from intarsia.layout import Layout, layout_of
from intarsia.matching import facts
from intarsia.matching.stores.base import Place, Stored
from intarsia.v1.analysis_pb2 import LabelMap
from intarsia.v1.collection_pb2 import Location, Record

_MAX_THUMBNAIL_BYTES = 2**20
_SIZE = struct.Struct("<HH")


class _Clock:
    """Microseconds that never repeat, so that images keep the order in which they came."""

    def __init__(self) -> None:
        self._last = 0
        self._lock = threading.Lock()

    def now(self) -> int:
        with self._lock:
            self._last = max(self._last + 1, time.time_ns() // 1000)
            return self._last


_clock = _Clock()


def place_of(location: Location) -> Place:
    """What identifies a location."""
    return Place(location.source, location.path)


def to_stored(record: Record, field: str) -> Stored:
    """A checked record in stored form, dated now unless it has a date."""
    image = record.image
    require(queries.is_image_id(image.id), f"{field}.image.id", "must be 32 hexadecimal digits")
    for location in image.locations:
        locations.complete(location, image.id, f"{field}.image.locations")
    if not record.HasField("analysis"):
        return Stored(image)
    analysis = record.analysis
    layout = layout_of(analysis.description.recipe)
    _, count = rasters.labels_of(analysis.label_map, f"{field}.analysis.label_map")
    problem = "must equal the number of regions in the label map"
    require(count == analysis.description.region_count, f"{field}.region_count", problem)
    thumbnail = analysis.thumbnail
    if image.locations:
        is_jpeg = formats.sniff(thumbnail[: formats.HEAD_BYTES]) == "jpeg"
        fits = is_jpeg and len(thumbnail) <= _MAX_THUMBNAIL_BYTES
        require(fits, f"{field}.analysis.thumbnail", "must be a JPEG of at most 1 MB")
    if not image.HasField("indexed"):
        image.indexed.FromMicroseconds(_clock.now())
    try:
        facts.facts_of(image)
    except ValueError as error:
        raise InvalidArgument(f"{field}.image: {error}") from None
    label_map = analysis.label_map
    return Stored(
        image,
        layout.fingerprint,
        layout.pack(analysis.description, f"{field}.analysis.description"),
        _SIZE.pack(label_map.width, label_map.height) + _deflated(label_map.labels),
        thumbnail,
        analysis.from_thumbnail,
    )


def to_record(stored: Stored, layout: Layout, label_map: bool, description: bool) -> Record:
    """A stored image as a message, with the parts asked for."""
    record = Record(image=stored.image)
    analysis = record.analysis
    analysis.thumbnail, analysis.from_thumbnail = stored.thumbnail, stored.from_thumbnail
    if label_map and stored.codes:
        width, height = _SIZE.unpack_from(stored.labels)
        labels = zlib.decompress(stored.labels[_SIZE.size :], -zlib.MAX_WBITS)
        analysis.label_map.CopyFrom(LabelMap(width=width, height=height, labels=labels))
    if description and stored.codes:
        analysis.description.CopyFrom(layout.unpack(stored.codes))
    return record


def _deflated(labels: bytes) -> bytes:
    # Runs are all that a label map has to offer, and a small state is quicker to set up.
    deflater = zlib.compressobj(1, zlib.DEFLATED, -9, 4, zlib.Z_RLE)
    return deflater.compress(labels) + deflater.flush()
