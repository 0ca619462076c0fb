"""The filter as a page shows it: what is set, what could be, and what the next search keeps."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from intarsia.domain.fields import TITLES
from intarsia.domain.sources import FOLDER
from intarsia.v1.collection_pb2 import Field, ListFieldsRequest, Status
from intarsia_gateway.forms import fields
from intarsia_gateway.web.site import Call

LABELS = {
    "words": "Words", "prefix": "Folder or URL", "host": "Web host", "orientation": "Shape",
    "formats": "Format", "min_taken": "Taken from", "max_taken": "Taken until",
    "min_indexed": "Added from", "max_indexed": "Added until", "min_width": "Least width",
    "max_width": "Greatest width", "min_height": "Least height", "max_height": "Greatest height",
    "min_file_size": "Least file size", "max_file_size": "Greatest file size",
    "min_score": "Least score", "image_ids": "Picture",
}  # fmt: skip
EVERYTHING = "all"

_MOST_FIELDS, _MOST_VALUES = 20, 12


class Active(NamedTuple):
    """One condition in words, and the value of `clear` that lifts it."""

    text: str
    clear: str


class Offer(NamedTuple):
    """The fields with their values worth a tick, and the folders by their shortest names."""

    fields: list[Field]
    folders: list[str]

    def has(self, condition: str) -> bool:
        return any(condition == f"{f.name}={t.text}" for f in self.fields for t in f.common)


def apply_clearing(call: Call) -> None:
    """Drop from the request what its field `clear` names."""
    for cleared in call.fields.pop("clear", ()):
        call.fields.pop("page", None)
        for name in list(filter(fields.is_filter, call.fields)):
            kept = (v for v in call.fields[name] if cleared not in (EVERYTHING, f"{name}={v}"))
            call.fields[name] = list(kept)


def active(call: Call) -> list[Active]:
    return [
        Active(_in_words(name, value), f"{name}={value}")
        for name, value in kept(call)
        if fields.is_filter(name)
    ]


def kept(call: Call) -> list[tuple[str, str]]:
    """The filter and the sliders, which searching on from a picture, upload or words keeps."""
    return [
        (name, value)
        for name, values in call.fields.items()
        if fields.is_filter(name) or name.startswith("w.") or name == "segmented"
        for value in dict.fromkeys(values)
        if value.strip()
    ]


def offer(call: Call, status: Status) -> Offer:
    found = call.catalog.list_fields(ListFieldsRequest(visitor=call.visitor))
    for field in found.fields:
        # Texts that each occur once, as titles do, are no way to narrow a search.
        is_few = len(field.common) <= _MOST_VALUES
        worthy = [tally for tally in field.common if tally.count > 1 or is_few][:_MOST_VALUES]
        del field.common[len(worthy) if field.name not in (*TITLES, "caption") else 0 :]
    useful = [field for field in found.fields if field.common or set(field.kinds) - {"text"}]
    roots = [source.address for source in status.sources if source.kind == FOLDER]
    folders = {name for tally in found.folders for name in _folders_to(tally.text, roots)}
    return Offer(useful[:_MOST_FIELDS], sorted(folders, key=str.casefold))


def _folders_to(folder: str, roots: list[str]) -> Iterator[str]:
    """A folder and those above it, each named from its source's own folder on."""
    root = next((root for root in roots if f"{folder}/".startswith(f"{root}/")), folder)
    names = folder.removeprefix(posixpath.dirname(root)).strip("/").split("/")
    return ("/".join(names[: depth + 1]) for depth in range(len(names)))


def _in_words(name: str, value: str) -> str:
    if name == "where":
        return value.replace("=", ": ", 1) if not set(value) & set("<>") else value
    if bound := fields.BOUNDS.get(name[:4]):
        return f"{name[4:]} {'≥' if '>' in bound else '≤'} {value}"
    return f"{LABELS[name]}: {value}"
