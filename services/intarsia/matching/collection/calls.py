"""The calls on a collection that Matching and Catalog share. Each change is one transaction."""

import contextlib
from collections.abc import Iterable, Iterator

from intarsia.domain import fields, queries
from intarsia.domain.batches import batched
from intarsia.domain.codes import awaited_keys, layout_of
from intarsia.domain.ids import is_image_id
from intarsia.domain.limits import MAX_DEPTH, MAX_PAGE, MAX_SITES_SHOWN
from intarsia.domain.locations import Place, is_within, place_of
from intarsia.domain.sources import FOLDER
from intarsia.errors import NotFound, require, require_range
from intarsia.matching.collection import activity, exporting, items, page_tokens, recipes
from intarsia.matching.collection.folding import Folding
from intarsia.matching.collection.importing import Import
from intarsia.matching.collection.meeting import put_meeting_first
from intarsia.matching.collection.moving import Mover
from intarsia.matching.collection.removals import Removals
from intarsia.matching.collection.sources import Sources
from intarsia.matching.collection.vectors import list_vectors
from intarsia.matching.collection.vocabulary import Vocabulary
from intarsia.matching.stores import ledger
from intarsia.matching.stores.base import FORMAT_VERSION, RecipeBook, Store, end_of_prefix
from intarsia.matching.stores.facts import Conditions
from intarsia.v1 import collection_pb2 as pb
from intarsia.v1.analysis_pb2 import Recipe


class CollectionCalls:
    """Implements the calls whose messages are in protos/intarsia/v1/collection.proto."""

    def __init__(self, store: Store, book: RecipeBook) -> None:
        self._store, self._book, self._sources = store, book, Sources(store)
        self._removals = Removals(store, self._sources)
        self._mover = Mover(store, self._sources, self._removals)
        self._vocabulary, self._folding = Vocabulary(store), Folding(store)

    def get_status(self, request: pb.GetStatusRequest) -> pb.Status:
        require_range(len(request.sources), "number of sources", 0, MAX_PAGE)
        store = self._store
        # Jobs first: a status that shows none then counts all that they wrote.
        jobs, both = activity.running_jobs(store), store.recipes()
        layout = layout_of(both.current)
        status = pb.Status(
            images=store.count(),
            incomplete=max(map(store.count, layout.deferred_keys), default=0),
            indexing=bool(jobs),
            jobs=jobs,
            failed=store.count_entries(ledger.SKIPPED[pb.SkippedFile.KIND_FAILED]),
            unsupported=store.count_entries(ledger.SKIPPED[pb.SkippedFile.KIND_UNSUPPORTED]),
            recipe=both.current,
            next_recipe=both.next if both.HasField("next") else None,
            postponed_recipe=both.postponed if both.HasField("postponed") else None,
            facets=layout.facets,
            sources=self._sources.all(request.sources),
            store=store.kind,
            format_version=FORMAT_VERSION,
        )
        if len(status.sources) >= MAX_SITES_SHOWN:
            status.more_sites = max(0, store.count_entries(ledger.SOURCES) - len(status.sources))
        by_id = {source.id: source for source in status.sources}
        for removal in self._removals.of_source(None):
            if not removal.lifted and (source := by_id.get(removal.source)):
                source.removals.append(removal)
                source.removed_paths.extend([] if removal.pattern else [removal.path])
        return status

    def list_images(self, request: pb.ListImagesRequest) -> pb.ListImagesResponse:
        queries.require_order(request.order)
        size, after = (
            page_tokens.size_of(request.page_size),
            page_tokens.image_in(request.page_token),
        )
        lacking = awaited_keys(self._store.recipes()) if request.outdated else []
        if request.outdated and not lacking:
            return pb.ListImagesResponse()
        require_range(request.skip, "skip", 0, MAX_DEPTH)
        conditions, order = self._conditions_of(request.filter), request.order or queries.ORDERS[0]
        for passed in batched(range(request.skip)):
            if skipped := self._store.listing(conditions, order, after, len(passed), lacking):
                after = skipped[-1]
        images = self._store.listing(conditions, order, after, size + 1, lacking)
        token = page_tokens.token_after(images[size - 1]) if len(images) > size else ""
        folded = self._folding.second_of_shots(images, conditions) if request.shots else ()
        images = [image for image in images[:size] if image.id not in folded]
        self._sources.mark_images(images)
        for image in images:
            put_meeting_first(self._store, image, conditions)
        total = self._store.count_meeting(conditions) if request.with_total else None
        return pb.ListImagesResponse(images=images, next_page_token=token, total=total)

    def list_fields(self, request: pb.ListFieldsRequest) -> pb.ListFieldsResponse:
        return self._vocabulary.listed(fields.public_in(request))

    def list_vectors(self, request: pb.ListVectorsRequest) -> Iterator[pb.Vectors]:
        return list_vectors(self._store, request)

    def get_item(self, request: pb.ItemRequest) -> pb.Item:
        return items.get(self._store, request.id)

    def patch_item(self, request: pb.PatchItemRequest) -> pb.Item:
        with self._store.transaction():
            return items.patch(self._store, request)

    def delete_item(self, request: pb.ItemRequest) -> pb.Done:
        with self._store.transaction():
            items.delete(self._store, request.id)
        return pb.Done()

    def list_locations(self, request: pb.ListLocationsRequest) -> pb.ListLocationsResponse:
        size, after = (
            page_tokens.size_of(request.page_size),
            page_tokens.place_in(request.page_token),
        )
        found = self._store.locations(request.image_id, after, size + 1)
        if not found and not after:
            raise NotFound(f"image_id: there is no image {request.image_id[:40]!r}")
        self._sources.mark_away(found)
        token = page_tokens.token_at(place_of(found[size - 1])) if len(found) > size else ""
        return pb.ListLocationsResponse(locations=found[:size], next_page_token=token)

    def list_files(self, request: pb.ListFilesRequest) -> Iterator[pb.ListFilesResponse]:
        for batch in filter(None, self._store.files(request.source, request.prefix)):
            paths, stamps, image_ids = zip(*batch, strict=True)
            yield pb.ListFilesResponse(paths=paths, stamps=stamps, image_ids=image_ids)
        prefix = ledger.skipped_key(Place(request.source, request.prefix))
        for group in ledger.SKIPPED.values():
            for found in ledger.batches(self._store, group, prefix):
                skipped = [pb.SkippedFile.FromString(entry.value).location for entry in found]
                yield pb.ListFilesResponse(
                    paths=[location.path for location in skipped],
                    stamps=[location.stamp for location in skipped],
                    image_ids=[""] * len(skipped),
                )

    def list_skipped(self, request: pb.ListSkippedRequest) -> pb.ListSkippedResponse:
        kind = request.kind or pb.SkippedFile.KIND_FAILED
        require(kind in ledger.SKIPPED, "kind", "is unknown")
        size = page_tokens.size_of(request.page_size)
        start = page_tokens.position_in(request.page_token)
        found = self._store.list_entries(ledger.SKIPPED[kind], start, end_of_prefix(b""), size + 1)
        return pb.ListSkippedResponse(
            files=[pb.SkippedFile.FromString(entry.value) for entry in found[:size]],
            next_page_token=page_tokens.token_for(found[size].key) if len(found) > size else "",
        )

    def forget_files(self, request: pb.ForgetFilesRequest) -> pb.Done:
        with self._changing():
            self._sources.forget(request.source, request.paths)
        return pb.Done()

    def forget_away(self, request: pb.ForgetAwayRequest) -> pb.Removed:
        removed = pb.Removed()
        with self._changing():
            for source in self._sources.all():
                if source.away and request.source in ("", source.id):
                    removed.addresses.extend(self._sources.forget_away(source, request.path))
                    has_files = any(self._sources.files_under(source.id, b""))
                    if not has_files and not self._removals.bars(source.id):
                        self._sources.delete(source.id)
        return removed

    def remove_images(self, request: pb.RemoveImagesRequest) -> pb.Removed:
        require_range(len(request.image_ids), "number of image_ids", 1, MAX_PAGE)
        ids = list(request.image_ids)
        with self._changing():
            if request.removal_id:
                require(all(map(is_image_id, ids)), "image_ids", "must be ids of images")
                self._removals.keep_out(dict.fromkeys(ids, request.removal_id))
                return pb.Removed()
            stored, removed = self._store.having(ids), self._removals.removed_images(ids)
            for image_id in set(ids) - stored - removed:
                if not (request.undo and self._removals.is_recorded(pb.Removal(image_id=image_id))):
                    raise NotFound(f"image_ids: there is no image {image_id[:40]!r}")
            if request.undo:
                self._removals.restore_images(removed)
                return pb.Removed()
            items.require_none_on(self._store, ids)
            return self._counted(self._removals.remove_images(ids))

    def remove_files(self, request: pb.Removal) -> pb.Removed:
        require(not request.image_id, "image_id", "belongs in RemoveImages")
        with self._changing():
            self._sources.get(request.source, "source")
            if request.lifted:
                self._removals.lift(request)
                return pb.Removed()
            return self._counted(self._removals.remove_files(request))

    def _counted(self, removed: pb.Removed) -> pb.Removed:
        if removed.addresses:
            self._sources.recount_away()
        return removed

    def put_source(self, request: pb.PutSourceRequest) -> pb.Done:
        source = request.source
        with self._changing():
            stored = self._sources.find(source.id)
            if stored and request.scopes:
                _keep_outside(source, stored, list(request.scopes))
            if stored and source.kind == FOLDER and stored.root != source.root:
                self._mover.readdress(source)
            self._sources.save(source)
            for removal in (ledger.folder_removal(source.id, p) for p in source.removed_paths):
                if not self._removals.is_recorded(removal):
                    self._removals.remove_files(removal)
        return pb.Done()

    def move_files(self, request: pb.MoveFilesRequest) -> pb.Done:
        require(request.source != request.to_source, "to_source", "must be another source")
        with self._changing():
            target = self._sources.get(request.to_source, "to_source")
            if self._sources.find(request.source):
                self._mover.move(
                    Place(request.source, request.path),
                    target,
                    request.to_path,
                    marks=request.to_marks,
                )
        return pb.Done()

    def delete_source(self, request: pb.DeleteSourceRequest) -> pb.Done:
        with self._changing():
            self._sources.delete(request.id)
        return pb.Done()

    def report_progress(self, request: pb.ReportProgressRequest) -> pb.Done:
        activity.report_progress(self._store, request)
        return pb.Done()

    def end_sessions(self, request: pb.Sessions) -> pb.Sessions:
        return activity.end_sessions(self._store, request)

    def set_recipe(self, request: pb.SetRecipeRequest) -> pb.Done:
        recipes.set_recipe(self._store, self._book, request)
        return pb.Done()

    def export(self, request: pb.ExportRequest) -> Iterator[pb.BackupItem]:
        return exporting.export_items(self._store)

    def import_(self, backup: Iterable[pb.BackupItem]) -> pb.ImportResponse:
        def adopt(recipe: Recipe) -> Recipe:
            return recipes.set_recipe(self._store, self._book, pb.SetRecipeRequest(recipe=recipe))

        images = Import(self._store, self._sources, self._removals).run(backup, adopt)
        self._sources.refresh_soon()
        return pb.ImportResponse(images=images)

    def _conditions_of(self, given: pb.Filter) -> Conditions:
        conditions = self._sources.conditions_of(given)
        self._vocabulary.require_known(conditions.clauses, fields.public_in(given))
        return conditions

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            with self._store.transaction():
                yield
        finally:
            self._sources.refresh_soon()


def _keep_outside(source: pb.Source, stored: pb.Source, scopes: list[bytes]) -> None:
    """Give a source its stored mounts and absences, except under the scopes."""
    for field in ("mounts", "away"):
        given, known = getattr(source, field), getattr(stored, field)
        outside = (p for p in known if not any(is_within(p.path, scope) for scope in scopes))
        parts = {part.path: part for part in (*outside, *given)}
        source.ClearField(field)
        getattr(source, field).extend(parts[path] for path in sorted(parts))
