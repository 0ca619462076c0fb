"""The Matching service."""

from intarsia import queries
from intarsia.errors import require, require_range
from intarsia.layout import layout_of
from intarsia.limits import MAX_DEPTH, MAX_PAGE
from intarsia.matching import facts, notes, paging, records
from intarsia.matching.collection import CollectionCalls
from intarsia.matching.explain import explained
from intarsia.matching.plan import plan_for
from intarsia.matching.stores.base import Change, fingerprints
from intarsia.v1 import matching_pb2 as pb
from intarsia.v1.query_pb2 import SearchResponse


class MatchingService(CollectionCalls):
    """Implements protos/intarsia/v1/matching.proto."""

    def get_recipes(self, request: pb.GetRecipesRequest) -> pb.Recipes:
        return self._store.recipes()

    def lookup(self, request: pb.LookupRequest) -> pb.LookupResponse:
        require_range(len(request.image_ids), "number of image_ids", 0, MAX_PAGE)
        both, ids = self._store.recipes(), list(request.image_ids)
        known = self._store.having(ids, fingerprints(both)[0])
        unknown = {notes.key(notes.REMOVED, i): i for i in ids if i not in known}
        removed = self._store.get_notes(unknown)
        missing = [image_id for key, image_id in unknown.items() if key not in removed]
        return pb.LookupResponse(missing=missing, recipes=both)

    def write(self, request: pb.WriteRequest) -> pb.WriteResponse:
        require_range(len(request.entries), "number of entries", 0, MAX_PAGE)
        change, puts = Change(), []
        for index, entry in enumerate(request.entries):
            require(entry.WhichOneof("entry"), f"entries[{index}]", "is empty")
            if entry.HasField("record"):
                puts.append(records.to_stored(entry.record, f"entries[{index}].record"))
            else:
                change.notes.append(notes.of_skipped(entry.skipped))
                # Without a stamp the file could not be read, which says nothing against its image.
                if entry.skipped.location.stamp:
                    change.unlink.append(records.place_of(entry.skipped.location))
        removal_keys = [notes.key(notes.REMOVED, put.image.id) for put in puts]
        places = [[records.place_of(at) for at in put.image.locations] for put in puts]
        skipped_keys = [list(map(notes.skipped_key, group)) for group in places]
        noted = self._store.get_notes({*removal_keys, *(k for keys in skipped_keys for k in keys)})
        removed = []
        for put, removal, at, keys in zip(puts, removal_keys, places, skipped_keys, strict=True):
            if removal in noted:
                removed.append(put.image.id)
                change.unlink += at
                change.notes += notes.of_removed_files(put.image)
            else:
                change.puts.append(put)
                change.drop_notes += [key for key in keys if key in noted]
        return pb.WriteResponse(missing=self._store.apply(change), removed=removed)

    def get_records(self, request: pb.GetRecordsRequest) -> pb.GetRecordsResponse:
        require_range(len(request.image_ids), "number of image_ids", 0, MAX_PAGE)
        layout = layout_of(self._store.recipes().current)
        found = self._store.read(request.image_ids, layout.fingerprint, request.thumbnail)
        return pb.GetRecordsResponse(
            records=[
                records.to_record(found[image_id], layout, request.label_map, request.description)
                for image_id in request.image_ids
                if image_id in found
            ]
        )

    def rank(self, request: pb.RankRequest) -> SearchResponse:
        query = request.query
        queries.validate(query)
        plan = plan_for(request, layout_of(request.recipe))
        start = paging.offset_in(query.page_token)
        require_range(start, "page_token", 0, MAX_DEPTH - 1)
        size = min(queries.limit_of(query), MAX_DEPTH - start)
        stop = min(start + size + 1, MAX_DEPTH)
        found = self._store.nearest(plan, facts.conditions_of(query.filter), start, stop)
        hits = explained(plan, found[:size])
        if query.order:
            hits.sort(key=lambda hit: facts.date_sort_key(hit.image, query.order))
        token = str(start + size) if len(found) > size else ""
        return SearchResponse(hits=hits, next_page_token=token)

    def warm_up(self) -> None:
        """Load the kernels and the store's tables, so that the first search is quick."""
        from intarsia.matching import tables

        tables.warm_up()
        self._store.warm_up()

    def check(self) -> None:
        """Raise Unavailable unless the store answers."""
        self._store.recipes()

    def close(self) -> None:
        self._store.close()
