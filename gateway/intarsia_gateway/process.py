"""The life of a listening process: start, warm up, stay ready, drain, stop."""

import asyncio
import contextlib
import functools
import logging
import os
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import click
import prometheus_client

from intarsia.errors import IntarsiaError
from intarsia.rpc import admission
from intarsia.rpc.server import Server, host_and_port
from intarsia_gateway import logs
from intarsia_gateway.cli.options import Options, wiring_of

if TYPE_CHECKING:
    from aiohttp import web

    from intarsia.client import Client

_CHECK_SECONDS = 1
_GRACE_SECONDS = 20
_log = logging.getLogger(__name__)


class Work(Protocol):
    """What a process's readiness depends on."""

    def warm_up(self) -> None: ...

    def check(self) -> None: ...


class Process:
    """Add what it should serve, then `run` it."""

    def __init__(self, options: Options) -> None:
        self._options, self._wiring = options, wiring_of(options)
        self._host: str = options["host"]
        admission.require_token_beyond_loopback(self._host, self._wiring.access.token)
        logs.configure(options["log_format"], options["log_level"])
        self._capacity: int = options["max_calls"] or admission.default_capacity()
        self._ready, self._stopping = threading.Event(), threading.Event()
        self._grpc: Server | None = None
        self._app: web.Application | None = None
        self._follower: Callable[[], threading.Thread] | None = None

    def add_grpc(self, services: Mapping[str, object]) -> None:
        port, probe_port = self._options["grpc_port"], self._options["probe_port"]
        self._grpc = Server(services, self._host, port, self._wiring.access, self._capacity)
        if probe_port:
            self._grpc.serve_probes(probe_port)

    def add_web(self, client: "Client") -> None:
        from intarsia.sources.originals import Originals
        from intarsia.sources.roots import absolute
        from intarsia_gateway.web.app import create_app
        from intarsia_gateway.web.site import Site

        options = self._options
        site = Site(
            client=client,
            originals=Originals(self._wiring.data, list(map(absolute, options["originals"]))),
            is_ready=self._ready.is_set,
            base_path=options["base_path"],
            allowed_hosts=options["allowed_host"],
            on_loopback=admission.is_loopback(self._host),
            token=self._wiring.access.token,
            public=options["public"],
            capacity=self._capacity,
        )
        self._app = create_app(site)

    def add_folders(self, client: "Client", paths: Sequence[str], exclude: Sequence[str]) -> None:
        from intarsia_gateway.following import start_following

        if paths:
            self._follower = functools.partial(
                start_following, client, paths, exclude, self._stopping
            )

    def run(self, work: Work) -> None:
        """Serve until SIGTERM or SIGINT."""
        try:
            asyncio.run(self._serve(work))
        finally:
            self._stopping.set()
            if self._grpc:
                self._grpc.stop(0)

    async def _serve(self, work: Work) -> None:
        signalled = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        if port := self._options["metrics_port"]:
            prometheus_client.start_http_server(port, self._host)
        follower = self._follower() if self._follower else None
        async with contextlib.AsyncExitStack() as stack:
            lines = [await self._listen_http(stack)] if self._app is not None else []
            if self._grpc:
                lines.append(f"gRPC on {host_and_port(self._host, self._grpc.port)}")
                stack.push_async_callback(asyncio.to_thread, self._grpc.stop, _GRACE_SECONDS)
            click.echo("\n".join(lines))
            checker = threading.Thread(target=self._keep_checking, args=[work], daemon=True)
            checker.start()
            await signalled.wait()
            self._stopping.set()
            self._set_ready(False)
            # Load balancers need a moment to learn that this process is no longer ready.
            await asyncio.sleep(self._options["drain_seconds"])
        for thread in filter(None, (follower, checker)):
            thread.join(_GRACE_SECONDS / 4)

    async def _listen_http(self, stack: contextlib.AsyncExitStack) -> str:
        from aiohttp import web

        from intarsia_gateway.web.site import SITE

        assert self._app is not None
        runner = web.AppRunner(self._app, access_log=None, shutdown_timeout=_GRACE_SECONDS)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        port = self._options["port"]
        try:
            await web.TCPSite(runner, self._host, port, backlog=1024).start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise IntarsiaError(f"cannot listen on port {port} (--port): {reason}") from None
        address = host_and_port(self._host, runner.addresses[0][1])
        return f"Intarsia is at http://{address}{self._app[SITE].base_path}/"

    def _keep_checking(self, work: Work) -> None:
        is_warm, last_fault = False, ""
        while not self._stopping.is_set():
            try:
                if not is_warm:
                    work.warm_up()
                    is_warm = True
                work.check()
                fault = ""
            except IntarsiaError as error:
                fault = str(error)
            if fault and fault != last_fault:
                _log.warning("Not ready: %s", fault)
            self._set_ready(not fault and not self._stopping.is_set())
            last_fault = fault
            self._stopping.wait(_CHECK_SECONDS)

    def _set_ready(self, ready: bool) -> None:
        (self._ready.set if ready else self._ready.clear)()
        if self._grpc:
            self._grpc.set_ready(ready)
