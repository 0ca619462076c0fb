"""Typed fields, as items and files' own facts have them, and conditions on them."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from datetime import date
from numbers import Real
from typing import Any

from google.protobuf.struct_pb2 import Struct, Value

from intarsia.domain.limits import MAX_FIELD_NAME, MAX_FIELDS
from intarsia.errors import InvalidArgument, require, require_range
from intarsia.v1.collection_pb2 import Condition, Filter, Image, ListFieldsRequest, Location

Scalar = str | float
Fields = dict[str, Scalar | list[Scalar]]

# The fields by which an item is shown, each under the first of these names that it has.
TITLES, LINKS = ("title", "name"), ("link", "url")
OPERATORS = {"<=": "max", ">=": "min", "<": "below", ">": "above", "=": "any_of"}

_CONDITION = re.compile(r"([^<>=]+?)(?<!!)(<=|>=|<|>|==?(?![<>]\s*\d))(.*)", re.DOTALL)
_EXACT_INTEGERS = 2**53


def folded(text: str) -> str:
    """A text as it is compared."""
    return unicodedata.normalize("NFC", " ".join(text.split()).casefold())


def name_of(text: str) -> str:
    """A field's name as it is kept."""
    return unicodedata.normalize("NFC", " ".join(text.split()).lower())


def tidy(struct: Struct, field: str, *, keeps_nulls: bool = False) -> None:
    """Check fields, and put their names in lower case. True and false become texts."""
    require_range(len(struct), f"number of {field}", 0, MAX_FIELDS)
    for given in list(struct.fields):
        name, value = name_of(given), struct.fields[given]
        fits = 0 < len(name) <= MAX_FIELD_NAME and name.isprintable() and not set(name) & set("<>=")
        problem = f"a name has 1 to {MAX_FIELD_NAME} characters, and none of < > ="
        require(fits, field, f"{problem}; {given[:40]!r} is none")
        require(name == given or name not in struct, field, f"has {name!r} twice")
        is_null = value.WhichOneof("kind") in (None, "null_value")
        for each in () if is_null else _elements(value):
            if each.HasField("bool_value"):
                each.string_value = str(each.bool_value).lower()
            is_plain = each.WhichOneof("kind") in ("string_value", "number_value")
            problem = "must be a text, a finite number, a date, or a list of those"
            require(is_plain and math.isfinite(each.number_value), f"{field}.{name}", problem)
        if name != given and (keeps_nulls or not is_null):
            struct.fields[name].CopyFrom(struct.fields[given])
        if name != given or (is_null and not keeps_nulls):
            del struct.fields[given]


def struct_of(given: Mapping[str, object]) -> Struct:
    """Python's values as fields. None and NaN stand for no value."""
    struct = Struct()
    for name, value in given.items():
        if isinstance(value := _native(value), list | tuple | set):
            struct[name] = [_scalar(_native(each), name) for each in value]
        else:
            struct[name] = _scalar(value, name)
    return struct


def plain(struct: Struct) -> Fields:
    """Checked fields as Python's values, by name."""
    return {
        name: list(map(scalar_in, _elements(value)))
        if value.HasField("list_value")
        else scalar_in(value)
        for name, value in sorted(struct.fields.items())
    }


def scalar_in(value: Value) -> Scalar:
    if not value.HasField("number_value"):
        return str(value.bool_value).lower() if value.HasField("bool_value") else value.string_value
    number = value.number_value
    return int(number) if number.is_integer() and abs(number) <= _EXACT_INTEGERS else number


def at(location: Location, image: Image) -> Fields:
    """The fields of one location: its own, and under those the ones in the image's file."""
    found: Fields = {}
    for holder in (image, location):
        if holder.HasField("facts"):
            found |= plain(holder.facts.fields)
    return found


def each_of(value: Scalar | list[Scalar]) -> list[Scalar]:
    return value if isinstance(value, list) else [value]


def first_of(fields: Fields, names: Collection[str]) -> str:
    return next((shown(fields[name]) for name in names if fields.get(name)), "")


def shown(value: Scalar | list[Scalar]) -> str:
    return ", ".join(map(str, each_of(value)))


def public_in(request: Filter | ListFieldsRequest) -> list[str] | None:
    """The fields that a visitor may know; None for the owner."""
    return list(map(name_of, request.visitor.fields)) if request.HasField("visitor") else None


def where(*texts: str) -> list[Condition]:
    """Conditions such as `price<100` or `category=vase`. Several `=` on a field mean any."""
    conditions: dict[object, Condition] = {}
    for text in texts:
        found = _CONDITION.fullmatch(text)
        if not (found and found[1].strip() and found[3].strip()):
            example = "`price<100`, `made>=1920` or `category=vase`"
            raise InvalidArgument(f"where: must be like {example}, not {text[:60]!r}")
        name, part = name_of(found[1]), OPERATORS[found[2].replace("==", "=")]
        value = Value(string_value=found[3].strip())
        condition = conditions.setdefault(name if part == "any_of" else text, Condition(field=name))
        (condition.any_of.add() if part == "any_of" else getattr(condition, part)).CopyFrom(value)
    return list(conditions.values())


def _elements(value: Value) -> list[Value]:
    return list(value.list_value.values) if value.HasField("list_value") else [value]


def _native(value: Any) -> object:
    """What NumPy and pandas hold, as Python's own values."""
    if getattr(getattr(value, "dtype", None), "kind", "") == "M":
        value = value.astype("datetime64[us]")  # Nanoseconds would come out as a number.
    return value.tolist() if hasattr(value, "tolist") else value


def _scalar(value: object, name: str) -> Scalar | None:
    # Comparing pandas' NA gives NA.
    if value is None or (value != value) is not False:
        return None
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, str | bool):
        return value
    if isinstance(value, Real) or hasattr(value, "__float__"):
        is_exact = not isinstance(value, int) or abs(value) <= _EXACT_INTEGERS
        return float(value) if is_exact else str(value)
    problem = f"must be a text, a number, a date or a list, not {type(value).__name__}"
    raise InvalidArgument(f"fields.{name}: {problem}")
