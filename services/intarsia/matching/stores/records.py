"""Records between their messages and their stored form."""

import struct
import threading
import time
import zlib
from collections.abc import Sequence

from intarsia.domain import dates, fields, locations, rasters, tokens
from intarsia.domain.codes import Layout, layout_within
from intarsia.domain.ids import is_image_id
from intarsia.domain.limits import MAX_LOCATION_BYTES
from intarsia.errors import InvalidArgument, require
from intarsia.imaging import formats
from intarsia.matching.stores import facts
from intarsia.matching.stores.base import Stored
from intarsia.v1.analysis_pb2 import Analysis, LabelMap
from intarsia.v1.collection_pb2 import Record

_MAX_THUMBNAIL_BYTES = 2**20
# A label map's part starts with whether it was found in the thumbnail, its width and its height.
_LABELS_HEAD = struct.Struct("<?HH")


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


def to_stored(record: Record, layouts: Sequence[Layout], field: str) -> Stored:
    """A checked record in stored form, dated now unless it has a date."""
    image = record.image
    require(is_image_id(image.id), f"{field}.image.id", "must be 32 hexadecimal digits")
    for location in image.locations:
        locations.complete(location, image.id, f"{field}.image.locations")
    if image.HasField("facts"):
        fields.tidy(image.facts.fields, f"{field}.image.facts.fields")
        dates.require_valid(image.facts, f"{field}.image.facts")
        fits = image.facts.ByteSize() <= MAX_LOCATION_BYTES
        require(fits, f"{field}.image.facts", f"holds {MAX_LOCATION_BYTES} bytes at most")
    if not record.HasField("analysis"):
        return Stored(image)
    thumbnail = record.analysis.thumbnail
    if image.locations:
        is_jpeg = formats.sniff(thumbnail[: formats.HEAD_BYTES]) == "jpeg"
        fits = is_jpeg and len(thumbnail) <= _MAX_THUMBNAIL_BYTES
        require(fits, f"{field}.analysis.thumbnail", "must be a JPEG of at most 1 MB")
    if not image.HasField("indexed"):
        image.indexed.FromMicroseconds(_clock.now())
    try:
        facts.numbers_of(image)
    except ValueError as error:
        raise InvalidArgument(f"{field}.image: {error}") from None
    return Stored(image, _parts_of(record.analysis, layouts, f"{field}.analysis"), thumbnail)


def to_record(
    stored: Stored, layout: Layout, *, named: bool = False, labels: bool = True
) -> Record:
    """A stored image as a message, with as much of an analysis as its parts make up."""
    record, parts = Record(image=stored.image), stored.parts
    analysis = record.analysis
    analysis.thumbnail = stored.thumbnail
    if part := parts.get(layout.labels_key):
        analysis.from_thumbnail, width, height = _LABELS_HEAD.unpack_from(part)
        if labels:
            analysis.label_map.CopyFrom(
                LabelMap(width=width, height=height, labels=_inflated(part))
            )
    if layout.tokens_key in parts:
        analysis.tokens.ParseFromString(parts[layout.tokens_key])
    if not parts.keys().isdisjoint(layout.extractors):
        held = layout.subset(parts)
        analysis.description.CopyFrom(held.describe(held.join(parts), named=named))
    return record


def same_labels(one: bytes, other: bytes) -> bool:
    """Whether two parts hold the same label map."""
    return bool(other) and (one == other or _inflated(one) == _inflated(other))


def _parts_of(analysis: Analysis, layouts: Sequence[Layout], field: str) -> dict[str, bytes]:
    description, label_map = analysis.description, analysis.label_map
    layout = layout_within(layouts, description.recipe)
    parts = layout.split(layout.pack(description, f"{field}.description"))
    if layout.regions.width or analysis.HasField("label_map"):
        _, count = rasters.labels_of(label_map, f"{field}.label_map")
        problem = "must equal the number of regions in the label map"
        require(count == description.region_count or not layout.regions.width, field, problem)
        head = _LABELS_HEAD.pack(analysis.from_thumbnail, label_map.width, label_map.height)
        parts[layout.labels_key] = head + _deflated(label_map.labels)
    if layout.tokens_key:
        tokens.require_valid(analysis.tokens, f"{field}.tokens")
        parts[layout.tokens_key] = analysis.tokens.SerializeToString()
    return parts


def _deflated(labels: bytes) -> bytes:
    # Runs are all that a label map has to offer, and a small state is quicker to set up.
    deflater = zlib.compressobj(1, zlib.DEFLATED, -9, 4, zlib.Z_RLE)
    return deflater.compress(labels) + deflater.flush()


def _inflated(part: bytes) -> bytes:
    return zlib.decompress(part[_LABELS_HEAD.size :], -zlib.MAX_WBITS)
