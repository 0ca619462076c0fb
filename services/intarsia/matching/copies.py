"""Finds a store's duplicates, and keeps the answer while its images stay the same."""

import threading

import numpy as np

from intarsia.features import SIGNATURE
from intarsia.layout import layout_of
from intarsia.limits import MAX_PAGE
from intarsia.matching import facts, paging
from intarsia.matching.stores.base import Store
from intarsia.v1.collection_pb2 import (
    DuplicateGroup,
    FindDuplicatesRequest,
    FindDuplicatesResponse,
    Image,
)


class CopyFinder:
    """Answers FindDuplicates. One search for copies runs at a time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._searched: int | None = None
        self._groups: list[list[str]] = []

    def page(self, request: FindDuplicatesRequest) -> FindDuplicatesResponse:
        start, size = paging.offset_in(request.page_token), paging.size_of(request.page_size)
        with self._lock:
            groups = self._current_groups()
        grouped = {image_id for group in groups for image_id in group}
        groups = groups + [[i] for i in sorted(set(self._store.with_copies()) - grouped)]
        shown = groups[start : start + size]
        ids = [image_id for group in shown for image_id in group]
        images = {
            image_id: _without_links(stored.image)
            for at in range(0, len(ids), MAX_PAGE)
            for image_id, stored in self._store.read(ids[at : at + MAX_PAGE], "", False).items()
        }
        members = ([images[i] for i in group if i in images] for group in shown)
        return FindDuplicatesResponse(
            groups=[
                DuplicateGroup(images=sorted(found, key=_best_first)) for found in members if found
            ],
            next_page_token=str(start + size) if start + size < len(groups) else "",
        )

    def _current_groups(self) -> list[list[str]]:
        from intarsia.matching.duplicates import groups_of_copies

        layout = layout_of(self._store.recipes().current)
        batches = self._store.all_codes(layout.fingerprint, layout.span(SIGNATURE.name))
        rows = sorted(row for batch in batches for row in batch)
        ids = [image_id for image_id, _ in rows]
        if (searched := hash(tuple(ids))) != self._searched:

            def thumbnail(index: int) -> bytes:
                found = self._store.read([ids[index]], "", thumbnail=True)
                return found[ids[index]].thumbnail if found else b""

            codes = np.frombuffer(b"".join(codes for _, codes in rows), np.uint8)
            groups = groups_of_copies(
                np.multiply(codes, SIGNATURE.step, dtype=np.float32), thumbnail
            )
            by_size = sorted(groups, key=lambda group: (-len(group), group[0]))
            self._groups, self._searched = [[ids[i] for i in group] for group in by_size], searched
        return self._groups


def _without_links(image: Image) -> Image:
    """Whoever deletes the "copy" that a link leads to has lost the picture."""
    files = facts.separate_files(image)
    image.ClearField("locations")
    image.locations.extend(files)
    return image


def _best_first(image: Image) -> tuple[int, int, str]:
    return -image.width * image.height, -image.file_size, image.id
