"""A running gateway's settings and parts, and the table that its routes are declared in."""

import enum
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import IO

from aiohttp import web
from google.protobuf.message import Message

from intarsia.client import Client
from intarsia.domain.fields import name_of
from intarsia.errors import require
from intarsia.rpc.admission import default_capacity
from intarsia.rpc.protocols import Catalog
from intarsia.v1.collection_pb2 import Visitor
from intarsia.workflows.originals import Originals
from intarsia_gateway.forms import fields
from intarsia_gateway.web import origins
from intarsia_gateway.web.lanes import Load
from intarsia_gateway.web.privacy import for_visitors
from intarsia_gateway.web.sessions import Sessions


@dataclass
class Site:
    """What the gateway serves, and to whom."""

    client: Client
    originals: Originals
    is_ready: Callable[[], bool]
    base_path: str = ""
    allowed_hosts: Sequence[str] = ()
    on_loopback: bool = True
    token: str = field(default="", repr=False)
    public: bool = False
    public_fields: Sequence[str] = ()
    allowed_origins: Sequence[str] = ()
    capacity: int = field(default_factory=default_capacity)

    def __post_init__(self) -> None:
        self.base_path = f"/{self.base_path.strip('/')}".rstrip("/")
        is_plain = re.fullmatch(r"(/[\w.~-]+)*", self.base_path, re.ASCII)
        require(is_plain, "--base-path", "must be like /photos")
        self.public_fields = [name_of(n) for names in self.public_fields for n in names.split(",")]
        self.allowed_origins = list(map(origins.checked, self.allowed_origins))
        self.sessions = Sessions(self.token, self.client.catalog)


SITE = web.AppKey("site", Site)


@dataclass
class Call:
    """One request, read to its end. Handlers run in worker threads, and see only this."""

    site: Site
    request: web.Request
    # From the URL and the form alike. A JSON body is the field `query`, or `item`.
    fields: dict[str, list[str]]
    upload: IO[bytes] | None
    upload_name: str
    # False for a visitor to a public site.
    is_trusted: bool

    @property
    def catalog(self) -> Catalog:
        return self.site.client.catalog

    @property
    def visitor(self) -> Visitor | None:
        return None if self.is_trusted else Visitor(fields=self.site.public_fields)

    def field(self, name: str) -> str:
        return fields.last(self.fields, name)

    def visible[Shown: Message](self, message: Shown) -> Shown:
        """The message, less what this caller may not see."""
        return message if self.is_trusted else for_visitors(message, self.site.public_fields)


class Audience(enum.Enum):
    """Who may use a route where there is a token, or --public."""

    ANYONE = enum.auto()
    # Those with the token, and everyone under --public.
    SEARCHERS = enum.auto()
    OWNER = enum.auto()


Handler = Callable[[Call], Message | web.StreamResponse]


@dataclass(frozen=True)
class Route:
    """A route. One that returns a message answers with its JSON."""

    method: str
    path: str
    handler: Handler
    audience: Audience
    # For the OpenAPI description: a message type or a media type, and the inputs by name.
    reply: type[Message] | str = "text/html"
    inputs: Sequence[str] = ()
    load: Load = Load.ORDINARY


class Routes(list[Route]):
    """Collects routes from decorated handlers."""

    def add[AnyHandler: Handler](
        self,
        route: str,
        audience: Audience,
        reply: type[Message] | str = "text/html",
        inputs: Sequence[str] = (),
        load: Load = Load.ORDINARY,
    ) -> Callable[[AnyHandler], AnyHandler]:
        def register(handler: AnyHandler) -> AnyHandler:
            method, path = route.split()
            self.append(Route(method, path, handler, audience, reply, inputs, load))
            return handler

        return register


API_ROUTES = web.AppKey("api_routes", list[Route])
