"""Brings the collection in step with folders, reading only what changed."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from intarsia.domain import stamps
from intarsia.domain.locations import is_within, joined, lineage, relative, shown
from intarsia.domain.removals import Bars
from intarsia.rpc.protocols import Catalog
from intarsia.sources.folders import absence, companions, drives, keeping_out
from intarsia.sources.folders.companions import Companions
from intarsia.sources.folders.reconciling import Reconciliation
from intarsia.sources.folders.roots import Root, Roots
from intarsia.sources.folders.walk import Walker
from intarsia.v1.collection_pb2 import Location
from intarsia.workflows import removal
from intarsia.workflows.feeding import File, Report, feed
from intarsia.workflows.glancing import is_bare
from intarsia.workflows.jobs import Job
from intarsia.workflows.known import forget
from intarsia.workflows.local import is_local


@dataclass
class _Difference:
    """How one source's folder differs from what the collection knows."""

    root: Root
    walker: Walker
    beside: dict[bytes, Companions]
    # New paths come first, so that a file renamed over another is still known when its turn comes.
    to_read: list[bytes] = field(default_factory=list)
    # Each with whether it had an image.
    missing: dict[bytes, bool] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.walker.listing.problems) + len(self.to_read)

    def files(self) -> Iterator[File]:
        for path, problem in self.walker.listing.problems.items():
            yield File(self._location(path), error=problem)
        for path in self.to_read:
            yield File(self._location(path), joined(self.root.source.root, path))

    def gone(self) -> list[bytes]:
        """What is still missing now, unless a drive has come or gone since the walk."""
        source = self.root.source
        now = {mount.path: mount.identity for mount in source.mounts} | {b"": self.root.identity}
        swapped = {
            p
            for p, then in now.items()
            if self.missing and then != drives.identity_of(joined(source.root, p))
        }
        # A mount point that is absent for good had its files spared, or all moved elsewhere.
        swapped &= {b"", *self.walker.listing.mounts}
        return [
            path
            for path in self.missing
            if swapped.isdisjoint(lineage(path)) and not self.walker.would_list(path)
        ]

    def _location(self, path: bytes) -> Location:
        source, listing = self.root.source, self.walker.listing
        sidecars, twin = self.beside.get(path, ([], None))
        folder = joined(source.root, os.path.dirname(path))
        return Location(
            facts=companions.facts_in(folder, sidecars) if sidecars else None,
            twin=twin,
            source=source.id,
            path=path,
            address=shown(joined(source.root, path)),
            stamp=listing.stamps.get(path, ""),
            is_link=bool(listing.links) and not listing.links.isdisjoint(lineage(path)),
        )


def sync(
    catalog: Catalog,
    paths: Iterable[bytes],
    job: Job,
    *,
    exclude: Sequence[str] = (),
    own_folders: Sequence[bytes] = (),
    changed: Sequence[bytes] | None = None,
    before_reading: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Index what is new or changed at absolute `paths`, and forget what was deleted.

    Their sources remember `exclude`. With `changed`, only those paths under them are looked at.
    """
    report, roots = Report(), Roots(catalog)
    named = _placed(catalog, roots, paths, exclude, report)
    for source in filter(is_local, roots.sources):
        keeping_out.learn_contents(catalog, source, roots.is_present)
    walkers = {
        name: Walker(root.source.root, Bars(root.source.removals), own_folders)
        for name, root in roots.chosen.items()
    }
    for path, root, scope in named:
        _walk(walkers[root.source.id], root, path, scope, changed, report)
        if not root.identity:
            root.bare = (
                {b"": absence.state_of(root.source.root)}
                if is_bare(root.source.root)
                else root.bare
            )
    scans = [
        (root, Reconciliation(catalog, roots, root, walkers[name].listing, report))
        for name, root in roots.chosen.items()
    ]
    differences = []
    for root, reconciliation in scans:
        reconciliation.run()
        differences.append(_compare(root, walkers[root.source.id], reconciliation, report))
    if expected := sum(map(len, differences)):
        before_reading(report)
        job.expect(expected)
        for file, response in feed(catalog, (f for d in differences for f in d.files())):
            report.outcomes[response.outcome] += 1
            job.answered(file.location, response)
    # Only now, so that a file that moved has its new location before it loses the old.
    for difference in differences:
        forget(catalog, difference.root.source.id, gone := difference.gone())
        report.gone += sum(difference.missing[path] for path in gone)
    for _, reconciliation in scans:
        reconciliation.absorb_copies()
    return report


def exclude(catalog: Catalog, paths: Iterable[bytes], patterns: Sequence[str]) -> int:
    """Have the sources of absolute `paths` remember exclusions. Returns the files that left."""
    _placed(catalog, Roots(catalog), paths, patterns, report := Report())
    return report.gone


def _placed(
    catalog: Catalog, roots: Roots, paths: Iterable[bytes], exclude: Sequence[str], report: Report
) -> list[tuple[bytes, Root, bytes]]:
    """Each path with its source and its scope there."""
    named = []
    for path in sorted(set(paths), key=len):
        if placed := roots.place(path, must_exist=bool(exclude)):
            root, scope = placed
            named.append((path, root, scope))
            folder = os.path.dirname(scope) if os.path.isfile(path) else scope
            report.gone += removal.exclude(catalog, root.source, folder, exclude)
        else:
            report.warn_bare(shown(path), absence.state_of(path))
    return named


def _walk(
    walker: Walker,
    root: Root,
    path: bytes,
    scope: bytes,
    changed: Sequence[bytes] | None,
    report: Report,
) -> None:
    """Walk a path that the user named, and note in the root which scopes that covers."""
    if bar := Bars(root.source.removals).on(scope):
        if changed is None:
            report.warn_removed(shown(path), bar.pattern)
    elif is_bare(path):
        root.bare[scope] = absence.state_of(path)
        report.warn_bare(shown(path), root.bare[scope])
    elif not root.covers(scope):
        scopes = [scope]
        if changed is not None and not root.needs_full_scan:
            names = {path, os.path.realpath(path)}
            parts = [
                relative(part, name) for part in changed for name in names if is_within(part, name)
            ]
            some = sorted(s for part in parts if not walker.leaves_out(s := joined(scope, part)))
            if not any(os.path.islink(joined(root.source.root, part)) for part in some):
                scopes = sorted({_with_companions(root, scope, part) for part in some})
        for part in scopes:
            if not root.covers(part):
                walker.walk(part)
                root.scopes.add(part)


def _with_companions(root: Root, scope: bytes, changed: bytes) -> bytes:
    """A path that changed, or all of its folder if that may have changed another file's facts."""
    whole = joined(root.source.root, changed)
    if changed == scope or os.path.isdir(whole):
        return changed
    stem, names = os.path.splitext(os.path.basename(whole))[0].lower(), []
    with contextlib.suppress(OSError):
        names = [n for n in os.listdir(os.path.dirname(whole)) if n.lower().startswith(stem)]
    return os.path.dirname(changed) if companions.are_among([changed, *names]) else changed


def _compare(root: Root, walker: Walker, reconciled: Reconciliation, report: Report) -> _Difference:
    listing, known = walker.listing, reconciled.known
    difference = _Difference(
        root, walker, companions.attach(root.source.root, listing, root.scopes)
    )
    changed = []
    for path, stamp in listing.stamps.items():
        before = known.pop(path, None)
        if before is None:
            difference.to_read.append(path)
        elif before[0] != stamp and _read_as(before[0]) != _read_as(stamp):
            changed.append(path)
        elif before[1]:
            report.unchanged += 1
        else:
            report.skipped_before += 1
    difference.to_read = sorted(difference.to_read) + sorted(changed)
    absent = {*root.bare, *(part.path for part in reconciled.absent)}
    in_doubt = listing.problems.keys() | absent
    for path, (_, image_id) in known.items():
        if in_doubt.isdisjoint(lineage(path)) or (
            image_id and absence.leads_to_deleted(joined(root.source.root, path))
        ):
            difference.missing[path] = bool(image_id)
    return difference


def _read_as(stamp: str) -> tuple[str, ...]:
    return *stamps.state_in(stamp), stamps.reading_in(stamp)
