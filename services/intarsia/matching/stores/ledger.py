"""The ledger: all that a store holds besides images, as entries in groups."""

import hashlib
from collections.abc import Iterator

from intarsia.domain import locations
from intarsia.domain.locations import Place, place_of
from intarsia.errors import require
from intarsia.matching.stores.base import Entry, Store, end_of_prefix
from intarsia.v1.collection_pb2 import Progress, Removal, SkippedFile, Source

SOURCES, JOBS, SESSIONS = "source", "job", "session"
# Removals of folders and patterns; of images; and removals of images that were undone.
REMOVALS, REMOVED_IMAGES, RESTORED_IMAGES = "removal", "removed", "restored"
# What comparing two images has shown. No backup holds these.
VERDICTS = "verdict"
# Names a group that a damaged store of format 1 could not give.
LOST = "lost"
SKIPPED = {
    SkippedFile.KIND_FAILED: "failed",
    SkippedFile.KIND_UNSUPPORTED: "unsupported",
    SkippedFile.KIND_REMOVED: "removed-file",
}
_BATCH = 5000
_ID_LENGTH = 32


def key(group: str, name: str) -> bytes:
    """The key of a source, job, session or removed image."""
    return f"{group}:{name}".encode()


def skipped_key(place: Place) -> bytes:
    """One key per place, whatever the reason, so that a new reason replaces the old."""
    return b"skipped:%b\x00%b" % (place.source.encode(), place.path)


def verdict_key(pair: tuple[str, str]) -> bytes:
    return key(VERDICTS, ":".join(pair))


def pair_in(verdict: bytes) -> tuple[str, str]:
    _, one, other = verdict.decode().split(":")
    return one, other


def removals_prefix(source: str) -> bytes:
    return key(REMOVALS, source) + b"\0"


def of_source(source: Source) -> Entry:
    """A source without its removals, which are entries of their own."""
    own = Source.FromString(source.SerializeToString())
    own.ClearField("removed_paths")
    own.ClearField("removals")
    return Entry(key(SOURCES, source.id), SOURCES, own.SerializeToString())


def of_removal(removal: Removal) -> Entry:
    """A removal has one key, whether it is in force or lifted."""
    if removal.image_id:
        group = RESTORED_IMAGES if removal.lifted else REMOVED_IMAGES
        value = removal.image_id + removal.id
        return Entry(key(REMOVED_IMAGES, removal.image_id), group, value.encode())
    what = hashlib.sha256(removal.path + b"\0" + removal.pattern.encode()).digest()[:16]
    return Entry(removals_prefix(removal.source) + what, REMOVALS, removal.SerializeToString())


def removal_in(entry: Entry) -> Removal:
    if entry.group == REMOVALS:
        return Removal.FromString(entry.value)
    text, lifted = entry.value.decode(), entry.group == RESTORED_IMAGES
    return Removal(image_id=text[:_ID_LENGTH], id=text[_ID_LENGTH:], lifted=lifted)


def folder_removal(source: str, path: bytes) -> Removal:
    """The removal of a folder, whose id is the same wherever it is made."""
    name = hashlib.sha256(source.encode() + b"\0" + path).hexdigest()[:16]
    return Removal(source=source, path=path, id=name)


def of_job(progress: Progress) -> Entry:
    return Entry(key(JOBS, progress.id), JOBS, progress.SerializeToString())


def of_skipped(file: SkippedFile) -> Entry:
    require(file.kind in SKIPPED, "skipped.kind", "is unknown")
    locations.complete(file.location, "", "skipped.location")
    return Entry(skipped_key(place_of(file.location)), SKIPPED[file.kind], file.SerializeToString())


def batches(
    store: Store, group: str, prefix: bytes = b"", span: tuple[bytes, bytes] | None = None
) -> Iterator[list[Entry]]:
    """All the entries of a group whose keys start with the prefix, or lie in the span."""
    start, stop = span or (prefix, end_of_prefix(prefix))
    while batch := store.list_entries(group, start, stop, _BATCH):
        yield batch
        if len(batch) < _BATCH:
            return
        start = batch[-1].key + b"\x00"


def entries(
    store: Store, group: str, prefix: bytes = b"", span: tuple[bytes, bytes] | None = None
) -> Iterator[Entry]:
    return (entry for batch in batches(store, group, prefix, span) for entry in batch)


def skipped_under(store: Store, source: str, folder: bytes) -> Iterator[SkippedFile]:
    """The skipped files of every kind at or under a path."""
    for group in SKIPPED.values():
        for entry in entries(store, group, skipped_key(Place(source, folder))):
            file = SkippedFile.FromString(entry.value)
            if locations.is_within(file.location.path, folder):
                yield file
