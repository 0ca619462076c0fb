"""Holds removals and exclusions to their files, whatever name or link leads to those."""

import itertools
import os
from collections.abc import Callable, Collection, Iterator, Sequence

from intarsia.domain import stamps
from intarsia.domain.limits import MAX_PAGE
from intarsia.domain.locations import is_within, joined, lineage, relative
from intarsia.domain.removals import LANDMARKS, Bars, anchor_of, named_folder
from intarsia.rpc.protocols import Catalog
from intarsia.sources.folders import recognising
from intarsia.sources.folders.finding import Finder
from intarsia.sources.folders.walk import Listing
from intarsia.v1.collection_pb2 import Removal, RemoveImagesRequest, Source
from intarsia.workflows.glancing import files_in, first_files, is_bare
from intarsia.workflows.local import is_local


def barred_files(
    source: Source, listing: Listing, sources: Sequence[Source], own_too: bool
) -> set[bytes]:
    """The listed files that lie, once links are resolved, where any source keeps them out.

    The walk has applied the source's own removals to its own paths, unless `own_too`.
    """
    own = Bars(source.removals if own_too else ())
    barred = set(filter(own.on, listing.stamps)) if own else set()
    keepers = [(s, _real_root(s), Bars(s.removals)) for s in sources if s.removals and is_local(s)]
    for window in (b"", *listing.links) if keepers else ():
        target = os.path.realpath(joined(source.root, window))
        for other, real_root, bars in keepers:
            overlaps = is_within(target, real_root) or is_within(real_root, target)
            if not overlaps or (other.id == source.id and not window):
                continue
            paths = [window] if window in listing.stamps else listing.stamps
            for path in (path for path in paths if is_within(path, window)):
                real = joined(target, relative(path, window))
                if is_within(real, real_root) and bars.on(relative(real, real_root)):
                    barred.add(path)
    return barred


def followed_removals(
    source: Source,
    sources: Sequence[Source],
    finder: Finder,
    known: Collection[bytes],
) -> Iterator[Removal]:
    """A removal for each folder with one that has turned up, renamed or copied, among new files."""
    marked = [(other, r) for other in sources for r in other.removals if r.landmarks]
    for other, removal in marked:
        landmarks = [(at.path, at.stamp) for at in removal.landmarks]
        renamed, copies = finder.new_place(landmarks), finder.places_of_copies(landmarks)
        if not removal.pattern and (copies or renamed is not None):
            # An album may share some pictures with a removed folder, and is not one for that.
            has_left = not _holds_landmarks(other, removal)
            name = os.path.basename(joined(other.root, removal.path))
            renamed = renamed if has_left else None
            copies = {
                place
                for place in copies
                if os.path.basename(joined(source.root, place)) == name
                or (has_left and len(landmarks) > 1)
            }
        for place in sorted(copies if renamed is None else {renamed, *copies}):
            if _is_needed(source, removal, place, known):
                yield Removal(
                    source=source.id,
                    path=place,
                    pattern=removal.pattern,
                    folder=named_folder(removal),
                    id=removal.id,
                    landmarks=removal.landmarks,
                )


def _is_needed(source: Source, removal: Removal, place: bytes, known: Collection[bytes]) -> bool:
    if not removal.pattern:
        return not any(is_within(path, place) for path in known)
    is_name = "/" not in removal.pattern.rstrip("/")
    return not any(
        place in (own.path, anchor_of(own)) or (is_name and is_within(place, own.path))
        for own in source.removals
        if own.pattern == removal.pattern
    )


def renew_landmarks(catalog: Catalog, source: Source, scopes: Collection[bytes]) -> None:
    """Give a removal new landmarks once its old ones have all gone."""
    for removal in source.removals:
        is_scanned = any(scope in scopes for scope in lineage(anchor_of(removal)))
        if is_scanned and not _holds_landmarks(source, removal):
            _mark(catalog, source, removal)


def learn_contents(catalog: Catalog, source: Source, is_present: Callable[[Source], bool]) -> None:
    """Keep out by content the pictures of folders that were removed unseen, as in format 1."""
    for removal in source.removals:
        folder = joined(source.root, removal.path)
        if removal.pattern or removal.landmarks or is_bare(folder) or not is_present(source):
            continue
        ids = (recognising.picture_id_at(joined(folder, at.path)) for at in files_in(folder))
        pictures = filter(None, ids)
        while some := list(itertools.islice(pictures, MAX_PAGE)):
            catalog.remove_images(RemoveImagesRequest(image_ids=some, removal_id=removal.id))
        _mark(catalog, source, removal)


def _mark(catalog: Catalog, source: Source, removal: Removal) -> None:
    if found := first_files(joined(source.root, anchor_of(removal)), LANDMARKS):
        removal.ClearField("landmarks")
        removal.landmarks.extend(found)
        catalog.remove_files(removal)


def _holds_landmarks(source: Source, removal: Removal) -> bool:
    folder = joined(source.root, anchor_of(removal))
    found = ((at.stamp, recognising.stamp_at(joined(folder, at.path))) for at in removal.landmarks)
    return any(stamps.state_in(then) == stamps.state_in(now) for then, now in found)


def _real_root(source: Source) -> bytes:
    return next((m.target for m in source.mounts if not m.path), b"") or os.path.realpath(
        source.root
    )
