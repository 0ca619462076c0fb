"""A quick look into a folder, without walking all of it."""

import itertools
import os
from collections.abc import Iterator

from intarsia.domain.locations import joined
from intarsia.domain.stamps import stamp_of
from intarsia.v1.collection_pb2 import Location

# What file servers and desktops keep beside people's pictures. Names with a leading dot go too.
_CLUTTER = {
    b"@eadir", b"@recycle", b"@recently-snapshot", b"#recycle", b"#snapshot", b"$recycle.bin",
    b"recycler", b"system volume information", b"lost+found", b"__macosx", b"thumbs.db",
    b"desktop.ini",
}  # fmt: skip


def is_clutter(name: bytes) -> bool:
    """Whether scans pass over a file or folder of this name."""
    return name[:1] == b"." or name.lower() in _CLUTTER


def is_hidden(path: bytes) -> bool:
    """Whether any part of a relative path is one that scans pass over."""
    return any(map(is_clutter, path.split(b"/")))


def first_files(folder: bytes, count: int) -> list[Location]:
    """The paths and stamps of a folder's first files, the same ones for anyone who looks."""
    return list(itertools.islice(files_in(folder), count))


def is_bare(path: bytes) -> bool:
    """Whether a path is missing, unreadable or without files, as an unplugged drive's is."""
    return not os.path.isfile(path) and not first_files(path, 1)


def files_in(root: bytes) -> Iterator[Location]:
    """The paths and stamps of a folder's files at any depth, found as they are asked for."""
    folders, entered = [b""], set[bytes]()
    while folders:
        folder = folders.pop()
        try:
            if (real := os.path.realpath(joined(root, folder))) in entered:
                continue
            entered.add(real)
            with os.scandir(real) as scan:
                entries = sorted((e for e in scan if not is_clutter(e.name)), key=lambda e: e.name)
        except OSError:
            continue
        for entry in entries:
            try:
                if entry.is_file():
                    yield Location(path=joined(folder, entry.name), stamp=stamp_of(entry.stat()))
                elif entry.is_dir() and not real.startswith(os.path.realpath(entry.path)):
                    folders.append(joined(folder, entry.name))
            except OSError:
                continue
