"""Messages as JSON, by protobuf's standard mapping, and label maps as PNG."""

import io
from typing import TypeVar

import orjson
from google.protobuf import json_format
from google.protobuf.message import Message

from intarsia.errors import InvalidArgument
from intarsia.v1.analysis_pb2 import LabelMap

Parsed = TypeVar("Parsed", bound=Message)


def to_json(message: Message, indent: bool = False) -> bytes:
    """Fields at their default are written too, so that `"indexing": false` is there to read."""
    fields = json_format.MessageToDict(message, always_print_fields_with_no_presence=True)
    return orjson.dumps(fields, option=orjson.OPT_INDENT_2 if indent else None)


def from_json(text: str, message: Parsed, field: str) -> Parsed:
    """Fill a message from JSON; InvalidArgument says what does not fit."""
    try:
        if text.lstrip()[:1] != "{":
            raise json_format.ParseError("must be a JSON object")
        return json_format.Parse(text, message, max_recursion_depth=16)
    except (json_format.ParseError, RecursionError) as error:
        raise InvalidArgument(f"{field}: {' '.join(str(error).split())[:400]}") from None


def label_png(label_map: LabelMap) -> bytes:
    """An 8-bit grey PNG whose values are region numbers."""
    from PIL import Image

    out = io.BytesIO()
    Image.frombytes("L", (label_map.width, label_map.height), label_map.labels).save(out, "PNG")
    return out.getvalue()
