"""The commands that listen: `serve` runs everything, and `run` one service."""

import os
from typing import Any

import click

from intarsia_gateway.cli import options
from intarsia_gateway.cli.options import setting
from intarsia_gateway.cli.recipe import apply_recipe

_GRPC_PORTS = {"catalog": 50051, "segmentation": 50052, "descriptor": 50053, "matching": 50054}
_SAMPLES = (
    "astronaut.png brick.png camera.png chelsea.png coffee.png coins.png color.png grass.png "
    "gravel.png horse.png hubble_deep_field.jpg ihc.png moon.png motorcycle_left.png "
    "motorcycle_right.png retina.jpg rocket.jpg"
)

_listening = options.together(
    setting("--host", "Address to listen on. Any but loopback needs --token.", default="127.0.0.1"),
    setting("--port", "Port of the pages and the HTTP API.", type=options.PORT, default=8080),
    setting("--grpc-port", "Port for gRPC.", type=options.PORT, show_default="50051 for Catalog"),
    setting("--base-path", "Path under which a reverse proxy serves the pages.", default=""),
    setting("--allowed-host", "A further name for this server.", metavar="NAME", multiple=True),
    setting("--public", "Let anyone search without the token; hides local paths.", is_flag=True),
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
@_listening
@options.analysis
@options.collection
def serve(paths: tuple[str, ...], samples: bool, exclude: tuple[str, ...], **given: Any) -> None:
    """Serve the pages, the HTTP API and gRPC from one process.

    Each PATH is indexed meanwhile, and followed as it changes.
    """
    from intarsia_gateway.process import Process

    if samples:
        paths += _sample_photos()
    if given["grpc_port"] is None:
        given["grpc_port"] = _GRPC_PORTS["catalog"]
    process = Process(given)
    client = options.client_of(given)
    options.require_known_or_present(client, paths)
    apply_recipe(client, given)
    names = ["catalog"] if given["server"] else _GRPC_PORTS
    process.add_grpc({name: client.services.get(name) for name in names})
    process.add_web(client)
    process.add_folders(client, paths, exclude)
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
@options.collection
def run(service: str, **given: Any) -> None:
    """Run one service, which calls the others over gRPC.

    SERVICE is catalog, segmentation, descriptor, matching or gateway. The first four listen on
    ports 50051 to 50054, and find each other there; the gateway calls the Catalog at --server.
    """
    from intarsia.wiring import Services
    from intarsia_gateway.process import Process

    if service == "gateway":
        given["server"] = given["server"] or f"127.0.0.1:{_GRPC_PORTS['catalog']}"
        process, client = Process(given), options.client_of(given)
        process.add_web(client)
        return process.run(client.catalog)
    given["server"] = given[service] = None
    if given["grpc_port"] is None:
        origin = click.get_current_context().get_parameter_source("port")
        port_given = origin is click.core.ParameterSource.COMMANDLINE
        given["grpc_port"] = given["port"] if port_given else _GRPC_PORTS[service]
    process = Process(given)
    with Services(options.wiring_of(given)) as services:
        process.add_grpc({service: services.get(service)})
        return process.run(services.get(service))


def _sample_photos() -> tuple[str, ...]:
    from importlib import resources

    folder = resources.files("skimage") / "data"
    return tuple(filter(os.path.exists, (str(folder / name) for name in _SAMPLES.split())))
