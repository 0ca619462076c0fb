"""Messages as JSON, by protobuf's standard mapping, and label maps as PNG."""

import base64
import contextlib
import io
import json
from typing import Any

import orjson
from google.protobuf import json_format
from google.protobuf.message import Message

from intarsia.errors import InvalidArgument
from intarsia.v1.analysis_pb2 import LabelMap


def to_json(message: Message, indent: bool = False) -> bytes:
    """Fields at their default are written too, so that `"indexing": false` is there to read."""
    fields = json_format.MessageToDict(message, always_print_fields_with_no_presence=True)
    return orjson.dumps(fields, option=orjson.OPT_INDENT_2 if indent else None)


def from_json[Parsed: Message](text: str, message: Parsed, field: str) -> Parsed:
    """Fill a message from JSON; InvalidArgument says what does not fit."""
    try:
        if text.lstrip()[:1] != "{":
            raise json_format.ParseError("must be a JSON object")
        _check_bytes(json.loads(text), message.DESCRIPTOR, field)
        return json_format.Parse(text, message, max_recursion_depth=16)
    except (json_format.ParseError, ValueError, RecursionError) as error:
        raise InvalidArgument(f"{field}: {' '.join(str(error).split())[:400]}") from None


def exact_base64(text: str, field: str) -> bytes:
    """The bytes of padded base64 in either alphabet, refused if other text would give the same."""
    standard = text.replace("-", "+").replace("_", "/")
    with contextlib.suppress(ValueError):
        data = base64.b64decode(standard, validate=True)
        if standard == base64.b64encode(data).decode():
            return data
    example = base64.b64encode(text[:60].encode(errors="replace")).decode()
    raise InvalidArgument(
        f"{field}: must be exact base64, as {example!r} is of {text[:60]!r}; "
        "a location can give a plain name as its `address` instead"
    )


def _check_bytes(given: Any, descriptor: Any, path: str) -> None:
    """protobuf's parser drops what does not fit base64, so different names would become one."""
    for name, value in given.items() if isinstance(given, dict) else ():
        field = descriptor.fields_by_name.get(name) or descriptor.fields_by_camelcase_name.get(name)
        for item in (value if isinstance(value, list) else [value]) if field else ():
            if field.message_type:
                _check_bytes(item, field.message_type, f"{path}.{name}")
            elif field.type == field.TYPE_BYTES and isinstance(item, str):
                exact_base64(item, f"{path}.{name}")


def label_png(label_map: LabelMap) -> bytes:
    """An 8-bit grey PNG whose values are region numbers."""
    from PIL import Image

    out = io.BytesIO()
    Image.frombytes("L", (label_map.width, label_map.height), label_map.labels).save(out, "PNG")
    return out.getvalue()
