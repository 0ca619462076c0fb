"""Tells files that were deleted from files whose drive or folder is not there."""

import itertools
import os
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from intarsia.domain import stamps
from intarsia.domain.locations import is_within, joined, lineage
from intarsia.domain.sources import DISPLACED
from intarsia.rpc.protocols import Catalog
from intarsia.sources.folders import drives, recognising
from intarsia.sources.folders.walk import Listing
from intarsia.v1.collection_pb2 import Mount, Source
from intarsia.workflows.glancing import files_in, is_bare
from intarsia.workflows.known import known_files

# No identity is this, so only the very files show that the folder is the same.
_ANOTHER = "another"
DEAD_LINK = "leads to a file that is not there"
# A source's record names each. Further ones are kept too, as failed files.
_MOST_LINKS = 1000


class Absence(NamedTuple):
    """A folder whose known files are not there, for a reason that is no deletion."""

    path: bytes
    reason: str
    files: int


def state_of(path: bytes) -> str:
    """What is wrong with a bare path."""
    try:
        os.scandir(path).close()
    except FileNotFoundError, NotADirectoryError:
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


def absent_links(source: Source, paths: Iterable[bytes]) -> list[Absence]:
    """Those of some pictures' paths that are links to a file which may come back."""
    dead = (path for path in sorted(paths) if _is_dead(joined(source.root, path)))
    absent = (path for path in dead if not leads_to_deleted(joined(source.root, path)))
    return [Absence(path, DEAD_LINK, 1) for path in itertools.islice(absent, _MOST_LINKS)]


def leads_to_deleted(link: bytes) -> bool:
    """Whether a link's file is gone, while others of its kind are still in its folder.

    An unplugged drive's mount point may hold a file too, such as a note that it is not mounted.
    """
    if not _is_dead(link):
        return False
    folder, name = os.path.split(os.path.realpath(link))
    suffix = os.path.splitext(name)[1].lower()
    return any(os.path.splitext(at.path)[1].lower() == suffix for at in files_in(folder))


def _is_dead(link: bytes) -> bool:
    return os.path.islink(link) and not os.path.exists(link)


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
