"""Tells drives apart, and finds where they are mounted."""

import contextlib
import os

import psutil

from intarsia.domain.locations import joined
from intarsia.v1.collection_pb2 import Mount

_BY_UUID = "/dev/disk/by-uuid"
_UUID = "uuid:"


def mount_points() -> set[bytes]:
    """All of them, since a bind mount shows no other device than its surroundings."""
    return {os.fsencode(partition.mountpoint) for partition in psutil.disk_partitions(all=True)}


def mount_at(root: bytes, path: bytes) -> Mount:
    folder = joined(root, path)
    return Mount(path=path, identity=identity_of(folder), target=os.path.realpath(folder))


def identity_of(folder: bytes) -> str:
    """The file system and the folder's inode; empty if it is not there.

    Neither is proof. Some systems number them anew at each mounting, and others all alike.
    """
    try:
        status, system = os.stat(folder), os.statvfs(folder)
    except OSError:
        return ""
    return f"{_uuid_of(status.st_dev) or format(system.f_fsid, 'x')} {status.st_ino}"


def is_same_drive(one: str, other: str) -> bool:
    """Whether two identities are of one file system."""
    return one.partition(" ")[0] == other.partition(" ")[0]


def is_unique(identity: str) -> bool:
    """Whether no other drive can have this identity."""
    return identity.startswith(_UUID)


def _uuid_of(device: int) -> str:
    with contextlib.suppress(OSError), os.scandir(_BY_UUID) as entries:
        return next((_UUID + e.name for e in entries if e.stat().st_rdev == device), "")
    return ""
