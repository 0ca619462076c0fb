"""A folder source's names: the one that it was given, and those that its links lead to."""

from collections.abc import Iterator

from intarsia.domain.locations import is_within, joined, relative
from intarsia.v1.collection_pb2 import Source

FOLDER, SITE = "folder", "site"
SITE_PREFIX = "site:"
# Why files are away when another drive has their place.
DISPLACED = "holds other files now"


def site_id(site: str) -> str:
    return f"{SITE_PREFIX}{site}"[:200]


def names_of(source: Source) -> Iterator[tuple[bytes, bytes]]:
    """Each absolute path that leads into a source, with the path within it that it leads to."""
    if source.kind == FOLDER:
        yield source.root, b""
        for mount in source.mounts:
            if mount.target and mount.target != joined(source.root, mount.path):
                yield mount.target, mount.path


def scopes_under(source: Source, folder: bytes) -> set[bytes]:
    """The paths within a source that are an absolute folder or lie under it, by any name."""
    scopes = set()
    for name, path in names_of(source):
        if is_within(folder, name):
            scopes.add(joined(path, relative(folder, name)))
        elif is_within(name, folder):
            scopes.add(path)
    return {s for s in scopes if not any(s != other and is_within(s, other) for other in scopes)}


def is_away(source: Source) -> bool:
    """Whether all of it is away."""
    return any(not part.path for part in source.away)
