"""Hands originals over, as a ZIP or into a folder, under names that are safe on any system."""

import io
import os
import re
import shutil
import time
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from intarsia.domain.limits import CHUNK_BYTES
from intarsia.domain.locations import is_web_url
from intarsia.imaging import formats
from intarsia.v1.collection_pb2 import Image

# An image's original and its name, if that is within reach.
Open = Callable[[Image], tuple[IO[bytes], str] | None]

MISSING_LIST = "not included.txt"
_UNSAFE = re.compile(r'[<>:"/\\|?*]')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)
_MOST_STEM_BYTES = 200
_ZIP_YEARS = (1980, 1, 1, 0, 0, 0), (2107, 12, 31, 0, 0, 0)


def why_out_of_reach(image: Image) -> str:
    """Names an image whose original cannot be opened, and says why."""
    location = next((at for at in image.locations if at.address), None)
    if location is None:
        return f"{next((at.item for at in image.locations), '') or image.id}: it was only uploaded"
    if is_web_url(location.address):
        return f"{location.address}: it is on a web site"
    why = "its drive or folder is away" if location.away else "it is gone, changed or elsewhere"
    return f"{location.address}: {why}"


class Names:
    """Gives out names that differ in more than case or the form of their accents."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(map(_key, taken))
        self._counts: dict[str, int] = {}

    def new(self, wanted: str, image: Image) -> str:
        name = _UNSAFE.sub("_", "".join(c if c.isprintable() else "_" for c in wanted))
        if not (formats.has_picture_suffix(name) or formats.has_raw_suffix(name)):
            name += f".{image.format}"
        stem, _, suffix = name.rpartition(".")
        stem = stem.lstrip(" .-").encode()[:_MOST_STEM_BYTES].decode(errors="ignore") or "picture"
        name = first = f"{'_' * bool(_DEVICE.match(stem))}{stem}.{suffix}"
        while _key(name) in self._taken:
            count = self._counts[_key(first)] = self._counts.get(_key(first), 1) + 1
            name = f"{first.removesuffix(f'.{suffix}')} ({count}).{suffix}"
        self._taken.add(_key(name))
        return name


def zipped(images: Iterable[Image], open_: Open, missing: Iterable[str] = ()) -> Iterator[bytes]:
    """A ZIP in pieces, of which only one is in memory. A last file names what it lacks."""
    pipe, names, lacking = _Pipe(), Names(), list(missing)
    with zipfile.ZipFile(pipe, "w") as archive:
        for image in images:
            if not (found := open_(image)):
                lacking.append(why_out_of_reach(image))
                continue
            with found[0] as file:
                modified = time.localtime(os.fstat(file.fileno()).st_mtime)[:6]
                entry = zipfile.ZipInfo(
                    names.new(found[1], image), sorted([modified, *_ZIP_YEARS])[1]
                )
                entry.file_size, entry.external_attr = image.file_size, 0o100644 << 16
                with archive.open(entry, "w") as member:
                    while data := file.read(CHUNK_BYTES):
                        member.write(data)
                        yield pipe.drained()
        if lacking:
            archive.writestr(MISSING_LIST, "".join(f"{line}\r\n" for line in lacking))
    yield pipe.drained()


def copy_to(folder: Path, images: Iterable[Image], open_: Open) -> Iterator[Path | Image]:
    """Each new file's path, or the image whose original is out of reach. Nothing is overwritten."""
    folder.mkdir(parents=True, exist_ok=True)
    names = Names(os.listdir(folder))
    for image in images:
        if not (found := open_(image)):
            yield image
            continue
        with found[0] as original, (path := folder / names.new(found[1], image)).open("xb") as copy:
            try:
                shutil.copyfileobj(original, copy)
                copy.flush()
            except BaseException:
                path.unlink()
                raise
            status = os.fstat(original.fileno())
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        yield path


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class _Pipe(io.RawIOBase):
    """Cannot seek, so a ZIP that is written to it never goes back."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def drained(self) -> bytes:
        data, self._pieces = b"".join(self._pieces), []
        return data
