"""Sources, skipped files, removals and progress, as notes in a store."""

from collections.abc import Iterator

from intarsia import locations
from intarsia.errors import require
from intarsia.matching.records import place_of
from intarsia.matching.stores.base import Note, Place, Store, end_of_prefix
from intarsia.v1.collection_pb2 import Image, Progress, SkippedFile, Source

SOURCES, REMOVED, JOBS = "source", "removed", "job"
SKIPPED = {
    SkippedFile.KIND_FAILED: "failed",
    SkippedFile.KIND_UNSUPPORTED: "unsupported",
    SkippedFile.KIND_REMOVED: "removed-file",
}
_BATCH = 5000


def key(group: str, name: str) -> bytes:
    """The key of a source, removal or job."""
    return f"{group}:{name}".encode()


def skipped_key(place: Place) -> bytes:
    """One key per place, whatever the reason, so that a new reason replaces the old."""
    return b"skipped:%b\x00%b" % (place.source.encode(), place.path)


def of_source(source: Source) -> Note:
    return Note(key(SOURCES, source.id), SOURCES, source.SerializeToString())


def of_removal(image_id: str) -> Note:
    return Note(key(REMOVED, image_id), REMOVED, image_id.encode())


def of_job(progress: Progress) -> Note:
    return Note(key(JOBS, progress.id), JOBS, progress.SerializeToString())


def of_skipped(file: SkippedFile) -> Note:
    require(file.kind in SKIPPED, "skipped.kind", "is unknown")
    locations.complete(file.location, "", "skipped.location")
    return Note(skipped_key(place_of(file.location)), SKIPPED[file.kind], file.SerializeToString())


def of_removed_files(image: Image) -> list[Note]:
    """Notes that spare later scans from reading the files of a removed image."""
    kind, reason = SkippedFile.KIND_REMOVED, "removed from the collection"
    return [
        of_skipped(SkippedFile(location=location, kind=kind, reason=reason, image_id=image.id))
        for location in image.locations
    ]


def batches(store: Store, group: str, prefix: bytes = b"") -> Iterator[list[Note]]:
    """All the notes of a group whose keys start with the prefix."""
    start = prefix
    while batch := store.list_notes(group, start, end_of_prefix(prefix), _BATCH):
        yield batch
        if len(batch) < _BATCH:
            return
        start = batch[-1].key + b"\x00"


def values(store: Store, group: str) -> Iterator[bytes]:
    """The values of all the notes of a group."""
    return (note.value for batch in batches(store, group) for note in batch)
