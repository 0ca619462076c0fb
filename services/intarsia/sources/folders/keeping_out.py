"""Holds removals and exclusions to their files, whatever name or link leads to those."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence

from intarsia.domain import stamps
from intarsia.domain.locations import is_within, joined, lineage, relative
from intarsia.domain.removals import LANDMARKS, Bars
from intarsia.rpc.protocols import Catalog
from intarsia.sources.folders import recognising
from intarsia.sources.folders.walk import Listing
from intarsia.v1.collection_pb2 import Removal, Source
from intarsia.workflows.glancing import first_files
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


def renamed_removals(
    source: Source,
    sources: Sequence[Source],
    new_files: Mapping[tuple[str, ...], bytes],
    known: Collection[bytes],
) -> Iterator[Removal]:
    """A removal for each removed folder that has turned up among a source's new files."""
    for other, removal in ((s, r) for s in sources for r in s.removals if r.landmarks):
        place = recognising.new_place(((at.path, at.stamp) for at in removal.landmarks), new_files)
        if place is None or _holds_landmarks(other, removal):
            continue
        if not any(is_within(path, place) for path in known):
            yield Removal(source=source.id, path=place, id=removal.id, landmarks=removal.landmarks)


def renew_landmarks(catalog: Catalog, source: Source, scopes: Collection[bytes]) -> None:
    """Give a removed folder new landmarks once its old ones have all gone."""
    for removal in source.removals:
        is_scanned = any(scope in scopes for scope in lineage(removal.path))
        if not is_scanned or removal.pattern or _holds_landmarks(source, removal):
            continue
        if found := first_files(joined(source.root, removal.path), LANDMARKS):
            removal.ClearField("landmarks")
            removal.landmarks.extend(found)
            catalog.remove_files(removal)


def _holds_landmarks(source: Source, removal: Removal) -> bool:
    folder = joined(source.root, removal.path)
    found = ((at.stamp, recognising.stamp_at(joined(folder, at.path))) for at in removal.landmarks)
    return any(stamps.state_in(then) == stamps.state_in(now) for then, now in found)


def _real_root(source: Source) -> bytes:
    return next((m.target for m in source.mounts if not m.path), b"") or os.path.realpath(
        source.root
    )
