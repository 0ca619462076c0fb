"""Takes a batch of files into the collection, analysing only what it does not hold."""

import io
from typing import TYPE_CHECKING

from intarsia import locations, queries
from intarsia.catalog.analysis import Analyser, facts_of
from intarsia.catalog.sharing import Cores
from intarsia.catalog.uploads import Upload
from intarsia.errors import InvalidArgument, RecipeChanged, require
from intarsia.imaging.decode import Picture, decode
from intarsia.imaging.formats import BadImage, UnsupportedFile
from intarsia.v1.analysis_pb2 import Recipe
from intarsia.v1.catalog_pb2 import IndexResponse
from intarsia.v1.collection_pb2 import Image, Record, SkippedFile
from intarsia.v1.matching_pb2 import (
    GetRecipesRequest,
    GetRecordsRequest,
    LookupRequest,
    WriteRequest,
)

if TYPE_CHECKING:
    from intarsia.matching.service import MatchingService

# An attempt fails only if the recipe changes, or an image is deleted, in the middle of it.
_ATTEMPTS = 4
_PICTURES_AT_ONCE = 8


class Indexer:
    """Shared by all streams."""

    def __init__(self, analyser: Analyser, matching: "MatchingService", cores: Cores) -> None:
        self._analyser, self._matching = analyser, matching
        self._cores = cores

    def process(self, batch: list[Upload]) -> list[IndexResponse]:
        """Answers for all the files, given only once the store has them."""
        answers = self._reindex([upload for upload in batch if upload.reindex])
        pending = [upload for upload in batch if not upload.reindex]
        try:
            for _ in range(_ATTEMPTS):
                if not pending:
                    return answers
                try:
                    pending = self._index(pending, answers)
                except RecipeChanged:
                    continue
            raise RecipeChanged("the collection keeps changing under these files; send them again")
        finally:
            for upload in batch:
                upload.close()

    def _index(self, uploads: list[Upload], answers: list[IndexResponse]) -> list[Upload]:
        """Add answers for the files that are settled, and return those that need another go."""
        recordable = {id(upload) for upload in uploads if _check_place(upload)}
        ids = {upload.image_id for upload in uploads if not upload.problem}
        lookup = self._matching.lookup(LookupRequest(image_ids=ids))
        missing, recipe = set(lookup.missing), lookup.recipes.current
        fresh: dict[str, Record] = {}
        # A model wants large batches; otherwise a few pictures at a time stay in the CPU's cache.
        step = len(uploads) if recipe.HasField("model") else _PICTURES_AT_ONCE
        for start in range(0, len(uploads), step):
            with self._cores.taken():
                fresh |= self._analysed(
                    uploads[start : start + step], missing - fresh.keys(), recipe
                )
        request = WriteRequest()
        outcomes = {}
        for upload in uploads:
            if upload.problem:
                if id(upload) in recordable:
                    request.entries.add(skipped=_skipped(upload))
                continue
            record = fresh.pop(upload.image_id, None)
            outcomes[id(upload)] = (
                IndexResponse.OUTCOME_INDEXED if record else IndexResponse.OUTCOME_KNOWN
            )
            entry = request.entries.add(record=record or Record(image=Image(id=upload.image_id)))
            entry.record.image.locations.append(upload.location)
        written = self._matching.write(request)
        again = []
        for upload in uploads:
            if not upload.problem and upload.image_id in written.missing:
                if upload.file:
                    again.append(upload)
                    continue
                upload.refuse(BadImage("image_id: the collection has no such image"))
            answer = _answer(upload, outcomes.get(id(upload), IndexResponse.OUTCOME_FAILED))
            if not upload.problem and upload.image_id in written.removed:
                answer.outcome = IndexResponse.OUTCOME_REMOVED
                answer.reason = "removed from the collection"
            answers.append(answer)
        return again

    def _analysed(
        self, uploads: list[Upload], missing: set[str], recipe: Recipe
    ) -> dict[str, Record]:
        pictures: dict[str, tuple[Picture, int]] = {}
        for upload in uploads:
            wanted = upload.image_id in missing and upload.image_id not in pictures
            if wanted and (picture := _decoded(upload)):
                pictures[upload.image_id] = picture, upload.size
        if not pictures:
            return {}
        analyses = self._analyser.analyse(
            [picture for picture, _ in pictures.values()], recipe, packed=True
        )
        return {
            image_id: Record(image=facts_of(picture, image_id, size), analysis=analysis)
            for (image_id, (picture, size)), analysis in zip(
                pictures.items(), analyses, strict=True
            )
        }

    def _reindex(self, uploads: list[Upload]) -> list[IndexResponse]:
        if not uploads:
            return []
        recipes = self._matching.get_recipes(GetRecipesRequest())
        ids = [upload.image_id for upload in uploads]
        stored = self._matching.get_records(GetRecordsRequest(image_ids=ids, thumbnail=True))
        thumbnails = {record.image.id: record.analysis.thumbnail for record in stored.records}
        request, pictures = WriteRequest(), []
        with self._cores.taken():
            for upload in uploads:
                picture = _decoded(upload)
                from_thumbnail, upload.problem = picture is None, None
                if upload.image_id not in thumbnails:
                    upload.refuse(BadImage("image_id: the collection has no such image"))
                elif from_thumbnail:
                    upload.file = io.BytesIO(thumbnails[upload.image_id])
                    picture = _decoded(upload)
                if picture and not upload.problem:
                    pictures.append(picture)
                    record = request.entries.add().record
                    record.image.id, record.analysis.from_thumbnail = (
                        upload.image_id,
                        from_thumbnail,
                    )
            recipe = recipes.next if recipes.HasField("next") else recipes.current
            analyses = self._analyser.analyse(pictures, recipe, with_thumbnails=False, packed=True)
        for entry, analysis in zip(request.entries, analyses, strict=True):
            entry.record.analysis.MergeFrom(analysis)
        self._matching.write(request)
        return [_answer(upload, IndexResponse.OUTCOME_INDEXED) for upload in uploads]


def _check_place(upload: Upload) -> bool:
    """Refuse a file with a wrong location. Returns whether a failure can be recorded there."""
    try:
        locations.complete(upload.location, upload.image_id, "location")
        is_id = upload.problem or queries.is_image_id(upload.image_id)
        require(is_id, "image_id", "must be 32 hexadecimal digits")
    except InvalidArgument as problem:
        upload.refuse(problem)
        return False
    return bool(upload.name)


def _decoded(upload: Upload) -> Picture | None:
    if not upload.file:
        return None
    try:
        upload.file.seek(0)
        return decode(upload.file, upload.name)
    except BadImage as problem:
        if isinstance(problem.__context__, MemoryError):
            upload.location.stamp = ""  # Worth another try on a better day.
        # Without its traceback, which would keep the decoder's pixels alive.
        upload.refuse(type(problem)(str(problem)))
        return None


def _skipped(upload: Upload) -> SkippedFile:
    unsupported = isinstance(upload.problem, UnsupportedFile)
    kind = SkippedFile.KIND_UNSUPPORTED if unsupported else SkippedFile.KIND_FAILED
    return SkippedFile(location=upload.location, kind=kind, reason=str(upload.problem))


def _answer(upload: Upload, outcome: IndexResponse.Outcome.ValueType) -> IndexResponse:
    if not upload.problem:
        return IndexResponse(key=upload.key, outcome=outcome, image_id=upload.image_id)
    unsupported = isinstance(upload.problem, UnsupportedFile)
    outcome = IndexResponse.OUTCOME_UNSUPPORTED if unsupported else IndexResponse.OUTCOME_FAILED
    return IndexResponse(key=upload.key, outcome=outcome, reason=str(upload.problem))
