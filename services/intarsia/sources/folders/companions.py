"""The files that belong with a picture: its sidecars, and the other half of a RAW and JPEG pair."""

import contextlib
import functools
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

from intarsia.domain import stamps
from intarsia.domain.locations import joined, shown
from intarsia.imaging import formats
from intarsia.sources.folders.walk import Listing
from intarsia.v1.collection_pb2 import Facts
from intarsia.workflows.feeding import open_regular

_SIDECARS = b".xmp", b".json"
_RAWS = tuple(suffix.encode() for suffix in formats.RAW_SUFFIXES)
_DEVELOPED = b".jpg", b".jpeg", b".heic", b".heif", b".hif"
_PAIRED = frozenset((*_RAWS, *_DEVELOPED))
_TELLING = frozenset(suffix[-4:] for suffix in (*_SIDECARS, *_RAWS))
# Takeout cuts its names to this many characters before `.json`, and then numbers any that repeat.
_TAKEOUT_NAME = 46
_SUPPLEMENT = re.compile(rb"(?<=\.\w{3})\.(s[a-z-]*)?$|(?<=\.\w{4})\.(s[a-z-]*)?$")
_NUMBERED = re.compile(rb"(.*?)(\(\d+\))?", re.DOTALL)
_EDITED_WORDS = "edited|effects|bearbeitet|modifié|editado|modificato|bewerkt|edytowane|編集済み"
_EDITED = re.compile(f"-({_EDITED_WORDS})$".encode())

# The names of a picture's sidecars and of its twin, within its folder.
Companions = tuple[list[bytes], bytes | None]


def are_among(paths: Iterable[bytes]) -> bool:
    """Whether any is a sidecar or a RAW."""
    return any(ending.lower() in _TELLING for ending in {path[-4:] for path in paths})


def attach(root: bytes, listing: Listing, scopes: Iterable[bytes]) -> dict[bytes, Companions]:
    """Find the companions of the listed pictures, and note their state in those pictures' stamps.

    Sidecars that have a picture leave the listing, since they are no files of their own.
    """
    names: dict[bytes, list[bytes]] = defaultdict(list)
    for path in listing.stamps if are_among(listing.stamps) else ():
        folder, _, name = path.rpartition(b"/")
        names[folder].append(name)
    for folder in {os.path.dirname(scope) for scope in scopes if scope in listing.stamps}:
        with contextlib.suppress(OSError):
            names[folder] = os.listdir(joined(root, folder))
    found, used = {}, set()
    for folder, own in names.items():
        prefix = folder + b"/" if folder else b""
        for name, beside in _companions(own) if are_among(own) else ():
            used.update(sidecars := [prefix + sidecar for sidecar in beside[0]])
            if (path := prefix + name) in listing.stamps:
                state = zlib.crc32(beside[1] or b"")
                for sidecar in sidecars:
                    stamp = listing.stamps.get(sidecar) or _stamp(joined(root, sidecar))
                    state = zlib.crc32(stamp.rpartition(" ")[0].encode(), state)
                listing.stamps[path] += f"+{state:x}"
                found[path] = beside
    listing.barred.update(path for path in used if listing.stamps.pop(path, None))
    return found


def facts_in(folder: bytes, sidecars: Iterable[bytes]) -> Facts | None:
    from intarsia.imaging.facts import sidecars as reading
    from intarsia.imaging.facts.xmp import MOST_BYTES

    def content(name: bytes) -> bytes:
        with contextlib.suppress(OSError), open_regular(joined(folder, name))[0] as file:
            return file.read(MOST_BYTES)
        return b""

    return reading.facts_in(filter(None, map(content, sidecars)))


def _companions(names: list[bytes]) -> Iterator[tuple[bytes, Companions]]:
    xmps, takeouts, raws, developed = (dict[bytes, bytes]() for _ in range(4))
    pictures = []
    for name in sorted(names):
        stem, dot, ending = (lower := name.lower()).rpartition(b".")
        if (suffix := dot + ending) == b".xmp":
            xmps[stem] = name
        elif suffix == b".json":
            base, number = _unnumbered(stem)
            takeouts[base + number] = takeouts[_SUPPLEMENT.sub(b"", base) + number] = name
        elif _is_picture(suffix):
            pictures.append((name, lower, stem, suffix))
            if suffix in _PAIRED:
                (raws if suffix in _RAWS else developed).setdefault(stem, name)
    for name, lower, stem, suffix in pictures:
        found = [xmps.get(lower), xmps.get(stem)]
        if takeouts:
            found.append(next(filter(None, map(takeouts.get, _takeout_keys(stem, suffix))), None))
        twin = (developed if suffix in _RAWS else raws).get(stem) if suffix in _PAIRED else None
        if (sidecars := [sidecar for sidecar in found if sidecar]) or twin:
            yield name, (sidecars, twin)


@functools.lru_cache(256)
def _is_picture(suffix: bytes) -> bool:
    return suffix in _PAIRED or formats.has_picture_suffix(shown(b"name" + suffix))


def _takeout_keys(stem: bytes, suffix: bytes) -> Iterator[bytes]:
    """`a(1).jpg` goes with `a.jpg(1).json`, and `a-edited.jpg` with the file of `a.jpg`."""
    yield stem + suffix
    base, number = _unnumbered(stem)
    for own in dict.fromkeys((base, _EDITED.sub(b"", base))):
        whole = own + suffix
        yield from (whole + number, own + number, whole[:_TAKEOUT_NAME] + number)
        yield os.fsencode(os.fsdecode(whole)[:_TAKEOUT_NAME]) + number


def _unnumbered(stem: bytes) -> tuple[bytes, bytes]:
    found = _NUMBERED.fullmatch(stem) if stem.endswith(b")") else None
    return (found[1], found[2] or b"") if found else (stem, b"")


def _stamp(path: bytes) -> str:
    with contextlib.suppress(OSError):
        return stamps.stamp_of(os.stat(path))
    return ""
