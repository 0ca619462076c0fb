"""One gRPC server's life: listening, health, reflection, and draining."""

import contextlib
import itertools
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from intarsia.domain import context
from intarsia.domain.limits import MAX_MESSAGE_BYTES
from intarsia.errors import IntarsiaError, InvalidArgument
from intarsia.rpc import admission, metrics
from intarsia.rpc.contracts import (
    CONTRACTS,
    RETRY_TRAILER,
    SLOW_CALLS,
    Access,
    Relayed,
    call_kind,
    python_name,
)

LIVENESS = "liveness"
# For health checks, and for calls whose first message has yet to come. Idle threads are reused.
_SPARE_THREADS = 512
_STREAMS_PER_CALL = 8
_NO_DEADLINE = 10**8
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A second server on the port must fail, not share its calls.
    ("grpc.so_reuseport", 0),
    # Clients look the name up again when they reconnect, and so find new replicas.
    ("grpc.max_connection_age_ms", 30_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
]
_log = logging.getLogger(__name__)


def host_and_port(host: str, port: int) -> str:
    """`HOST:PORT`, with an IPv6 address in brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Server:
    """Serves implementations by service name. It listens at once, and is ready when told so."""

    def __init__(
        self, services: Mapping[str, object], host: str, port: int, access: Access, capacity: int
    ) -> None:
        admission.require_token_beyond_loopback(host, access.token)
        self._host = host
        # Each kind of call waits for its own kind, so that no slow or silent one stalls a search.
        self._quick, self._slow = admission.Admission(capacity), admission.Admission(capacity)
        self._streams = admission.Admission(_STREAMS_PER_CALL * capacity)
        self._names = [CONTRACTS[name].full_name for name in services]
        self._health = health.HealthServicer()
        self._health.set(LIVENESS, health_pb2.HealthCheckResponse.SERVING)
        self.set_ready(False)
        threads = (2 + _STREAMS_PER_CALL) * capacity + _SPARE_THREADS
        server = grpc.server(
            ThreadPoolExecutor(threads, "grpc"),
            [self._handlers(name, service) for name, service in services.items()],
            [_TokenCheck(access.token)] if access.token else [],
            _OPTIONS,
            maximum_concurrent_rpcs=threads,
        )
        listed = [*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(listed, server)
        self._servers: list[grpc.Server] = []
        self.port = self._start(server, port, _credentials(access))

    def serve_probes(self, port: int) -> None:
        """Answer health checks on a port of their own too, without TLS and whatever the load."""
        self._start(grpc.server(ThreadPoolExecutor(2, "probes"), options=_OPTIONS), port, None)

    def set_ready(self, ready: bool) -> None:
        status = health_pb2.HealthCheckResponse
        for name in ("", *self._names):
            self._health.set(name, status.SERVING if ready else status.NOT_SERVING)

    def stop(self, grace_seconds: float) -> None:
        """Take no new calls, and give those in hand time to end."""
        self.set_ready(False)
        for server in self._servers:
            server.stop(grace_seconds).wait()

    def _start(self, server: grpc.Server, port: int, tls: grpc.ServerCredentials | None) -> int:
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        address = host_and_port(self._host, port)
        try:
            port = (
                server.add_secure_port(address, tls) if tls else server.add_insecure_port(address)
            )
        except RuntimeError:
            problem = "is the port in use" + (", or the TLS key wrong?" if tls else "?")
            raise IntarsiaError(f"cannot listen for gRPC on {address}: {problem}") from None
        server.start()
        self._servers.append(server)
        return port

    def _handlers(self, name: str, service: object) -> grpc.GenericRpcHandler:
        contract = CONTRACTS[name]
        handlers = {
            method.name: getattr(grpc, f"{call_kind(method)}_rpc_method_handler")(
                self._guarded(name, method, getattr(service, python_name(method))),
                GetMessageClass(method.input_type).FromString,
                GetMessageClass(method.output_type).SerializeToString,
            )
            for method in contract.methods
        }
        return grpc.method_handlers_generic_handler(contract.full_name, handlers)

    def _guarded(self, name: str, method: MethodDescriptor, answer: Callable[[Any], Any]) -> Any:
        lane = self._slow if method.name in SLOW_CALLS else self._quick
        if method.client_streaming or method.server_streaming:
            lane = self._streams

        def unary(request: Any, call: grpc.ServicerContext) -> Any:
            request = _once_begun(request) if method.client_streaming else request
            with self._call(name, method.name, call), lane.admit():
                return answer(request)

        def streaming(request: Any, call: grpc.ServicerContext) -> Iterator[Any]:
            request = _once_begun(request) if method.client_streaming else request
            with self._call(name, method.name, call), lane.admit():
                yield from answer(request)

        return streaming if method.server_streaming else unary

    @contextlib.contextmanager
    def _call(self, service: str, method: str, call: grpc.ServicerContext) -> Iterator[None]:
        started, code, left = time.perf_counter(), "CANCELLED", call.time_remaining()
        given_id = str(dict(call.invocation_metadata()).get(context.REQUEST_ID_HEADER, ""))
        with context.request(given_id, left if left < _NO_DEADLINE else None) as request_id:
            try:
                yield
                code = "OK"
            except IntarsiaError as error:
                code = error.code
                retry = "no" if isinstance(error, Relayed) else "once"
                call.set_trailing_metadata(((RETRY_TRAILER, retry),))
                call.abort(grpc.StatusCode[code], str(error)[:2000])
            except grpc.RpcError:
                raise  # The caller hung up while sending.
            except Exception:
                code = "INTERNAL"
                _log.exception("%s.%s failed", service, method)
                call.abort(grpc.StatusCode.INTERNAL, f"internal error; see request {request_id}")
            finally:
                metrics.record(service, method, code, time.perf_counter() - started)


def _once_begun(requests: Iterator[Any]) -> Iterator[Any]:
    """Wait for a stream's first message, so that a silent one takes no place."""
    return itertools.chain(list(itertools.islice(requests, 1)), requests)


class _TokenCheck(grpc.ServerInterceptor):
    def __init__(self, token: str) -> None:
        self._expected = f"Bearer {token}"

    def intercept_service(self, continuation: Any, details: grpc.HandlerCallDetails) -> Any:
        given = str(dict(details.invocation_metadata).get("authorization", ""))
        is_probe = details.method == f"/{health.SERVICE_NAME}/Check"
        if is_probe or admission.same_secret(given, self._expected):
            return continuation(details)
        return grpc.stream_stream_rpc_method_handler(_refuse)


def _refuse(_: object, call: grpc.ServicerContext) -> Any:
    advice = "set INTARSIA_TOKEN, on the server too if that is public"
    call.abort(grpc.StatusCode.UNAUTHENTICATED, f"token: missing or wrong; {advice}")


def _credentials(access: Access) -> grpc.ServerCredentials | None:
    if access.tls_cert and access.tls_key:
        pair = access.tls_key.read_bytes(), access.tls_cert.read_bytes()
        return grpc.ssl_server_credentials([pair])
    if access.tls_cert or access.tls_key:
        raise InvalidArgument("--tls-cert and --tls-key: give both or neither")
    return None
