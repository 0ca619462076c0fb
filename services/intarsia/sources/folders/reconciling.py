"""Before a scan reads any file: settles which sources lie in the folder, and what is away."""

import os
from collections.abc import Iterable, Mapping

from intarsia.domain import stamps
from intarsia.domain.locations import is_within, joined, lineage, relative, shown
from intarsia.domain.sources import DISPLACED, is_away
from intarsia.rpc.protocols import Catalog
from intarsia.sources.folders import absence, drives, keeping_out, recognising
from intarsia.sources.folders.absence import Absence
from intarsia.sources.folders.finding import Finder
from intarsia.sources.folders.roots import Root, Roots, new_source
from intarsia.sources.folders.walk import Listing
from intarsia.v1.collection_pb2 import Away, Mount, MoveFilesRequest, Source
from intarsia.workflows.feeding import Report
from intarsia.workflows.glancing import is_bare, is_hidden
from intarsia.workflows.known import known_files, sources_of
from intarsia.workflows.local import is_local, scope_in

# By path: the stamp, and the image id unless the file was skipped.
Known = dict[bytes, tuple[str, str]]


class Reconciliation:
    """Of one source with its listing."""

    def __init__(
        self, catalog: Catalog, roots: Roots, root: Root, listing: Listing, report: Report
    ) -> None:
        self._catalog, self._roots, self._root = catalog, roots, root
        self._source, self._listing, self._report = root.source, listing, report
        self._is_unsure = not recognising.identity_in(root.source, b"")
        self._finder = Finder({})
        self._stamps_before_failing: dict[bytes, str] = {}
        self.known: Known = {}
        self.absent: list[Absence] = []

    def run(self) -> None:
        """Leaves `known` and the listing ready to be compared, and `absent` to be spared."""
        for other in self._root.displaced:
            self.mark_away(other)
        self._load()
        found = self._listing.stamps
        self._finder = Finder(new := {p: found[p] for p in found.keys() - self.known.keys()})
        has_new_removals = bool(new) and self._follow_renamings()
        self._set_aside_absent()
        if has_adopted := self._adopt_inner():
            self._load()
            self._set_aside_absent()
        for part in self.absent:
            if part.reason == absence.DEAD_LINK:
                del self._listing.problems[part.path]
        self._record()
        sources = self._roots.sources
        if is_stale := has_adopted or has_new_removals:
            sources = sources_of(self._catalog)
            self._source.ClearField("removals")
            self._source.removals.extend(
                r for s in sources if s.id == self._source.id for r in s.removals
            )
        for path in keeping_out.barred_files(self._source, self._listing, sources, is_stale):
            del found[path]
            self._listing.barred.add(path)
        keeping_out.renew_landmarks(self._catalog, self._source, self._root.scopes)

    def absorb_copies(self) -> None:
        """After the scan: an absent source all of whose pictures are now here is this one."""
        for other in {s.id: s for s in (*self._root.displaced, *self._root.copied)}.values():
            scope = b"" if other in self._root.copied else scope_in(self._source, other.root)
            if scope is None or not is_local(other):
                continue
            if other not in self._root.displaced and self._roots.is_present(other):
                continue
            here = {
                (f.path, f.image_id)
                for f in recognising.files_of(self._catalog, self._source, scope)
            }
            there = recognising.files_of(self._catalog, other, b"")
            if all((file.path, file.image_id) in here for file in there if file.image_id):
                self._merge(other, scope)
                self._report.away.pop((other.id, b""), None)
            else:
                self.mark_away(other)

    def mark_away(self, other: Source) -> None:
        """All of a source that is not at its root."""
        if files := sum(bool(file[2]) for file in known_files(self._catalog, other.id, b"")):
            reason = absence.state_of(other.root) if is_bare(other.root) else DISPLACED
            if not is_away(other):
                self._report.note_away(other, part := Away(reason=reason, files=files))
                other.ClearField("away")
                other.away.append(part)
                self._roots.save(other, [b""])

    def _load(self) -> None:
        self.known = {}
        for scope in self._root.scopes:
            for path, stamp, image_id in known_files(self._catalog, self._source.id, scope):
                # A file that could not be read has two entries: its image, and the failure.
                if not image_id and (held := self.known.get(path)):
                    image_id, self._stamps_before_failing[path] = held[1], held[0]
                self.known[path] = stamp, image_id

    def _follow_renamings(self) -> bool:
        """Find absent sources and kept-out folders among new files. True if any of the latter."""
        for other in self._others():
            sample = ((file.path, file.stamp) for file in self._roots.sample_of(other))
            place = self._finder.new_place(sample)
            if place is None:
                continue
            is_linked = any(is_within(place, link) for link in self._listing.links)
            if not is_linked and not self._roots.is_at(other, other.root):
                self._roots.move(other, joined(self._source.root, place))
        held = [path for path, (_, image_id) in self.known.items() if image_id]
        renamed = keeping_out.followed_removals(
            self._source, self._roots.sources, self._finder, held
        )
        for removal in (found := list(renamed)):
            self._catalog.remove_files(removal)
            if not removal.pattern:
                name = shown(joined(self._source.root, removal.path))
                self._report.warn_removed(name, is_fault=False)
        return bool(found)

    def _set_aside_absent(self) -> None:
        found, differing = self._listing.stamps, {}
        for path, (stamp, image_id) in self.known.items():
            if image_id and (now := found.get(path, "")) != stamp:
                stamp = self._stamps_before_failing.get(path, stamp)
                # A stamp that only goes on, with its sidecars' state, is of the same file.
                if not (now and stamp.startswith(now)) and stamps.state_in(now) != stamps.state_in(
                    stamp
                ):
                    differing[path] = stamp
        doubtful = absence.doubtful_folders(self._source, self._listing, differing, self._is_unsure)
        self.absent = []
        for part in absence.absences(self._catalog, self._source, doubtful, self._finder.by_state):
            if part.reason == DISPLACED:
                # Other files have its paths now, so its own need a source of their own.
                self._root.displaced.append(self._split_off(self._source, part))
                self.known = {p: v for p, v in self.known.items() if not is_within(p, part.path)}
            else:
                self.absent.append(part)
        dead = [p for p in self._listing.problems if p in differing]
        self.absent += absence.absent_links(self._source, dead)

    def _adopt_inner(self) -> bool:
        """Merge the sources that lie in the scanned folders into this one, if they are there."""
        has_adopted, real_root = False, os.path.realpath(self._source.root)
        for other in self._others():
            scope = scope_in(self._source, other.root)
            if scope is None or is_hidden(scope) or other in self._root.displaced:
                continue
            is_scanned = self._root.covers(scope) or (
                is_away(other) and any(is_within(part, scope) for part in self._root.scopes)
            )
            # A folder that is only linked to keeps a source of its own, if it was given one.
            is_linked = os.path.realpath(other.root) != joined(real_root, scope)
            if not is_scanned or (is_linked and not is_away(other)):
                continue
            is_empty = is_local(other) and not recognising.has_pictures(self._catalog, other)
            if not is_empty and not self._roots.is_present(other):
                if is_local(other):
                    self.mark_away(other)
            elif is_empty or any(is_within(path, scope) for path in self._listing.stamps):
                mounts = {mount.path: mount.identity for mount in other.mounts if mount.path}
                for part in absence.absences(self._catalog, other, mounts):
                    self._split_off(other, part)
                self._is_unsure |= not is_empty and not recognising.identity_in(other, b"")
                self._merge(other, scope)
                has_adopted = True
        return has_adopted

    def _others(self) -> list[Source]:
        """The sources that this scan has no other plans for."""
        scanned = {name for name, root in self._roots.chosen.items() if root.scopes}
        return [s for s in self._roots.sources if s.id not in scanned and s is not self._source]

    def _split_off(self, source: Source, part: Absence) -> Source:
        own = new_source(joined(source.root, part.path), self._roots.sources, (source.id, part))
        for mount in (mount for mount in source.mounts if is_within(mount.path, part.path)):
            own.mounts.add().CopyFrom(mount)
            own.mounts[-1].path = relative(mount.path, part.path)
        self._report.note_away(own, own.away.add(reason=part.reason, files=part.files))
        self._roots.sources.append(own)
        self._roots.save(own, [b""])
        self._catalog.move_files(
            MoveFilesRequest(source=source.id, path=part.path, to_source=own.id)
        )
        return own

    def _merge(self, other: Source, scope: bytes) -> None:
        # This scan works out anew what is mounted and what is away there.
        other.ClearField("away")
        other.ClearField("mounts")
        self._roots.save(other, [b""])
        request = MoveFilesRequest(source=other.id, to_source=self._source.id, to_path=scope)
        folders = reversed(list(lineage(scope))[:-1])
        request.to_marks = "".join(
            self._listing.folders.get(f, stamps.UNKNOWN_MARK) for f in folders
        )
        self._catalog.move_files(request)
        self._roots.sources.remove(other)

    def _record(self) -> None:
        """Store the mounts and absences of all that this scan has looked at."""
        source, root, listing = self._source, self._root, self._listing
        away = {part.path: Away(**part._asdict()) for part in self.absent}
        for path, reason in root.bare.items():
            files = sum(bool(file[2]) for file in known_files(self._catalog, source.id, path))
            if files and not any(is_within(path, outer) for outer in away):
                away[path] = Away(path=path, reason=reason, files=files)
        above = {p.path for p in source.away if any(is_within(s, p.path) for s in root.scopes)}
        seen = {path for path in listing.mounts if not any(is_within(path, a) for a in away)}
        mounts = {path: drives.mount_at(source.root, path) for path in seen}
        if b"" in root.scopes or (root.identity and not self._is_unsure):
            mounts[b""] = Mount(identity=root.identity, target=os.path.realpath(source.root))
        # An absent folder stays in doubt, even one that was never seen to be a mount point.
        mounts |= {part.path: Mount(path=part.path) for part in self.absent}
        for mount in source.mounts:
            is_absent = any(is_within(mount.path, path) for path in away)
            if is_absent or not (root.covers(mount.path) or mount.path in mounts):
                mounts[mount.path] = mount
        for part in away.values():
            self._report.note_away(source, part)
        away = {
            p.path: p for p in source.away if not root.covers(p.path) and p.path not in above
        } | away
        if (mounts, away) != (_by_path(source.mounts), _by_path(source.away)):
            update = Source(mounts=mounts.values(), away=away.values())
            source.ClearField("mounts")
            source.ClearField("away")
            source.MergeFrom(update)
            self._roots.save(source, sorted({*root.scopes, *root.bare, *above}))


def _by_path[Part: (Mount, Away)](parts: Iterable[Part]) -> Mapping[bytes, Part]:
    return {part.path: part for part in parts}
