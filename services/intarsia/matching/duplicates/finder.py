"""Finds a store's duplicates, and keeps the answer while its images stay the same."""

import threading

import numpy as np

from intarsia.domain import context
from intarsia.domain.codes import layout_of
from intarsia.domain.features import SIGNATURE
from intarsia.domain.limits import MAX_PAGE
from intarsia.matching.collection import page_tokens
from intarsia.matching.collection.sources import Sources
from intarsia.matching.stores import facts
from intarsia.matching.stores.base import Store
from intarsia.v1.collection_pb2 import (
    DuplicateGroup,
    FindDuplicatesRequest,
    FindDuplicatesResponse,
    Image,
)


class DuplicateFinder:
    """Answers FindDuplicates. One search for them runs at a time."""

    def __init__(self, store: Store, sources: Sources) -> None:
        self._store, self._sources = store, sources
        self._lock = threading.Lock()
        self._searched: int | None = None
        self._groups: list[list[str]] = []

    def page(self, request: FindDuplicatesRequest) -> FindDuplicatesResponse:
        start, size = (
            page_tokens.offset_in(request.page_token),
            page_tokens.size_of(request.page_size),
        )
        with self._lock:
            context.seconds_left(1)  # Its time may have run out while it waited.
            groups = self._current_groups()
        grouped = {image_id for group in groups for image_id in group}
        groups = groups + [[i] for i in sorted(set(self._store.with_copies()) - grouped)]
        shown = groups[start : start + size]
        ids = [image_id for group in shown for image_id in group]
        images = {
            image_id: stored.image
            for at in range(0, len(ids), MAX_PAGE)
            for image_id, stored in self._store.read(ids[at : at + MAX_PAGE]).items()
        }
        self._sources.mark_images(images.values())
        files = {i: image for i, image in images.items() if _keep_only_files(image)}
        members = ([files[i] for i in group if i in files] for group in shown)
        return FindDuplicatesResponse(
            groups=[
                DuplicateGroup(images=sorted(found, key=_best_first))
                for found in members
                if sum(image.location_count for image in found) > 1
            ],
            next_page_token=str(start + size) if start + size < len(groups) else "",
        )

    def _current_groups(self) -> list[list[str]]:
        from intarsia.matching.duplicates.grouping import groups_of_duplicates

        layout = layout_of(self._store.recipes().current)
        batches = self._store.all_parts(layout.pieces[SIGNATURE][0].key)
        rows = sorted(row for batch in batches for row in batch)
        ids = [image_id for image_id, _ in rows]
        if (searched := hash(tuple(ids))) != self._searched:

            def thumbnail(index: int) -> bytes:
                found = self._store.read([ids[index]], thumbnail=True)
                return found[ids[index]].thumbnail if found else b""

            codes = np.frombuffer(b"".join(codes for _, codes in rows), np.uint8)
            groups = groups_of_duplicates(
                np.multiply(codes, layout.whole.specs[SIGNATURE].step[0], dtype=np.float32),
                thumbnail,
            )
            by_size = sorted(groups, key=lambda group: (-len(group), group[0]))
            self._groups, self._searched = [[ids[i] for i in group] for group in by_size], searched
        return self._groups


def _keep_only_files(image: Image) -> bool:
    """Whoever deletes a "copy" of a link, or of a file that is away, may have lost the picture."""
    files = facts.separate_files(image)
    image.location_count -= len(image.locations) - len(files)
    image.ClearField("locations")
    image.locations.extend(files)
    return bool(files)


def _best_first(image: Image) -> tuple[int, int, str]:
    return -image.width * image.height, -image.file_size, image.id
