"""The calls on a collection that Matching and Catalog share."""

import itertools
import time
from collections.abc import Iterable, Iterator

from intarsia import locations, queries, recipes
from intarsia.errors import FailedPrecondition, NotFound, require, require_range
from intarsia.layout import layout_of
from intarsia.limits import MAX_LOCATION_BYTES, MAX_PAGE
from intarsia.matching import facts, notes, paging, transfer
from intarsia.matching.copies import CopyFinder
from intarsia.matching.stores.base import (
    FORMAT_VERSION,
    Change,
    Place,
    Store,
    end_of_prefix,
    fingerprints,
)
from intarsia.v1 import collection_pb2 as pb
from intarsia.v1.matching_pb2 import Recipes

_JOB_SILENCE_SECONDS = 15


class CollectionCalls:
    """Implements the calls whose messages are in protos/intarsia/v1/collection.proto."""

    def __init__(self, store: Store) -> None:
        self._store, self._copies = store, CopyFinder(store)

    def get_status(self, request: pb.GetStatusRequest) -> pb.Status:
        store = self._store
        # Jobs first: a status that shows none then counts all that they wrote.
        jobs = [job for job in self._jobs() if _is_running(job)]
        both = store.recipes()
        return pb.Status(
            images=store.count(),
            indexing=bool(jobs),
            jobs=jobs,
            failed=store.count_notes(notes.SKIPPED[pb.SkippedFile.KIND_FAILED]),
            unsupported=store.count_notes(notes.SKIPPED[pb.SkippedFile.KIND_UNSUPPORTED]),
            recipe=both.current,
            next_recipe=both.next if both.HasField("next") else None,
            facets=layout_of(both.current).facets,
            sources=map(pb.Source.FromString, notes.values(store, notes.SOURCES)),
            store=store.kind,
            format_version=FORMAT_VERSION,
        )

    def list_images(self, request: pb.ListImagesRequest) -> pb.ListImagesResponse:
        queries.require_order(request.order)
        size = paging.size_of(request.page_size)
        images = self._store.listing(
            facts.conditions_of(request.filter),
            request.order or queries.ORDERS[0],
            paging.image_in(request.page_token),
            size + 1,
            fingerprints(self._store.recipes())[-1] if request.outdated else "",
        )
        token = paging.token_after(images[size - 1]) if len(images) > size else ""
        return pb.ListImagesResponse(images=images[:size], next_page_token=token)

    def list_files(self, request: pb.ListFilesRequest) -> Iterator[pb.ListFilesResponse]:
        for batch in self._store.files(request.source, request.prefix):
            paths, stamps, image_ids = zip(*batch, strict=True)
            yield pb.ListFilesResponse(paths=paths, stamps=stamps, image_ids=image_ids)
        prefix = notes.skipped_key(Place(request.source, request.prefix))
        for group in notes.SKIPPED.values():
            for found in notes.batches(self._store, group, prefix):
                skipped = [pb.SkippedFile.FromString(note.value).location for note in found]
                yield pb.ListFilesResponse(
                    paths=[location.path for location in skipped],
                    stamps=[location.stamp for location in skipped],
                    image_ids=[""] * len(skipped),
                )

    def list_skipped(self, request: pb.ListSkippedRequest) -> pb.ListSkippedResponse:
        kind = request.kind or pb.SkippedFile.KIND_FAILED
        require(kind in notes.SKIPPED, "kind", "is unknown")
        size = paging.size_of(request.page_size)
        start = paging.position_in(request.page_token)
        found = self._store.list_notes(notes.SKIPPED[kind], start, end_of_prefix(b""), size + 1)
        return pb.ListSkippedResponse(
            files=[pb.SkippedFile.FromString(note.value) for note in found[:size]],
            next_page_token=paging.token_for(found[size].key) if len(found) > size else "",
        )

    def forget_files(self, request: pb.ForgetFilesRequest) -> pb.Done:
        for start in range(0, len(request.paths), MAX_PAGE):
            places = [Place(request.source, p) for p in request.paths[start : start + MAX_PAGE]]
            noted = self._store.get_notes([notes.skipped_key(place) for place in places])
            self._store.apply(Change(unlink=places, drop_notes=list(noted)))
        return pb.Done()

    def remove_images(self, request: pb.RemoveImagesRequest) -> pb.Done:
        require_range(len(request.image_ids), "number of image_ids", 1, MAX_PAGE)
        ids = list(request.image_ids)
        removals = self._store.get_notes([notes.key(notes.REMOVED, i) for i in ids])
        stored = self._store.read(ids, "", thumbnail=False)
        for image_id in ids:
            if image_id not in stored and notes.key(notes.REMOVED, image_id) not in removals:
                raise NotFound(f"image_ids: there is no image {image_id!r}")
        if request.undo:
            group = notes.SKIPPED[pb.SkippedFile.KIND_REMOVED]
            files = [
                note.key
                for note in itertools.chain.from_iterable(notes.batches(self._store, group))
                if pb.SkippedFile.FromString(note.value).image_id in ids
            ]
            self._store.apply(Change(drop_notes=[*files, *removals]))
        else:
            kept_out = [n for s in stored.values() for n in notes.of_removed_files(s.image)]
            self._store.apply(Change(delete=ids, notes=[*map(notes.of_removal, ids), *kept_out]))
        return pb.Done()

    def put_source(self, request: pb.PutSourceRequest) -> pb.Done:
        locations.require_source_id(request.source.id, "source.id")
        require_range(request.source.ByteSize(), "size of source", 0, 16 * MAX_LOCATION_BYTES)
        self._store.apply(Change(notes=[notes.of_source(request.source)]))
        return pb.Done()

    def delete_source(self, request: pb.DeleteSourceRequest) -> pb.Done:
        for files in self.list_files(pb.ListFilesRequest(source=request.id)):
            self.forget_files(pb.ForgetFilesRequest(source=request.id, paths=files.paths))
        self._store.apply(Change(drop_notes=[notes.key(notes.SOURCES, request.id)]))
        return pb.Done()

    def report_progress(self, request: pb.ReportProgressRequest) -> pb.Done:
        progress = request.progress
        require_range(progress.ByteSize(), "size of progress", 1, 1000)
        if request.finished:
            ended = [progress, *(job for job in self._jobs() if not _is_running(job))]
            self._store.apply(Change(drop_notes=[notes.key(notes.JOBS, job.id) for job in ended]))
        else:
            progress.updated.GetCurrentTime()
            self._store.apply(Change(notes=[notes.of_job(progress)]))
        return pb.Done()

    def set_recipe(self, request: pb.SetRecipeRequest) -> pb.Done:
        recipe, both = layout_of(request.recipe).recipe, self._store.recipes()
        wanted = Recipes(current=recipe)
        if recipe == both.current:
            # Beginning a reindex to the current recipe calls off an unfinished one.
            wanted = wanted if request.step else both
        elif self._store.count():
            if request.step == pb.SetRecipeRequest.STEP_BEGIN:
                wanted = Recipes(current=both.current, next=recipe)
            elif request.step != pb.SetRecipeRequest.STEP_FINISH:
                raise FailedPrecondition(
                    f"recipe: the collection uses ({recipes.summary(both.current)}), not "
                    f"({recipes.summary(recipe)}); change it with `intarsia reindex`"
                )
        if wanted != both:
            self._store.set_recipes(both, wanted)
        return pb.Done()

    def export(self, request: pb.ExportRequest) -> Iterator[pb.BackupItem]:
        return transfer.export_items(self._store)

    def import_(self, items: Iterable[pb.BackupItem]) -> pb.ImportResponse:
        return pb.ImportResponse(images=transfer.import_items(self._store, items, self.set_recipe))

    def find_duplicates(self, request: pb.FindDuplicatesRequest) -> pb.FindDuplicatesResponse:
        return self._copies.page(request)

    def _jobs(self) -> list[pb.Progress]:
        return list(map(pb.Progress.FromString, notes.values(self._store, notes.JOBS)))


def _is_running(job: pb.Progress) -> bool:
    return time.time() - job.updated.ToSeconds() < _JOB_SILENCE_SECONDS
