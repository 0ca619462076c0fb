"""Takes a batch of files into the collection, analysing only what it does not hold."""

from intarsia.catalog.analysis import Analyser, image_of
from intarsia.catalog.completing import completions
from intarsia.catalog.rereading import reread
from intarsia.catalog.sharing import Cores
from intarsia.catalog.uploads import Upload
from intarsia.domain import locations
from intarsia.domain.ids import is_image_id
from intarsia.errors import InvalidArgument, RecipeChanged, require
from intarsia.imaging.decode import Decoded
from intarsia.imaging.formats import DECODER, BadImage, UnsupportedFile
from intarsia.rpc.protocols import Matching
from intarsia.v1.analysis_pb2 import Recipe
from intarsia.v1.catalog_pb2 import IndexResponse
from intarsia.v1.collection_pb2 import Image, Record, SkippedFile
from intarsia.v1.matching_pb2 import (
    LookupRequest,
    WriteRequest,
)

# An attempt fails only if the recipe changes, or an image is deleted, in the middle of it.
_ATTEMPTS = 4
_PICTURES_AT_ONCE = 8


class Indexer:
    """Shared by all streams."""

    def __init__(self, analyser: Analyser, matching: Matching, cores: Cores) -> None:
        self._analyser, self._matching = analyser, matching
        self._cores = cores

    def process(self, batch: list[Upload]) -> list[IndexResponse]:
        """Answers for all the files, given only once the store has them."""
        pending = [upload for upload in batch if not upload.reindex]
        try:
            answers = self._complete([upload for upload in batch if upload.reindex])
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
        recordable = {upload for upload in uploads if _check_place(upload)}
        ids = {upload.image_id for upload in uploads if not upload.problem}
        lookup = self._matching.lookup(LookupRequest(image_ids=ids, decoder=DECODER))
        missing, outdated, recipe = (
            set(lookup.missing),
            set(lookup.outdated),
            lookup.recipes.current,
        )
        fresh: dict[str, Record] = {}
        # A few pictures at a time stay in the processor's cache.
        for start in range(0, len(uploads), _PICTURES_AT_ONCE):
            with self._cores.taken():
                some = uploads[start : start + _PICTURES_AT_ONCE]
                fresh |= self._analysed(some, missing - fresh.keys(), recipe)
                fresh |= reread(
                    some, outdated - fresh.keys(), recipe, self._analyser, self._matching
                )
        request, entry_of = WriteRequest(), {}
        for upload in uploads:
            if not upload.problem:
                entry_of[upload] = len(request.entries)
                replaces = upload.image_id in outdated and upload.image_id in fresh
                record = fresh.pop(upload.image_id, None) or Record(image=Image(id=upload.image_id))
                entry = request.entries.add(record=record, replaces=replaces)
                entry.record.image.locations.append(upload.location)
            elif upload in recordable:
                request.entries.add(skipped=_skipped(upload))
        written = self._matching.write(request)
        again, added = [], set(written.added)
        for upload in uploads:
            is_out = (
                upload.image_id in written.removed or entry_of.get(upload, -1) in written.barred
            )
            if not upload.problem and not is_out and upload.image_id in written.missing:
                if upload.file:
                    again.append(upload)
                    continue
                upload.refuse(BadImage("image_id: the collection has no such image"))
            answer = _answer(upload, IndexResponse.OUTCOME_KNOWN)
            if not upload.problem and is_out:
                answer.outcome = IndexResponse.OUTCOME_REMOVED
                answer.reason = "removed from the collection"
            elif not upload.problem and upload.image_id in added:
                # Only the store knows which of several identical files came first.
                answer.outcome = IndexResponse.OUTCOME_INDEXED
                added.remove(upload.image_id)
            answers.append(answer)
        return again

    def _analysed(
        self, uploads: list[Upload], missing: set[str], recipe: Recipe
    ) -> dict[str, Record]:
        pictures: dict[str, tuple[Decoded, int]] = {}
        for upload in uploads:
            wanted = upload.image_id in missing and upload.image_id not in pictures
            if wanted and (picture := upload.decoded()):
                pictures[upload.image_id] = picture, upload.size
        if not pictures:
            return {}
        analyses = self._analyser.analyse(
            [picture for picture, _ in pictures.values()], recipe, packed=True
        )
        return {
            image_id: Record(image=image_of(picture, image_id, size), analysis=analysis)
            for (image_id, (picture, size)), analysis in zip(
                pictures.items(), analyses, strict=True
            )
        }

    def _complete(self, uploads: list[Upload]) -> list[IndexResponse]:
        for start in range(0, len(uploads), _PICTURES_AT_ONCE):
            with self._cores.taken():
                some = uploads[start : start + _PICTURES_AT_ONCE]
                request = completions(some, self._analyser, self._matching)
            self._matching.write(request)
        return [_answer(upload, IndexResponse.OUTCOME_INDEXED) for upload in uploads]


def _check_place(upload: Upload) -> bool:
    """Refuse a file with a wrong location. Returns whether a failure can be recorded there."""
    try:
        locations.complete(upload.location, upload.image_id, "location")
        is_id = upload.problem or is_image_id(upload.image_id)
        require(is_id, "image_id", "must be 32 hexadecimal digits")
    except InvalidArgument as problem:
        upload.refuse(problem)
        return False
    # An item whose new picture is refused keeps its old one.
    return bool(upload.name) and not upload.location.item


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
