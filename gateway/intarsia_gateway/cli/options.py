"""Options that several commands share. Every setting is also an INTARSIA_* variable."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from intarsia.client import Client
    from intarsia.wiring import Wiring

Decorator = Callable[[Any], Any]

FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
PORT = click.IntRange(0, 65535)


def setting(name: str, help: str, **details: Any) -> Decorator:
    """An option that can also be set in the environment."""
    variable = "INTARSIA_" + name[2:].upper().replace("-", "_")
    details.setdefault("show_default", "default" in details)
    return click.option(name, envvar=variable, show_envvar=True, help=help, **details)


def together(*options: Decorator) -> Decorator:
    """Several options as one decorator, in the order given."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def gathered(parameter: str, kind: Any, *options: Decorator) -> Decorator:
    """Options that reach the command as one dataclass, whose fields have their names."""

    def decorate(command: Any) -> Any:
        @functools.wraps(command)
        def gather(**given: Any) -> Any:
            names = [each.name for each in dataclasses.fields(kind) if each.name in given]
            group = kind(**{name: given.pop(name) for name in names})
            return command(**given, **{parameter: group})

        return together(*options)(gather)

    return decorate


json_output = click.option("--json", "as_json", is_flag=True, help="Print the reply as JSON.")


@dataclass(frozen=True)
class Connection:
    """Which collection a command works on. Fields that can hold a secret stay out of `repr`."""

    data: Path | None = None
    elasticsearch: str | None = field(default=None, repr=False)
    server: str | None = None
    token: str | None = field(default=None, repr=False)
    tls_ca: Path | None = None
    elasticsearch_index: str = "intarsia"
    elasticsearch_shards: int = 1
    elasticsearch_replicas: int | None = None
    elasticsearch_api_key: str | None = field(default=None, repr=False)
    elasticsearch_user: str = "elastic"
    elasticsearch_password: str | None = field(default=None, repr=False)
    elasticsearch_ca: Path | None = None
    elasticsearch_timeout: float = 30
    workers: int | None = None

    def wiring(
        self, addresses: Mapping[str, str | None] | None = None, may_create: bool = True
    ) -> Wiring:
        from intarsia.client import default_data_folder
        from intarsia.matching.stores.elastic.settings import ElasticSettings
        from intarsia.rpc.contracts import Access
        from intarsia.wiring import Wiring

        cluster = None
        if self.elasticsearch:
            names = (each.name for each in dataclasses.fields(ElasticSettings)[1:])
            given = {name: getattr(self, f"elasticsearch_{name}") for name in names}
            cluster = ElasticSettings(self.elasticsearch, **given)
        named = {"catalog": self.server} if addresses is None else addresses
        # Nobody can have mistyped a default.
        is_default = self.elasticsearch_index == "intarsia" if cluster else not self.data
        return Wiring(
            data=self.data or default_data_folder(),
            elasticsearch=cluster,
            addresses={name: address for name, address in named.items() if address},
            access=Access((self.token or "").strip(), tls_ca=self.tls_ca),
            workers=self.workers or 0,
            may_create=may_create or is_default,
        )

    def client(self, *, may_create: bool = False, originals: Sequence[Path] = ()) -> Client:
        """A client that is closed when the command ends."""
        from intarsia.client import Client

        folders = tuple(os.fsencode(folder.absolute()) for folder in originals)
        wiring = dataclasses.replace(self.wiring(may_create=may_create), originals=folders)
        return click.get_current_context().with_resource(Client(wiring))


_ELASTICSEARCH: dict[str, tuple[str, dict[str, Any]]] = {
    "index": ("Name of the index's alias.", {"default": "intarsia", "metavar": "NAME"}),
    "shards": ("Shards of a new index.", {"default": 1, "type": click.IntRange(1, 1024)}),
    "replicas": ("Replicas of a new index; default 1 if it fits.", {"type": click.IntRange(0, 99)}),
    "api-key": ("Encoded API key.", {"metavar": "SECRET"}),
    "user": ("User name.", {"default": "elastic", "metavar": "NAME"}),
    "password": ("That user's password.", {"metavar": "SECRET"}),
    "ca": ("CA that signed the cluster's certificate.", {"type": EXISTING_FILE}),
    "timeout": ("Seconds to wait for an answer.", {"default": 30, "type": click.FloatRange(0.1)}),
}

data = setting(
    "--data",
    "Folder of the embedded store.",
    type=FOLDER,
    metavar="DIR",
    show_default="your user data folder",
)
connection = gathered(
    "connection",
    Connection,
    data,
    setting("--elasticsearch", "Use this Elasticsearch cluster instead.", metavar="URL"),
    setting("--server", "Use the Catalog that runs there instead.", metavar="HOST:PORT"),
    setting("--token", "Token that servers ask for and clients send.", metavar="SECRET"),
    setting("--tls-ca", "Call gRPC over TLS, trusting this CA.", type=EXISTING_FILE),
    *(
        setting(f"--elasticsearch-{name}", text, **details)
        for name, (text, details) in _ELASTICSEARCH.items()
    ),
)
# It joins the `connection` that follows it.
workers = setting(
    "--workers",
    "Threads that analyse images.",
    type=click.IntRange(1, 256),
    show_default="one per core",
)
exclude = setting(
    "--exclude",
    "Leave out names or paths that match, from now on.",
    metavar="GLOB",
    multiple=True,
)
unexclude = click.option(
    "--unexclude", help="Lift an earlier --exclude.", metavar="GLOB", multiple=True
)


def require_known_or_present(client: Client, paths: Sequence[str]) -> None:
    """Refuse a mistyped path. One that the collection knows may just be an unplugged drive."""
    from intarsia.workflows.known import known_files, sources_of
    from intarsia.workflows.local import absolute, scope_in

    for path in (path for path in paths if not os.path.lexists(path)):
        scopes = (
            (source.id, scope_in(source, absolute(path))) for source in sources_of(client.catalog)
        )
        if not any(s is not None and any(known_files(client.catalog, i, s)) for i, s in scopes):
            raise click.BadParameter(f"{path!r} does not exist.", param_hint="PATH")
