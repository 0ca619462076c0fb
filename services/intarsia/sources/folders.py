"""Brings the collection in step with folders, reading only what changed."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from intarsia import locations
from intarsia.locations import is_within
from intarsia.sources.feed import File, Report, feed
from intarsia.sources.jobs import Job
from intarsia.sources.roots import Root, Roots, forget, is_bare, known_files, relative
from intarsia.sources.walk import Listing, Walker, lineage
from intarsia.v1.collection_pb2 import (
    DeleteSourceRequest,
    Location,
    PutSourceRequest,
)

if TYPE_CHECKING:
    from intarsia.catalog.service import CatalogService


@dataclass(frozen=True)
class ScanRules:
    """What scans leave out, besides hidden files and clutter."""

    # Glob patterns, matched against names and paths.
    exclude: Sequence[str] = ()
    own_folders: Sequence[bytes] = ()


@dataclass
class _Difference:
    """How one source's folder differs from what the collection knows."""

    root: Root
    listing: Listing
    # New paths come first, so that a file renamed over another is still known when its turn comes.
    to_read: list[bytes] = field(default_factory=list)
    to_relink: dict[bytes, str] = field(default_factory=dict)
    gone: list[bytes] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.listing.problems) + len(self.to_relink) + len(self.to_read)

    def files(self) -> Iterator[File]:
        for path, problem in self.listing.problems.items():
            yield File(self._location(path), error=problem)
        for path, image_id in self.to_relink.items():
            yield File(self._location(path), image_id=image_id)
        for path in self.to_read:
            yield File(self._location(path), os.path.join(self.root.source.root, path))

    def _location(self, path: bytes) -> Location:
        source, links = self.root.source, self.listing.links
        return Location(
            source=source.id,
            path=path,
            address=locations.shown(os.path.join(source.root, path)),
            stamp=self.listing.stamps.get(path, ""),
            is_link=bool(links) and not links.isdisjoint(lineage(path)),
        )


def sync(
    catalog: "CatalogService",
    paths: Iterable[bytes],
    rules: ScanRules,
    job: Job,
    changed: Sequence[bytes] | None = None,
) -> Report:
    """Index what is new or changed at absolute `paths`, and forget what is gone.

    With `changed`, only those paths under them are looked at.
    """
    report, roots = Report(), Roots(catalog)
    walkers: dict[str, Walker] = {}
    for path in sorted(set(paths), key=len):
        root, scope = roots.add(path)
        source = root.source
        if source.id not in walkers:
            walkers[source.id] = Walker(
                source.root, rules.exclude, source.removed_paths, rules.own_folders
            )
        if not root.covers(scope):
            root.scopes.update(_walk(walkers[source.id], root, path, scope, changed, report))
        elif not os.path.isfile(path) and is_bare(path):
            root.bare.add(scope)
            report.warn(_nothing_removed(path, None))
    differences = [
        _compare(catalog, root, walkers[root.source.id], report)
        for root in roots.all()
        if root.scopes
    ]
    for difference in differences:
        if difference.root.is_new:
            catalog.put_source(PutSourceRequest(source=difference.root.source))
    if expected := sum(map(len, differences)):
        job.expect(expected)
        for file, response in feed(catalog, (f for d in differences for f in d.files())):
            report.outcomes[response.outcome] += 1
            job.answered(file.location, response)
    # Only now, so that a file that moved has its new location before it loses the old.
    for difference in differences:
        _forget(catalog, difference)
    # A folder may have been removed while this scan was still adding its files.
    for source in (root.source for root in Roots(catalog).all() if root.source.id in walkers):
        for removed in source.removed_paths:
            forget(
                catalog, source.id, [file[0] for file in known_files(catalog, source.id, removed)]
            )
    return report


def _nothing_removed(path: bytes, problem: str | None) -> str:
    state = problem or ("holds no files" if os.path.exists(path) else "is missing")
    return f"{locations.shown(path)} {state}; nothing under it was removed from the collection"


def _walk(
    walker: Walker,
    root: Root,
    path: bytes,
    scope: bytes,
    changed: Sequence[bytes] | None,
    report: Report,
) -> list[bytes]:
    """Walk a path that the user named, and return the scopes whose listing can be trusted."""
    name = locations.shown(path)
    if any(is_within(scope, removed) for removed in root.source.removed_paths):
        if changed is None:
            report.warnings.append(f"{name} was removed; `intarsia remove --undo` lets it back in")
        return []
    if changed is not None and not root.is_new and not root.has_moved and not is_bare(path):
        parts = [relative(part, path) for part in changed if is_within(part, path)]
        scopes = [os.path.join(scope, p).rstrip(b"/") for p in parts if not walker.leaves_out(p)]
        if not any(os.path.islink(os.path.join(root.source.root, part)) for part in scopes):
            for part in sorted(scopes):
                walker.walk(part)
            return scopes
    found = len(walker.listing.stamps) + walker.listing.excluded
    walker.walk(scope)
    if len(walker.listing.stamps) + walker.listing.excluded > found:
        return [scope]
    root.bare.add(scope)
    report.warn(_nothing_removed(path, walker.listing.problems.pop(scope, None)))
    return []


def _compare(catalog: "CatalogService", root: Root, walker: Walker, report: Report) -> _Difference:
    difference = _Difference(root, walker.listing)
    stamps, problems = walker.listing.stamps, walker.listing.problems
    known: dict[bytes, tuple[str, str]] = {}
    for scope in [b""] if root.has_moved else root.scopes:
        for path, stamp, image_id in known_files(catalog, root.source.id, scope):
            # A file that could not be read has two entries: its image, and the failure.
            known[path] = stamp, image_id or known.get(path, ("", ""))[1]
    changed = []
    for path, stamp in stamps.items():
        before = known.pop(path, None)
        if before is None:
            difference.to_read.append(path)
        elif before[0] != stamp or (root.has_moved and not before[1]):
            changed.append(path)
        elif root.has_moved:
            difference.to_relink[path] = before[1]
        elif before[1]:
            report.unchanged += 1
        else:
            report.skipped_before += 1
    difference.to_read = sorted(difference.to_read) + sorted(changed)
    in_doubt = problems.keys() | root.bare
    for path, (stamp, image_id) in known.items():
        if not root.covers(path):
            if image_id:
                difference.to_relink[path], stamps[path] = image_id, stamp
        elif in_doubt.isdisjoint(lineage(path)) or _is_dead_link(root, path, image_id):
            difference.gone.append(path)
            report.gone += bool(image_id)
    return difference


def _is_dead_link(root: Root, path: bytes, image_id: str) -> bool:
    """Whether a linked file was deleted from a folder that is still there."""
    link = os.path.join(root.source.root, path)
    if not image_id or not os.path.islink(link) or os.path.exists(link):
        return False
    return not is_bare(os.path.dirname(os.path.realpath(link)))


def _forget(catalog: "CatalogService", difference: _Difference) -> None:
    root, listing = difference.root, difference.listing
    forget(catalog, root.source.id, difference.gone)
    if root.has_moved or root.inner:
        catalog.put_source(PutSourceRequest(source=root.source))
    for inner in root.inner or ():
        scope = relative(inner.root, root.source.root)
        present = root.covers(scope) and any(is_within(path, scope) for path in listing.stamps)
        readable = not any(
            is_within(path, scope) and os.path.isdir(os.path.join(root.source.root, path))
            for path in listing.problems
        )
        if b"" in inner.removed_paths or (present and readable):
            catalog.delete_source(DeleteSourceRequest(id=inner.id))
