"""This machine's paths, and the sources that they lie in."""

import os
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path

from intarsia.domain.locations import is_within, joined, relative
from intarsia.domain.sources import FOLDER, names_of, scopes_under
from intarsia.v1.collection_pb2 import Source

AnyPath = str | bytes | os.PathLike[str]


def this_machine() -> str:
    """The name that tells this machine's folders from another's, where their files do not."""
    return os.environ.get("INTARSIA_MACHINE") or socket.gethostname()


def is_local(source: Source) -> bool:
    """Whether a source is a folder of this machine, or came in a backup and may be one."""
    return source.kind == FOLDER and (source.imported or source.machine == this_machine())


def absolute(path: AnyPath) -> bytes:
    return os.path.abspath(os.fsencode(path))


def scope_in(source: Source, path: bytes) -> bytes | None:
    """Where an absolute path lies in a source, by whatever links it is named."""
    for name in dict.fromkeys((path, os.path.realpath(path))):
        for folder, within in _names(source):
            if is_within(name, folder):
                return joined(within, relative(name, folder))
    return None


def parts_under(sources: Iterable[Source], path: bytes) -> Iterator[tuple[Source, bytes]]:
    """Each source with a path within it that is this absolute path, or lies under it."""
    names = {path, os.path.realpath(path)}
    for source in sources:
        scopes = {scope for name in names for scope in scopes_under(source, name)}
        if source.kind == FOLDER and not source.mounts:
            real = Source(kind=FOLDER, root=os.path.realpath(source.root))
            scopes.update(scope for name in names for scope in scopes_under(real, name))
        yield from ((source, scope) for scope in sorted(scopes))


def _names(source: Source) -> Iterator[tuple[bytes, bytes]]:
    """The root's names. A folder that the source only links to may be a source of its own."""
    yield from (name for name in names_of(source) if not name[1])
    if source.kind == FOLDER and not source.mounts:
        yield os.path.realpath(source.root), b""


class PathList:
    """Absolute paths in a file of the data folder, each ending in NUL."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._read: tuple[int, set[bytes]] = 0, set()

    def read(self) -> set[bytes]:
        # What follows the last NUL is nothing, or a path that was cut short.
        size = self._file.stat().st_size if self._file.exists() else 0
        if size != self._read[0]:
            self._read = size, set(self._file.read_bytes().split(b"\0")[:-1] if size else ())
        return self._read[1]

    def add(self, paths: Iterable[bytes]) -> None:
        if new := set(paths) - self.read():
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._file.open("ab") as file:
                file.write(b"".join(path + b"\0" for path in sorted(new)))

    def discard(self, paths: Iterable[bytes]) -> None:
        if (kept := self.read() - set(paths)) != self.read():
            partial = self._file.with_suffix(".partial")
            partial.write_bytes(b"".join(path + b"\0" for path in sorted(kept)))
            partial.replace(self._file)
