"""Options that several commands share. Every setting is also an INTARSIA_* variable."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from intarsia.client import Client
    from intarsia.wiring import Wiring

Options = dict[str, Any]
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


json_output = click.option("--json", "as_json", is_flag=True, help="Print the reply as JSON.")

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

collection = together(
    setting(
        "--data",
        "Folder of the embedded store.",
        type=FOLDER,
        metavar="DIR",
        show_default="your user data folder",
    ),
    setting("--elasticsearch", "Use this Elasticsearch cluster instead.", metavar="URL"),
    setting("--server", "Use the Catalog that runs there instead.", metavar="HOST:PORT"),
    setting("--token", "Token that servers ask for and clients send.", metavar="SECRET"),
    setting("--tls-ca", "Call gRPC over TLS, trusting this CA.", type=EXISTING_FILE),
    *(
        setting(f"--elasticsearch-{name}", text, **details)
        for name, (text, details) in _ELASTICSEARCH.items()
    ),
)

recipe_name = setting(
    "--recipe",
    "`default` is our best; `paper` is the two papers' methods and nothing else.",
    type=click.Choice(["default", "paper"]),
)
workers = setting(
    "--workers",
    "Threads that analyse images.",
    type=click.IntRange(1, 256),
    show_default="one per core",
)
model = together(
    setting(
        "--model",
        "Also match what regions show: dinov2, or siglip, which knows words too.",
        type=click.Choice(["dinov2", "siglip", "none"]),
    ),
    setting(
        "--model-folder",
        "Take --model from this folder, not from the hub. It is remembered.",
        type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    ),
)
analysis = together(
    recipe_name,
    model,
    setting(
        "--btc-spaces",
        "Colour spaces to keep BTC in besides kekre-luv, separated by commas, or `all`.",
        metavar="SPACES",
    ),
    workers,
)

exclude = setting(
    "--exclude", "Leave out names or paths that match.", metavar="GLOB", multiple=True
)


def wiring_of(options: Options) -> "Wiring":
    """Where the options say that the collection is."""
    from intarsia.client import default_data_folder
    from intarsia.matching.stores.elastic.settings import ElasticSettings
    from intarsia.rpc.contracts import Access
    from intarsia.wiring import Wiring

    cluster = None
    if url := options.get("elasticsearch"):
        names = (name.replace("-", "_") for name in _ELASTICSEARCH)
        cluster = ElasticSettings(url, **{name: options[f"elasticsearch_{name}"] for name in names})
    addresses = {name: options.get(name) for name in ("segmentation", "descriptor", "matching")}
    addresses["catalog"] = options.get("server")
    tls = (options.get(f"tls_{name}") for name in ("cert", "key", "ca"))
    return Wiring(
        data=options.get("data") or default_data_folder(),
        elasticsearch=cluster,
        addresses={name: address for name, address in addresses.items() if address},
        access=Access((options.get("token") or "").strip(), *tls),
        workers=options.get("workers") or 0,
    )


def client_of(options: Options) -> "Client":
    """A client that is closed when the command ends."""
    from intarsia.client import Client

    return click.get_current_context().with_resource(Client(wiring_of(options)))


def require_known_or_present(client: "Client", paths: Sequence[str]) -> None:
    """Refuse a mistyped path. One that the collection knows may just be an unmounted drive."""
    from intarsia.sources.roots import Roots, absolute, known_files

    for path in (path for path in paths if not os.path.lexists(path)):
        holders = Roots(client.catalog).holding(absolute(path))
        if not any(any(known_files(client.catalog, r.source.id, scope)) for r, scope in holders):
            raise click.BadParameter(f"{path!r} does not exist.", param_hint="PATH")
