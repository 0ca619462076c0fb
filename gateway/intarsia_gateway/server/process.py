"""The life of a listening process: start, warm up, stay ready, drain, stop."""

import asyncio
import contextlib
import logging
import os
import secrets
import signal
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import click
import prometheus_client

from intarsia.errors import IntarsiaError
from intarsia.rpc import admission
from intarsia.rpc.protocols import Service
from intarsia.rpc.server import Server, host_and_port
from intarsia.wiring import Wiring
from intarsia_gateway.server import logs
from intarsia_gateway.server.settings import Listening

if TYPE_CHECKING:
    from aiohttp import web

    from intarsia.client import Client

_CHECK_SECONDS = 1
# A search's URL holds all its marks, and comes back as the Referer.
_MAX_URL_BYTES = 32_768
_GRACE_SECONDS = 20
_log = logging.getLogger(__name__)


class Process:
    """Add what it should serve, then `run` it."""

    def __init__(self, settings: Listening, wiring: Wiring) -> None:
        self._settings, self._host, self._data = settings, settings.host, wiring.data
        self._access = replace(wiring.access, tls_cert=settings.tls_cert, tls_key=settings.tls_key)
        admission.require_token_beyond_loopback(self._host, self._access.token)
        logs.configure(settings.log_format, settings.log_level)
        self._capacity = settings.max_calls or admission.default_capacity()
        self._ready, self._stopping = threading.Event(), threading.Event()
        self._grpc: Server | None = None
        self._app: web.Application | None = None
        self._starters: list[Callable[[threading.Event], threading.Thread]] = []

    def add_grpc(self, services: Mapping[str, Service]) -> None:
        access = self._access
        if self._settings.public and not access.token:
            # Everyone is a visitor then, and gRPC is closed to visitors.
            access = replace(access, token=secrets.token_hex(16))
        self._grpc = Server(
            services, self._host, self._settings.grpc_port or 0, access, self._capacity
        )
        if self._settings.probe_port:
            self._grpc.serve_probes(self._settings.probe_port)

    def add_web(self, client: Client) -> None:
        from intarsia.workflows.local import absolute
        from intarsia.workflows.originals import Originals
        from intarsia_gateway.web.app import create_app
        from intarsia_gateway.web.site import Site

        settings = self._settings
        site = Site(
            client=client,
            originals=Originals(self._data, list(map(absolute, settings.originals))),
            is_ready=self._ready.is_set,
            base_path=settings.base_path,
            allowed_hosts=settings.allowed_host,
            on_loopback=admission.is_loopback(self._host),
            token=self._access.token,
            public=settings.public,
            public_fields=settings.public_field,
            allowed_origins=settings.allow_origin,
            capacity=self._capacity,
        )
        self._app = create_app(site)

    def add_thread(self, start: Callable[[threading.Event], threading.Thread]) -> None:
        """`start` is given the event that says when to stop."""
        self._starters.append(start)

    def run(self, work: Service) -> None:
        """Serve until SIGTERM or SIGINT."""
        try:
            asyncio.run(self._serve(work))
        finally:
            self._stopping.set()
            if self._grpc:
                self._grpc.stop(0)

    async def _serve(self, work: Service) -> None:
        signalled = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        if port := self._settings.metrics_port:
            prometheus_client.start_http_server(port, self._host)
        threads = [start(self._stopping) for start in self._starters]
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
            await asyncio.sleep(self._settings.drain_seconds)
        for thread in (*threads, checker):
            thread.join(_GRACE_SECONDS / 4)

    async def _listen_http(self, stack: contextlib.AsyncExitStack) -> str:
        from aiohttp import web

        from intarsia_gateway.web.site import SITE

        assert self._app is not None
        runner = web.AppRunner(
            self._app,
            access_log=None,
            shutdown_timeout=_GRACE_SECONDS,
            handler_cancellation=True,
            max_line_size=_MAX_URL_BYTES,
            max_field_size=_MAX_URL_BYTES,
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        port = self._settings.port
        try:
            await web.TCPSite(runner, self._host, port, backlog=1024).start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise IntarsiaError(f"cannot listen on port {port} (--port): {reason}") from None
        address = host_and_port(self._host, runner.addresses[0][1])
        return f"Intarsia is at http://{address}{self._app[SITE].base_path}/"

    def _keep_checking(self, work: Service) -> None:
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
            except Exception as error:
                # If this thread ended, the process would be alive and never ready.
                fault = repr(error)
            if fault and fault != last_fault:
                _log.warning("Not ready: %s", fault)
            self._set_ready(not fault and not self._stopping.is_set())
            last_fault = fault
            self._stopping.wait(_CHECK_SECONDS)

    def _set_ready(self, ready: bool) -> None:
        (self._ready.set if ready else self._ready.clear)()
        if self._grpc:
            self._grpc.set_ready(ready)
