"""Dates as text, and which of a picture's dates counts."""

import contextlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from intarsia.errors import InvalidArgument, require
from intarsia.v1.collection_pb2 import Facts, Image, Location

# Where a date can stand, the most trusted first. A sidecar is how people correct a camera's clock.
ORIGINS = {
    "sidecar": "its XMP sidecar",
    "exif": "its EXIF data",
    "xmp": "its XMP data",
    "iptc": "its IPTC data",
    "digitized": "the date it was digitised",
    "takeout": "its Google Takeout file",
    "created": "the date its file was made",
    "name": "the file's name",
}

_RANKS = {origin: rank for rank, origin in enumerate(ORIGINS)}
_PERIOD = re.compile(r"(\d{4})(?:-(\d\d))?(?:-(\d\d))?", re.ASCII)
_WRITTEN = re.compile(
    r"\s*(?!0001)(\d{4})(?:(?:[-:/.] ?)?(\d\d?)(?:(?:[-:/.] ?)?(\d\d?)"
    r"(?:[T ]+(\d\d?)[:.]?(\d\d)(?:[:.]?(\d\d))?)?)?)?",
    re.ASCII,
)
# Year first, and no part of a longer number; nor, without separators, of a hash.
_IN_NAME = re.compile(
    r"(?<!\d)(?<!\d[a-f])(?<!\d[a-f]{2})((?:19|20)\d\d)([-_.])?([01]\d)(?(2)\2)([0-3]\d)"
    r"(?:(?:[-_T ]| at |)([0-2]?\d)[-_.:h]?([0-5]\d)[-_.:m]?([0-5]\d)\d{0,3}"
    r"(?:[ \u202f]([ap])m\b)?)?(?(2)(?!\d)|(?![0-9a-f]))",
    re.ASCII | re.IGNORECASE,
)
_NUMBERED = re.compile(
    r"stock|getty|dreamstime|depositphotos|fotolia|pexels|[0-9a-f]{8}(-[0-9a-f]{4}){3}",
    re.IGNORECASE,
)
# Eight bare digits may be a serial number, so they count only from the years of digital pictures.
_FIRST_DIGITAL_YEAR = 1995


def span_of(text: str) -> tuple[datetime, datetime] | None:
    """The first and last moment of a year, month, day or instant in ISO 8601."""
    try:
        if not (period := _PERIOD.fullmatch(text)):
            moment = datetime.fromisoformat(text)
            moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
            return moment, moment
        year, month, day = (int(part or 1) for part in period.groups())
        start = datetime(year, month, day, tzinfo=UTC)
        if period[3]:
            end = start + timedelta(days=1)
        elif period[2]:
            end = (start + timedelta(days=31)).replace(day=1)
        else:
            end = start.replace(year=year + 1)
        return start, end - timedelta(microseconds=1)
    except ValueError, OverflowError:
        return None


def written(text: object) -> datetime | None:
    """A date as cameras and editors write it. The clock counts, and its zone does not."""
    if not isinstance(text, str) or not (found := _WRITTEN.match(text)):
        return None
    year, month, day = (int(part or 1) for part in found.groups()[:3])
    for clock in ([int(part or 0) for part in found.groups()[3:]], [0, 0, 0]):
        with contextlib.suppress(ValueError):
            return datetime(year, month, day, clock[0], clock[1], clock[2], tzinfo=UTC)
    return None


def in_name(name: str) -> datetime | None:
    """The date in a name such as `IMG-20200506-WA0001.jpg`, unless it could be something else."""
    found = _IN_NAME.findall(name)
    if len({(year, month, day) for year, _, month, day, *_ in found}) != 1:
        return None
    year, separator, month, day, hour, minute, second, half = found[0]
    if not separator and (int(year) < _FIRST_DIGITAL_YEAR or (not hour and _NUMBERED.search(name))):
        return None
    hour = int(hour) % 12 + 12 * (half.lower() == "p") if half else hour
    date = written(f"{year}-{month}-{day} {hour}:{minute}:{second}")
    return date if date and date < datetime.now(UTC) + timedelta(days=1) else None


def offer(facts: Facts, date: datetime | None, origin: str) -> None:
    """Give the facts this date, unless they have one of a better origin."""
    if date and would_take(facts, origin):
        facts.taken.FromDatetime(date)
        facts.taken_from = origin


def would_take(facts: Facts, origin: str) -> bool:
    return not facts.HasField("taken") or _RANKS[origin] < _rank(facts)


def require_valid(facts: Facts, field: str) -> None:
    problem = f"must be one of {', '.join(ORIGINS)}"
    require(facts.taken_from in ("", *ORIGINS), f"{field}.taken_from", problem)
    try:
        facts.taken.ToMicroseconds()
    except ValueError as error:
        raise InvalidArgument(f"{field}.taken: {error}") from None


def date_at(location: Location) -> Facts | None:
    """What a location says of the date."""
    if location.facts.HasField("taken"):
        return location.facts
    name = location.address.partition("?")[0].rpartition("/")[2]
    if not (date := in_name(name or location.labels.get("name", ""))):
        return None
    offer(facts := Facts(), date, "name")
    return facts


def is_borrowed(image: Image) -> bool:
    """Whether an image has its date from one of its locations."""
    return bool(image.taken_from) and (
        image.taken_from != image.facts.taken_from or image.taken != image.facts.taken
    )


def settle(image: Image, locations: Iterable[Location]) -> None:
    """Give an image the best of its own date and its locations'."""
    others = list(filter(None, map(date_at, locations)))
    if others and image.HasField("taken") and not image.taken_from:
        image.facts.taken.CopyFrom(image.taken)
        image.facts.taken_from = "exif"
    own = [image.facts] if image.facts.HasField("taken") else []
    if best := min(own + others, key=lambda f: (_rank(f), f.taken.seconds), default=None):
        image.taken.CopyFrom(best.taken)
        image.taken_from = best.taken_from or "sidecar"
    elif image.taken_from:
        image.ClearField("taken")
        image.ClearField("taken_from")


def keep_own(image: Image) -> None:
    """Leave an image only the date that is in its file."""
    settle(image, ())


def _rank(facts: Facts) -> int:
    return _RANKS.get(facts.taken_from, 0)
