"""What can be searched of an image's facts, worked out once so that both stores agree."""

import posixpath
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from intarsia.domain.limits import MAX_PATH_BYTES, MAX_TEXT
from intarsia.domain.locations import without_login
from intarsia.errors import InvalidArgument, require, require_range
from intarsia.imaging.formats import ALIASES, FORMATS
from intarsia.v1.collection_pb2 import Filter, Image, Location

NUMBERS = ("width", "height", "file_size")
DATES = ("taken", "indexed")
# Below any real date, in microseconds.
UNKNOWN_DATE = -(2**62)

_MAX_WORD = 100
# Scripts written without spaces are searched character by character.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|\d+|[^\W\d_{_UNSPACED}]+")
_URL = re.compile(r"https?://", re.IGNORECASE)
_LAST_CHARACTER = "\U0010ffff"


@dataclass(frozen=True)
class Conditions:
    """A checked Filter. Ranges are inclusive, and an address must lie in one of its spans."""

    ranges: tuple[tuple[str, int, int], ...] = ()
    formats: tuple[str, ...] = ()
    address_spans: tuple[tuple[str, str], ...] = ()
    host: str = ""
    words: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.ranges or self.formats or self.on_locations)

    @property
    def on_locations(self) -> bool:
        return bool(self.address_spans or self.host or self.words)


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
    formats = {ALIASES.get(name.lower(), name.lower()) for name in given.formats}
    for name in formats - FORMATS.keys():
        raise InvalidArgument(f"filter.formats: {name!r} is not one of {', '.join(FORMATS)}")
    require_range(len(given.words), "length of filter.words", 0, MAX_TEXT)
    require_range(len(given.prefix), "length of filter.prefix", 0, MAX_PATH_BYTES)
    require_range(len(given.host), "length of filter.host", 0, MAX_TEXT)
    words = words_in(given.words)
    require(words or not given.words.strip(), "filter.words", "holds no letter or digit")
    return Conditions(
        tuple(ranges),
        tuple(sorted(formats)),
        tuple(span for prefix in (given.prefix, *aliases) for span in _address_spans(prefix)),
        re.sub(r"^([^:]+):\d+$", r"\1", given.host.strip().lower()),
        tuple(words),
    )


def has_address(conditions: Conditions, address: str) -> bool:
    return any(low <= without_login(address) <= high for low, high in conditions.address_spans)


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
    """The locations that are files of their own: no links, none away, and each address once."""
    present = [location for location in image.locations if not location.away]
    return list({at.address: at for at in present if not at.is_link}.values()) or present[:1]


def words_in(text: str) -> list[str]:
    """The distinct words and numbers of a text, without case or accents."""
    if not text.isascii():
        decomposed = unicodedata.normalize("NFKD", text)
        text = "".join(c for c in decomposed if not unicodedata.category(c).startswith("M"))
    return list(dict.fromkeys(word[:_MAX_WORD] for word in _WORD.findall(text.casefold())))


def searchable(location: Location) -> tuple[str, str, list[str]]:
    """A location's address, the host of its URL if it has one, and the words that find it.

    None holds a login, which a visitor could otherwise find by trial.
    """
    address = without_login(location.address)
    host, path = "", address
    if _URL.match(path):
        try:
            url = urlsplit(path)
            host, path = url.hostname or "", unquote(url.path)
        except ValueError:
            pass  # An address is only text to show; a malformed URL has no host.
    texts = [posixpath.basename(path), location.page.title, location.page.alt]
    return address, host, words_in(" ".join([*texts, *location.labels.values()]))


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
        return ((without_login(prefix), without_login(prefix) + _LAST_CHARACTER),)
    # /photos/2020 must not take in /photos/2020-old.
    folder = prefix.rstrip("/")
    return (folder, folder), (folder + "/", folder + "/" + _LAST_CHARACTER)
