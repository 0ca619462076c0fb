"""Brings images that an older decoder read up to date, analysing only those that it misread."""

from collections.abc import Collection, Sequence

from intarsia.catalog.analysis import Analyser, image_of
from intarsia.catalog.uploads import Upload
from intarsia.imaging.formats import MISREAD_BEFORE
from intarsia.imaging.thumbnails import thumbnails
from intarsia.rpc.protocols import Matching
from intarsia.v1.analysis_pb2 import Recipe
from intarsia.v1.collection_pb2 import Record
from intarsia.v1.matching_pb2 import GetRecordsRequest


def reread(
    uploads: Sequence[Upload],
    outdated: Collection[str],
    recipe: Recipe,
    analyser: Analyser,
    matching: Matching,
) -> dict[str, Record]:
    """By id: the records that replace the stored ones."""
    records = {}
    for upload in {u.image_id: u for u in uploads if u.file and u.image_id in outdated}.values():
        if not (picture := upload.decoded()):
            upload.problem = None  # What could be read once stays as it was.
            continue
        record = records[upload.image_id] = Record(
            image=image_of(picture, upload.image_id, upload.size)
        )
        if picture.format in MISREAD_BEFORE:
            stored = GetRecordsRequest(image_ids=[upload.image_id], thumbnail=True)
            before = [held.analysis.thumbnail for held in matching.get_records(stored).records]
            if before != thumbnails([picture.working]):
                record.analysis.CopyFrom(analyser.analyse([picture], recipe, packed=True)[0])
    return records
