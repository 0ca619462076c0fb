"""A channel to a service, and its methods as typed calls."""

import contextvars
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message
from grpc_health.v1 import health_pb2, health_pb2_grpc

from intarsia.domain import context
from intarsia.domain.limits import MAX_MESSAGE_BYTES
from intarsia.errors import BY_CODE, IntarsiaError, Unavailable, require
from intarsia.rpc.contracts import CONTRACTS, SLOW_CALLS, Access, call_kind

Request = TypeVar("Request", bound=Message)
Reply = TypeVar("Reply", bound=Message)

_CALL_SECONDS = 120
_SLOW_CALL_SECONDS = 24 * 3600
_HEALTH_TRIES = 4
_RETRY = {
    "maxAttempts": 5,
    "initialBackoff": "0.05s",
    "maxBackoff": "1s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}


class Remote:
    """A service at `HOST:PORT`, or at several separated by commas. Calls take turns among them."""

    def __init__(self, service: str, address: str, access: Access) -> None:
        is_url = address.startswith(("http://", "https://"))
        require(not is_url, f"address of {service}", "must be its gRPC HOST:PORT, not a URL")
        self._service, self._address = service, address
        self._token = [("authorization", f"Bearer {access.token}")] if access.token else []
        contract = CONTRACTS[service]
        # Every call without a stream is safe to repeat.
        repeatable = [
            {"service": contract.full_name, "method": method.name}
            for method in contract.methods
            if call_kind(method) == "unary_unary"
        ]
        config = {
            "loadBalancingConfig": [{"round_robin": {}}],
            "methodConfig": [{"name": repeatable, "retryPolicy": _RETRY}],
        }
        options = [
            ("grpc.service_config", json.dumps(config)),
            ("grpc.service_config_disable_resolution", 1),
            ("grpc.max_receive_message_length", -1),
            ("grpc.per_rpc_retry_buffer_size", MAX_MESSAGE_BYTES),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.dns_min_time_between_resolutions_ms", 2000),
            # Finds a machine that vanished without closing its connections.
            ("grpc.keepalive_time_ms", 20_000),
            ("grpc.keepalive_timeout_ms", 20_000),
            ("grpc.enable_http_proxy", 0),
        ]
        target = f"ipv4:{address}" if "," in address else address
        if access.tls_ca:
            credentials = grpc.ssl_channel_credentials(access.tls_ca.read_bytes())
            self._channel = grpc.secure_channel(target, credentials, options)
        else:
            self._channel = grpc.insecure_channel(target, options)
        self._methods = contract.methods_by_name

    def check(self) -> None:
        """Raise Unavailable unless a replica is ready. Each try goes to the next one."""
        health: Any = health_pb2_grpc.HealthStub(self._channel)
        for _ in range(_HEALTH_TRIES):
            try:
                reply = health.Check(health_pb2.HealthCheckRequest(), timeout=1)
                if reply.status == health_pb2.HealthCheckResponse.SERVING:
                    return
                problem = "is not ready"
            except grpc.RpcError as error:
                problem = f"does not answer: {error.details()}"
        raise Unavailable(f"{self._service} at {self._address} {problem}")

    def warm_up(self) -> None:
        """A remote service warms itself up."""

    def close(self) -> None:
        self._channel.close()

    def _unary(
        self, name: str, request: type[Request], reply: type[Reply]
    ) -> Callable[[Request], Reply]:
        call = self._caller(name, request, reply)
        return lambda message: next(call(message))

    def _downstream(
        self, name: str, request: type[Request], reply: type[Reply]
    ) -> Callable[[Request], Iterator[Reply]]:
        return self._caller(name, request, reply)

    def _upstream(
        self, name: str, request: type[Request], reply: type[Reply]
    ) -> Callable[[Iterable[Request]], Reply]:
        call = self._caller(name, request, reply)
        return lambda messages: next(call(messages))

    def _caller(
        self, name: str, request_type: type[Request], reply_type: type[Reply]
    ) -> Callable[[Request | Iterable[Request]], Iterator[Reply]]:
        method = self._methods[name]
        assert (method.input_type, method.output_type) == (
            request_type.DESCRIPTOR,
            reply_type.DESCRIPTOR,
        )
        stub = getattr(self._channel, call_kind(method))(
            f"/{method.containing_service.full_name}/{method.name}",
            request_type.SerializeToString,
            reply_type.FromString,
        )
        most = _SLOW_CALL_SECONDS if method.name in SLOW_CALLS else _CALL_SECONDS
        has_stream = method.client_streaming or method.server_streaming

        def replies(request: Any) -> Iterator[Any]:
            faults: list[Exception] = []
            metadata = [*self._token, (context.REQUEST_ID_HEADER, context.request_id.get())]
            left = context.seconds_left(float("inf") if has_stream else most)
            if method.client_streaming:
                request = _watched(request, faults, contextvars.copy_context())
            reply = None
            try:
                reply = stub(request, None if left == float("inf") else left, metadata)
                yield from reply if method.server_streaming else [reply]
            except grpc.RpcError as error:
                raise (faults[0] if faults else self._translated(error)) from None
            finally:
                if method.server_streaming and reply is not None:
                    reply.cancel()

        return replies

    def _translated(self, error: grpc.RpcError) -> IntarsiaError:
        code, details = error.code().name, error.details() or ""
        kind = BY_CODE.get(code, Unavailable if code == "CANCELLED" else IntarsiaError)
        if "Failed parsing HTTP/2" in details:
            details = "does not speak gRPC; is that the port of the pages?"
        if kind is Unavailable:
            return Unavailable(f"{self._service} at {self._address}: {details}")
        return kind(details)


def _watched(requests: Any, faults: list[Exception], caller: contextvars.Context) -> Iterator[Any]:
    """gRPC reads requests in a thread of its own, and would hide why that failed."""
    requests = iter(requests)
    try:
        while (request := caller.run(next, requests, None)) is not None:
            yield request
    except Exception as fault:
        faults.append(fault)
        raise
