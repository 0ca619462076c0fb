"""The four services' contracts, and how their methods are named in Python."""

import keyword
import re
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor

from intarsia.errors import Unavailable
from intarsia.v1 import catalog_pb2, descriptor_pb2, matching_pb2, segmentation_pb2

CONTRACTS: dict[str, ServiceDescriptor] = {
    "segmentation": segmentation_pb2.DESCRIPTOR.services_by_name["SegmentationService"],
    "descriptor": descriptor_pb2.DESCRIPTOR.services_by_name["DescriptorService"],
    "matching": matching_pb2.DESCRIPTOR.services_by_name["MatchingService"],
    "catalog": catalog_pb2.DESCRIPTOR.services_by_name["CatalogService"],
}
# Calls that may take as long as the collection is large, or a download is slow.
SLOW_CALLS = {
    "DeleteSource", "FindDuplicates", "ForgetAway", "LoadModel", "MoveFiles", "PutSource",
    "RemoveFiles", "SetRecipe",
}  # fmt: skip
# With an error that a service itself gives: `once` or `no`.
RETRY_TRAILER = "x-intarsia-retry"


@dataclass(frozen=True)
class Access:
    """The token that servers ask for and clients send, and the files for TLS."""

    token: str = field(default="", repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_ca: Path | None = None


def python_name(method: MethodDescriptor) -> str:
    """`GetStatus` is `get_status`, and `Import` is `import_`."""
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower()
    return f"{name}_" if keyword.iskeyword(name) else name


def call_kind(method: MethodDescriptor) -> str:
    """Such as `unary_stream`, as gRPC's Python API names it."""
    sides = (method.client_streaming, method.server_streaming)
    return "_".join("stream" if streams else "unary" for streams in sides)


class Relayed(Unavailable):
    """A further service failed. The hop next to it has tried again, so no other does."""
