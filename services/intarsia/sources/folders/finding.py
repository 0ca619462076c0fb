"""Finds where a folder's files have turned up among a scan's new ones."""

import functools
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from intarsia.domain import stamps


class Finder:
    """Its methods take files as their paths within their folder, each with its stamp."""

    def __init__(self, new_files: Mapping[bytes, str]) -> None:
        self._new_files = new_files

    @functools.cached_property
    def by_state(self) -> dict[tuple[str, ...], bytes]:
        return {stamps.state_in(stamp): path for path, stamp in self._new_files.items()}

    @functools.cached_property
    def _by_name_and_size(self) -> dict[tuple[bytes, str], list[bytes]]:
        found = defaultdict(list)
        for path, stamp in self._new_files.items():
            found[_name_and_size(path, stamp)].append(path)
        return found

    def new_place(self, files: Iterable[tuple[bytes, str]]) -> bytes | None:
        """The folder that has one of the very files under its old path, as after a renaming."""
        places = (_folder(self.by_state.get(stamps.state_in(s), b""), path) for path, s in files)
        return next((place for place in places if place is not None), None)

    def places_of_copies(self, files: Sequence[tuple[bytes, str]]) -> set[bytes]:
        """The folders that have most of the files, with their paths and sizes."""
        votes = Counter(
            _folder(found, path)
            for path, stamp in files
            for found in self._by_name_and_size.get(_name_and_size(path, stamp), ())
        )
        return {place for place, n in votes.items() if place is not None and 2 * n > len(files)}


def _name_and_size(path: bytes, stamp: str) -> tuple[bytes, str]:
    return os.path.basename(path), stamp.partition(" ")[0]


def _folder(path: bytes, inner: bytes) -> bytes | None:
    """The folder within which a path is `inner`, if there is one."""
    is_there = inner and (b"/" + path).endswith(b"/" + inner)
    return path.removesuffix(inner).rstrip(b"/") if is_there else None
