"""What can be searched of an image's facts, worked out once so that both stores agree."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from intarsia.domain import fields
from intarsia.domain.limits import MAX_CONDITIONS, MAX_PAGE, MAX_PATH_BYTES, MAX_TEXT
from intarsia.domain.locations import without_login
from intarsia.errors import InvalidArgument, require, require_range
from intarsia.imaging.formats import ALIASES, FORMATS
from intarsia.matching.stores import terms, words
from intarsia.matching.stores.terms import Clause, Term
from intarsia.matching.stores.words import Sought
from intarsia.v1.collection_pb2 import Filter, Image, Location

NUMBERS = ("width", "height", "file_size")
DATES = ("taken", "indexed")
# Below any real date, in microseconds.
UNKNOWN_DATE = -(2**62)
# The width in thousandths of the height.
ASPECT = "aspect"

_ORIENTATIONS = {"landscape": (1021, 2**62), "portrait": (0, 979), "square": (980, 1020)}
_URL = re.compile(r"https?://", re.IGNORECASE)
_LAST_CHARACTER = "\U0010ffff"


@dataclass(frozen=True)
class Conditions:
    """A checked Filter. Ranges are inclusive, and an address must lie in one of its spans."""

    ranges: tuple[tuple[str, int, int], ...] = ()
    formats: tuple[str, ...] = ()
    address_spans: tuple[tuple[str, str], ...] = ()
    host: str = ""
    words: tuple[Sought, ...] = ()
    clauses: tuple[Clause, ...] = ()
    ids: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def spans(self, address: str) -> bool:
        return any(low <= address <= high for low, high in self.address_spans)


class Searchable(NamedTuple):
    """What finds a location. None of it holds a login, which a visitor could find by trial."""

    address: str
    host: str
    words: list[str]
    terms: list[Term]


def conditions_of(given: Filter, aliases: Sequence[str] = ()) -> Conditions:
    """Check a filter, and put it in the stores' terms. `aliases` are other names of its folder."""
    if not given.ListFields():
        return Conditions()
    ranges = []
    for name in (*NUMBERS, *DATES):
        low, high = _bound(given, f"min_{name}"), _bound(given, f"max_{name}")
        if low is not None or high is not None:
            low, high = UNKNOWN_DATE + 1 if low is None else low, 2**62 if high is None else high
            require(low <= high, f"filter.min_{name}", f"is above filter.max_{name}")
            ranges.append((name, low, high))
    if orientation := given.orientation.lower():
        problem = f"must be one of {', '.join(_ORIENTATIONS)}"
        require(orientation in _ORIENTATIONS, "filter.orientation", problem)
        ranges.append((ASPECT, *_ORIENTATIONS[orientation]))
    formats = {ALIASES.get(name.lower(), name.lower()) for name in given.formats}
    for name in formats - FORMATS.keys():
        raise InvalidArgument(f"filter.formats: {name!r} is not one of {', '.join(FORMATS)}")
    require_range(len(given.words), "length of filter.words", 0, MAX_TEXT)
    require_range(len(given.prefix), "length of filter.prefix", 0, MAX_PATH_BYTES)
    require_range(len(given.host), "length of filter.host", 0, MAX_TEXT)
    require_range(len(given.where), "number of filter.where", 0, MAX_CONDITIONS)
    require_range(len(given.image_ids), "number of filter.image_ids", 0, MAX_PAGE)
    sought = words.sought_in(given.words, fields.public_in(given))
    require(sought or not given.words.strip(), "filter.words", "holds no letter or digit")
    prefixes = [given.prefix, *aliases]
    if given.prefix and not (given.prefix.startswith("/") or _URL.match(given.prefix)):
        sought += words.sought_folders(prefixes.pop(0))
    return Conditions(
        tuple(ranges),
        tuple(sorted(formats)),
        tuple(span for prefix in prefixes for span in _address_spans(_plain(prefix))),
        re.sub(r"^([^:]+):\d+$", r"\1", given.host.strip().lower()),
        tuple(sought),
        tuple(map(terms.clause_of, given.where)),
        tuple(given.image_ids),
    )


def has_address(conditions: Conditions, address: str) -> bool:
    """For conditions that are made of a prefix alone."""
    address = _plain(address)
    if conditions.words:
        held = words.folder_tokens(address.rpartition("/")[0])
        return all(sought.tokens[0] in held for sought in conditions.words)
    return conditions.spans(address)


def aspect_of(image: Image) -> int:
    return image.width * 1000 // max(image.height, 1)


def numbers_of(image: Image) -> dict[str, int]:
    """The numbers and dates by which an image is filtered and sorted."""
    return {
        "width": image.width,
        "height": image.height,
        "file_size": image.file_size,
        "taken": image.taken.ToMicroseconds() if image.HasField("taken") else UNKNOWN_DATE,
        "indexed": image.indexed.ToMicroseconds(),
    }


def date_sort_key(image: Image, order: str) -> tuple[bool, int, int, int]:
    """Sorts images as the stores list them: by the date, then by date indexed, then by id."""
    facts, sign = numbers_of(image), -1 if order.startswith("-") else 1
    date = facts[order.lstrip("-")]
    return date == UNKNOWN_DATE, sign * date, sign * facts["indexed"], sign * int(image.id, 16)


def separate_files(image: Image) -> list[Location]:
    """The files of their own: no links or items, none away, and each address once."""
    present = [location for location in image.locations if not location.away]
    files = {at.address: at for at in present if not (at.is_link or at.item)}
    return list(files.values()) or present[:1]


def searchable(location: Location, image: Image) -> Searchable:
    address = _plain(location.address)
    if location.item and _URL.match(address):
        address = address.partition("?")[0]  # It may be signed.
    host, path = "", address
    if _URL.match(path):
        try:
            url = urlsplit(path)
            host, path = url.hostname or "", unquote(url.path)
        except ValueError:
            pass  # An address is only text to show; a malformed URL has no host.
    folder, _, name = path.rpartition("/")
    texts = [name, location.page.title, location.page.alt, location.item]
    # Folders above a source's own would give all its pictures the same words.
    depth = 1 if location.item else location.path.count(b"/") + 1
    written = fields.at(location, image)
    tokens = [
        *words.words_in(" ".join([*texts, *location.labels.values()])),
        *words.folder_tokens(folder, depth),
        *words.field_tokens(written),
    ]
    return Searchable(address, host, tokens, terms.terms_of(written))


def _plain(address: str) -> str:
    return unicodedata.normalize("NFC", without_login(address))


def _bound(given: Filter, name: str) -> int | None:
    if not given.HasField(name):  # type: ignore[arg-type]
        return None
    value = getattr(given, name)
    try:
        return value if isinstance(value, int) else int(value.ToMicroseconds())
    except ValueError as error:
        raise InvalidArgument(f"filter.{name}: {error}") from None


def _address_spans(prefix: str) -> tuple[tuple[str, str], ...]:
    if not prefix:
        return ()
    if _URL.match(prefix):
        return ((prefix, prefix + _LAST_CHARACTER),)
    # /photos/2020 must not take in /photos/2020-old.
    folder = prefix.rstrip("/")
    return (folder, folder), (folder + "/", folder + "/" + _LAST_CHARACTER)
