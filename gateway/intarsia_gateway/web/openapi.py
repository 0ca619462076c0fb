"""Derives the OpenAPI description from the route table and the protos, comments included."""

import functools
from collections.abc import Iterable, Iterator
from importlib import metadata, resources
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorSet

from intarsia.v1.collection_pb2 import Filter, Item, ListImagesRequest, Location
from intarsia.v1.query_pb2 import Query
from intarsia_gateway.web.site import Route

Schema = dict[str, Any]

_SCALARS: dict[int, Schema] = {
    FieldDescriptor.TYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.TYPE_BYTES: {"type": "string", "contentEncoding": "base64"},
    FieldDescriptor.TYPE_DOUBLE: {"type": "number"},
    FieldDescriptor.TYPE_FLOAT: {"type": "number"},
    FieldDescriptor.TYPE_STRING: {"type": "string"},
    FieldDescriptor.TYPE_UINT64: {"type": "string", "format": "uint64"},
    FieldDescriptor.TYPE_UINT32: {"type": "integer", "minimum": 0},
}
_WELL_KNOWN: dict[str, Schema] = {
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Struct": {"type": "object"},
    "google.protobuf.Value": {"type": ["string", "number"]},
}
_PARTS = {"query": Query.DESCRIPTOR, "location": Location.DESCRIPTOR, "item": Item.DESCRIPTOR}
_OTHER_INPUTS: dict[str, Schema] = {
    "image": {"type": "string", "format": "binary", "description": "A picture's file."},
    "url": {"type": "string", "description": "A public picture's URL, instead of `image`."},
    "kind": {
        "type": "string",
        "description": "Skipped files: `failed`, `unsupported` or `removed`. "
        "Duplicates: `copies`, `alike` or `edits`.",
    },
    "between": {"type": "array", "items": {"type": "string"}, "description": "Two folders."},
    "fields": {"type": "object", "description": "An item's fields, instead of `item`."},
    "where": {"type": "array", "items": {"type": "string"}, "description": "Such as `price<100`."},
    "source": {"type": "string", "description": "A source's id."},
    "path": {"type": "string", "contentEncoding": "base64", "description": "A path within it."},
    "descriptors": {"type": "boolean", "description": "Include the descriptors."},
}
_TEXT = {"type": "string"}
_ERROR = {
    "type": "object",
    "properties": {"error": {"type": "object", "properties": {"code": _TEXT, "message": _TEXT}}},
}


def document(routes: Iterable[Route], base_path: str) -> Schema:
    """An OpenAPI 3.1 document."""
    schemas: Schema = {"Error": _ERROR}
    paths: Schema = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Intarsia", "version": metadata.version("intarsia")},
        "servers": [{"url": base_path or "/"}],
        "security": [{}, {"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: Schema) -> Schema:
    if isinstance(route.reply, str):
        content: Schema = {route.reply: {}}
    else:
        content = {"application/json": {"schema": _reference(route.reply.DESCRIPTOR, schemas)}}
    error = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    in_path = [{"name": "id", "in": "path", "required": True, "schema": _TEXT}]
    operation: Schema = {
        "operationId": route.handler.__name__,
        "summary": route.handler.__doc__,
        "parameters": in_path if "{id}" in route.path else [],
        "responses": {
            "200": {"description": "Done.", "content": content},
            "default": {"description": "The message names the cause.", "content": error},
        },
    }
    inputs = {name: _input(name, schemas) for name in route.inputs}
    if route.method == "GET":
        operation["parameters"] += [
            {"name": n, "in": "query", "schema": s} for n, s in inputs.items()
        ]
    elif inputs:
        bodies = {"multipart/form-data": {"schema": {"type": "object", "properties": inputs}}}
        for name in inputs.keys() & {"query", "item"}:
            bodies["application/json"] = {"schema": inputs[name]}
        operation["requestBody"] = {"content": bodies}
    return operation


def _input(name: str, schemas: Schema) -> Schema:
    if name in _PARTS:
        return _reference(_PARTS[name], schemas)
    known = {**Filter.DESCRIPTOR.fields_by_name, **ListImagesRequest.DESCRIPTOR.fields_by_name}
    return _OTHER_INPUTS.get(name) or _field(known[name], schemas)


def _reference(message: Any, schemas: Schema) -> Schema:
    if message.full_name in _WELL_KNOWN:
        return _WELL_KNOWN[message.full_name]
    name = message.full_name.removeprefix("intarsia.v1.")
    if name not in schemas:
        schema = schemas[name] = {"type": "object", "description": _comments()[message.full_name]}
        schema["properties"] = {field.json_name: _field(field, schemas) for field in message.fields}
        schema["additionalProperties"] = False
    return {"$ref": f"#/components/schemas/{name}"}


def _field(field: Any, schemas: Schema) -> Schema:
    message: Descriptor | None = field.message_type
    if message and message.GetOptions().map_entry:
        value = _SCALARS[message.fields_by_name["value"].type]
        schema: Schema = {"type": "object", "additionalProperties": value}
    else:
        if field.enum_type:
            schema = {"enum": [value.name for value in field.enum_type.values]}
        else:
            schema = _reference(message, schemas) if message else _SCALARS[field.type]
        schema = {"type": "array", "items": schema} if field.is_repeated else schema
    return {**schema, "description": _comments()[field.full_name]}


@functools.cache
def _comments() -> dict[str, str]:
    """The comment above each message and field, by full name."""
    data = resources.files("intarsia.v1").joinpath("sources.binpb").read_bytes()
    comments = {}
    for file in FileDescriptorSet.FromString(data).file:
        by_path = {tuple(at.path): at.leading_comments for at in file.source_code_info.location}
        for name, path in _source_paths(file.package, (4,), file.message_type):
            comments[name] = " ".join(by_path.get(path, "").split())
    return comments


def _source_paths(
    scope: str, path: tuple[int, ...], messages: Iterable[DescriptorProto]
) -> Iterator[tuple[str, tuple[int, ...]]]:
    # In descriptor.proto, a file's messages are field 4; a message's fields 2, and its messages 3.
    for index, message in enumerate(messages):
        name = f"{scope}.{message.name}"
        yield name, (*path, index)
        for position, field in enumerate(message.field):
            yield f"{name}.{field.name}", (*path, index, 2, position)
        yield from _source_paths(name, (*path, index, 3), message.nested_type)
