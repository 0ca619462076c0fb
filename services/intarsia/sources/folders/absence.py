"""Tells files that were deleted from files whose drive or folder is not there."""

import os
from collections.abc import Collection, Mapping
from typing import NamedTuple

from intarsia.domain import stamps
from intarsia.domain.locations import is_within, joined, lineage
from intarsia.domain.sources import DISPLACED
from intarsia.rpc.protocols import Catalog
from intarsia.sources.folders import drives, recognising
from intarsia.sources.folders.walk import Listing
from intarsia.v1.collection_pb2 import Mount, Source
from intarsia.workflows.glancing import is_bare
from intarsia.workflows.known import known_files

# No identity is this, so only the very files show that the folder is the same.
_ANOTHER = "another"


class Absence(NamedTuple):
    """A folder whose known files are not there, for a reason that is no deletion."""

    path: bytes
    reason: str
    files: int


def state_of(path: bytes) -> str:
    """What is wrong with a bare path."""
    try:
        os.scandir(path).close()
    except (FileNotFoundError, NotADirectoryError):
        return "is missing"
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    return "holds no files"


def doubtful_folders(
    source: Source, listing: Listing, differing: Mapping[bytes, str], is_unsure: bool
) -> dict[bytes, str]:
    """The folders that may have come or gone as a whole, each with its identity then, if known.

    `differing` has the known stamps of the files that are missing or changed. `is_unsure` says that
    mount points were not recorded when the files without marks were.
    """
    recorded = {mount.path: mount.identity for mount in source.mounts}
    found: dict[bytes, str] = {}
    for path, stamp in differing.items():
        marks = stamps.marks_in(stamp)
        for depth, folder in enumerate(reversed(list(lineage(path))[1:-1])):
            then = [mark for mark in marks[depth : depth + 1] if mark != stamps.UNKNOWN_MARK]
            now = listing.folders.get(folder)
            if folder in found:
                continue
            if folder in recorded:
                found[folder] = recorded[folder]
            elif folder in listing.problems or (not then and is_unsure):
                found[folder] = ""
            elif folder in listing.mounts:
                found[folder] = _ANOTHER
            elif then and now and then != [now]:
                found[folder] = ""
    return found


def absences(
    catalog: Catalog,
    source: Source,
    doubtful: Mapping[bytes, str],
    new_states: Collection[tuple[str, ...]] = (),
) -> list[Absence]:
    """The outermost of the doubtful folders that are absent, unless all their files have moved."""
    found: list[Absence] = []
    mounts = {mount.path: mount for mount in source.mounts}
    for path in sorted(doubtful, key=len):
        if any(is_within(path, outer.path) for outer in found):
            continue
        if reason := _reason(catalog, source, path, doubtful[path], mounts.get(path)):
            known = [stamp for _, stamp, image in known_files(catalog, source.id, path) if image]
            if not all(stamps.state_in(stamp) in new_states for stamp in known):
                found.append(Absence(path, reason, len(known)))
    return found


def _reason(
    catalog: Catalog, source: Source, path: bytes, identity: str, mount: Mount | None
) -> str:
    folder = joined(source.root, path)
    if not is_bare(folder):
        return "" if recognising.is_still_there(catalog, source, path, identity) else DISPLACED
    if mount and not os.path.lexists(folder):
        # A link was deleted, or a folder renamed, while what it led to is still there.
        is_unlinked = mount.target and mount.identity == drives.identity_of(mount.target)
        if is_unlinked and not is_bare(mount.target):
            return ""
    return state_of(folder)
