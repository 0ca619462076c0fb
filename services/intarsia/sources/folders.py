"""Brings the collection in step with folders, reading only what changed."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from intarsia import locations
from intarsia.sources.feed import File, Report, feed
from intarsia.sources.jobs import Job
from intarsia.sources.roots import Root, Roots, is_bare, known_files, relative
from intarsia.sources.walk import Listing, Walker, is_within
from intarsia.v1.collection_pb2 import (
    DeleteSourceRequest,
    ForgetFilesRequest,
    Location,
    PutSourceRequest,
)

if TYPE_CHECKING:
    from intarsia.catalog.service import CatalogService

_FORGET_BATCH = 1000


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
        source = self.root.source
        return Location(
            source=source.id,
            path=path,
            address=locations.shown(os.path.join(source.root, path)),
            stamp=self.listing.stamps.get(path, ""),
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
        if not any(is_within(scope, earlier) for earlier in root.scopes):
            root.scopes += _walk(walkers[source.id], root, path, scope, changed, report)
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
    return report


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
    found = len(walker.listing.stamps)
    walker.walk(scope)
    if len(walker.listing.stamps) > found:
        return [scope]
    problem = walker.listing.problems.pop(scope, None)
    state = problem or ("holds no files" if os.path.exists(path) else "is missing")
    report.warnings.append(f"{name} {state}; nothing under it was removed from the collection")
    return []


def _compare(catalog: "CatalogService", root: Root, walker: Walker, report: Report) -> _Difference:
    difference = _Difference(root, walker.listing)
    stamps, problems = walker.listing.stamps, walker.listing.problems
    known = {
        path: (stamp, image_id)
        for scope in root.scopes
        for path, stamp, image_id in known_files(catalog, root.source.id, scope)
    }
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
    for path, (_, image_id) in known.items():
        if not _is_in_doubt(path, problems) or _is_dead_link(root, path, image_id):
            difference.gone.append(path)
            report.gone += bool(image_id)
    return difference


def _is_in_doubt(path: bytes, problems: dict[bytes, str]) -> bool:
    while path and problems:
        if path in problems:
            return True
        path = os.path.dirname(path)
    return False


def _is_dead_link(root: Root, path: bytes, image_id: str) -> bool:
    """Whether a linked file was deleted from a folder that is still there."""
    link = os.path.join(root.source.root, path)
    if not image_id or not os.path.islink(link) or os.path.exists(link):
        return False
    return not is_bare(os.path.dirname(os.path.realpath(link)))


def _forget(catalog: "CatalogService", difference: _Difference) -> None:
    root, listing = difference.root, difference.listing
    for start in range(0, len(difference.gone), _FORGET_BATCH):
        paths = difference.gone[start : start + _FORGET_BATCH]
        catalog.forget_files(ForgetFilesRequest(source=root.source.id, paths=paths))
    if root.has_moved or root.inner:
        catalog.put_source(PutSourceRequest(source=root.source))
    for inner in root.inner:
        scope = relative(inner.root, root.source.root)
        scanned = any(is_within(scope, outer) for outer in root.scopes)
        present = any(is_within(path, scope) for path in listing.stamps)
        readable = not any(
            is_within(path, scope) and os.path.isdir(os.path.join(root.source.root, path))
            for path in listing.problems
        )
        if b"" in inner.removed_paths or (scanned and present and readable):
            catalog.delete_source(DeleteSourceRequest(id=inner.id))
