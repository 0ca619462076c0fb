"""The tokens by which words and folders' names find a location.

A word that anyone may search for is its own token. The rest have a sign before them, which no word
holds, so that a visitor's search cannot reach them.
"""

import functools
import hashlib
import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from intarsia.domain import fields
from intarsia.domain.locations import is_web_url
from intarsia.errors import require

_OWNERS, _FIELD, _FOLDER = "§¶†"
_MAX_WORD = 100
# Scripts written without spaces are searched character by character.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
# Patterns with such ranges take milliseconds to compile, so that waits until they are needed.
_WORD = rf"[{_UNSPACED}]|\d+|[^\s\d{_UNSPACED}]+"
_ASCII_WORD = re.compile(r"\d+|[a-z]+")
_IS_WHOLE = rf"[\d{_UNSPACED}]"
# Marks that people leave out: accents, though not those that make й, ў and ї; and Hebrew's and
# Arabic's vowels. Elsewhere a mark makes another word.
_OPTIONAL_MARKS = (
    "(?<![иуі])[\u0300-\u036f]|[\u0300\u0301\u0591-\u05bd\u05bf-\u05c7\u064b-\u0655\u0670\u0640"
    "\ufe00-\ufe0f\u200c\u200d]"
)


class Sought(NamedTuple):
    """A location must have one of these tokens, or with `is_start` one that starts so."""

    tokens: tuple[str, ...]
    is_start: bool = False


def words_in(text: str) -> list[str]:
    """The distinct words and numbers of a text, without case or accents."""
    if text.isascii():
        found = _ASCII_WORD.findall(text.lower())
    else:
        bare = re.sub(_OPTIONAL_MARKS, "", unicodedata.normalize("NFKD", text).casefold())
        letters = (c if unicodedata.category(c)[0] in "LMN" else " " for c in bare)
        found = re.findall(_WORD, unicodedata.normalize("NFC", "".join(letters)))
    return list(dict.fromkeys(word[:_MAX_WORD] for word in found))


@functools.lru_cache(256)
def folder_tokens(folder: str, depth: int = 0) -> tuple[str, ...]:
    """One for each name of a path and each two in a row; and the words of its last names."""
    names = _names_in(folder)
    words = words_in(" ".join(names[-depth:])) if depth else []
    runs = [*names, *map("/".join, itertools.pairwise(names))]
    return *(_FOLDER + _digest(run) for run in runs), *(_OWNERS + word for word in words)


def field_tokens(written: fields.Fields) -> list[str]:
    """The words of the texts, for the owner and for whoever may see their field."""
    tokens = []
    for name, value in written.items():
        texts = (v for v in fields.each_of(value) if isinstance(v, str) and not is_web_url(v))
        signs = _OWNERS, _FIELD + _digest(name)
        tokens += [sign + word for word in words_in(" ".join(texts)) for sign in signs]
    return tokens


def sought_in(text: str, public: Sequence[str] | None) -> list[Sought]:
    """`public` has the fields that a visitor may search."""
    signs = ["", _OWNERS] if public is None else ["", *(_FIELD + _digest(n) for n in public)]
    return [
        Sought(tuple(sign + word for sign in signs), not re.match(_IS_WHOLE, word))
        for word in words_in(text)
    ]


def sought_folders(part: str) -> list[Sought]:
    """For some names of a folder's path, such as `2024/beach`."""
    require(names := _names_in(part), "filter.prefix", "names no folder")
    runs = list(map("/".join, itertools.pairwise(names))) or names
    return [Sought((_FOLDER + _digest(run),)) for run in runs]


def _names_in(path: str) -> list[str]:
    return [name for name in map(fields.folded, path.split("/")) if name not in ("", ".")]


@functools.lru_cache(1024)
def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()
