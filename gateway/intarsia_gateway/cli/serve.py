"""The commands that listen: `serve` runs everything, and `run` one service."""

import dataclasses
import functools
import os

import click

from intarsia_gateway.cli import options, recipe
from intarsia_gateway.cli.options import Connection, setting
from intarsia_gateway.cli.recipe import Choice
from intarsia_gateway.server.settings import Listening

_GRPC_PORTS = {"catalog": 50051, "segmentation": 50052, "descriptor": 50053, "matching": 50054}
_SAMPLES = (
    "astronaut.png brick.png camera.png chelsea.png coffee.png coins.png color.png grass.png "
    "gravel.png horse.png hubble_deep_field.jpg ihc.png moon.png motorcycle_left.png "
    "motorcycle_right.png retina.jpg rocket.jpg"
)

_listening = options.gathered(
    "listening",
    Listening,
    setting("--host", "Address to listen on. Any but loopback needs --token.", default="127.0.0.1"),
    setting("--port", "Port of the pages and the HTTP API.", type=options.PORT, default=8080),
    setting("--grpc-port", "Port for gRPC.", type=options.PORT, show_default="50051 for Catalog"),
    setting("--base-path", "Path under which a reverse proxy serves the pages.", default=""),
    setting("--allowed-host", "A further name for this server.", metavar="NAME", multiple=True),
    setting("--public", "Let anyone search, as a visitor who sees no local paths.", is_flag=True),
    setting("--public-field", "A field that visitors may see and filter by.", metavar="NAME",
            multiple=True),
    setting("--allow-origin", "A site whose pages may search, as visitors.", metavar="ORIGIN",
            multiple=True),
    setting("--originals", "Also serve originals from here.", type=options.FOLDER, multiple=True),
    setting("--tls-cert", "Serve gRPC over TLS with this chain.", type=options.EXISTING_FILE),
    setting("--tls-key", "The private key of --tls-cert.", type=options.EXISTING_FILE),
    setting("--probe-port", "Also answer gRPC health checks here, without TLS.", type=options.PORT),
    setting("--metrics-port", "Serve Prometheus metrics here.", type=options.PORT),
    setting("--max-calls", "Calls held at once; more are refused.", type=click.IntRange(1, 4096),
            show_default="16 per core"),
    setting("--drain-seconds", "After SIGTERM, go on serving this long while not ready.",
            type=click.FloatRange(0, 600), default=0),
    setting("--log-format", "Form of log lines.", type=click.Choice(["text", "json"]),
            default="text"),
    setting("--log-level", "`info` logs every call.", default="warning",
            type=click.Choice(["debug", "info", "warning", "error"])),
)  # fmt: skip


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--samples", is_flag=True, help="Index the photos that come with scikit-image.")
@options.exclude
@options.unexclude
@click.option("--unfollow", help="Stop following this folder.", metavar="PATH", multiple=True)
@_listening
@recipe.choice
@options.workers
@options.connection
def serve(
    paths: tuple[str, ...],
    samples: bool,
    exclude: tuple[str, ...],
    unexclude: tuple[str, ...],
    unfollow: tuple[str, ...],
    listening: Listening,
    choice: Choice,
    connection: Connection,
) -> None:
    """Serve the pages, the HTTP API and gRPC from one process.

    Each PATH is indexed meanwhile, and followed as it changes, in later runs too.
    """
    from intarsia_gateway.server import following, upkeep
    from intarsia_gateway.server.process import Process

    if samples:
        paths += _sample_photos()
    if listening.grpc_port is None:
        listening = dataclasses.replace(listening, grpc_port=_GRPC_PORTS["catalog"])
    process = Process(listening, connection.wiring())
    client = connection.client(may_create=True, originals=listening.originals)
    options.require_known_or_present(client, paths)
    recipe.apply(client, choice, fetches=False)
    followed = following.paths_to_follow(client, paths, unfollow)
    # With no PATH, these are meant for the folders that it follows.
    chosen = paths or tuple(map(os.fsdecode, followed))
    for pattern in unexclude:
        client.unexclude(pattern, *chosen)
    if exclude:
        client.exclude(exclude, *chosen)
    names = ["catalog"] if connection.server else _GRPC_PORTS
    process.add_grpc({name: client.services.get(name) for name in names})
    process.add_web(client)
    if followed:
        process.add_thread(functools.partial(following.start_following, client, followed))
    if not connection.server:
        process.add_thread(functools.partial(upkeep.start_upkeep, client))
    process.run(client.catalog)


@click.command()
@click.argument("service", type=click.Choice([*_GRPC_PORTS, "gateway"]), metavar="SERVICE")
@options.together(
    *(
        setting(f"--{name}", f"For catalog: the {name} service.", metavar="HOST:PORT",
                default=f"127.0.0.1:{port}")
        for name, port in _GRPC_PORTS.items()
        if name != "catalog"
    )
)  # fmt: skip
@_listening
@options.workers
@options.connection
def run(service: str, listening: Listening, connection: Connection, **workers: str) -> None:
    """Run one service, which calls the others over gRPC.

    SERVICE is catalog, segmentation, descriptor, matching or gateway. The first four listen on
    ports 50051 to 50054, and find each other there; the gateway calls the Catalog at --server.
    """
    from intarsia.client import Client
    from intarsia.wiring import Services
    from intarsia_gateway.server import upkeep
    from intarsia_gateway.server.process import Process

    context = click.get_current_context()
    if service == "gateway":
        wiring = connection.wiring(
            {"catalog": connection.server or f"127.0.0.1:{_GRPC_PORTS['catalog']}"}
        )
        process, client = Process(listening, wiring), context.with_resource(Client(wiring))
        process.add_web(client)
        return process.run(client.catalog)
    if listening.grpc_port is None:
        is_given = context.get_parameter_source("port") is click.core.ParameterSource.COMMANDLINE
        port = listening.port if is_given else _GRPC_PORTS[service]
        listening = dataclasses.replace(listening, grpc_port=port)
    wiring = connection.wiring({**workers, service: None})
    process = Process(listening, wiring)
    if service == "catalog":
        client = context.with_resource(Client(wiring))
        process.add_thread(functools.partial(upkeep.start_upkeep, client))
    services = client.services if service == "catalog" else context.with_resource(Services(wiring))
    process.add_grpc({service: services.get(service)})
    return process.run(services.get(service))


def _sample_photos() -> tuple[str, ...]:
    from importlib import resources

    folder = resources.files("skimage") / "data"
    return tuple(filter(os.path.exists, (str(folder / name) for name in _SAMPLES.split())))
