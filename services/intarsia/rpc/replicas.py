"""The addresses of one service: whose turn it is, and whether a failed call is tried again."""

import contextlib
import itertools
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from intarsia.rpc.contracts import RETRY_TRAILER, Access

_ATTEMPTS, _FIRST_PAUSE, _HEALTH_TRIES = 5, 0.05, 4
_SHUNNED_SECONDS = 2
# Calls that a service has failed are repeated this many times at once, and then one in ten.
_BUDGET, _EARNED_BY_A_CALL = 10, 0.1
_OPTIONS = [
    # A name may stand for several replicas.
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 2000),
    ("grpc.enable_http_proxy", 0),
]
# These find a process that is frozen, or a machine that vanished. The first limits a handshake.
_IMPATIENT = [
    ("grpc.min_reconnect_backoff_ms", 5000),
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
]
# On a slow line, a ping may wait long behind a stream's uploads.
_PATIENT = [("grpc.keepalive_time_ms", 20_000), ("grpc.keepalive_timeout_ms", 20_000)]


@dataclass
class _Replica:
    channel: grpc.Channel
    for_streams: grpc.Channel
    shunned_until: float = 0


class Replicas:
    """Each address has channels of its own, so that its certificate is checked against it."""

    def __init__(self, addresses: str, access: Access) -> None:
        tls = access.tls_ca and grpc.ssl_channel_credentials(access.tls_ca.read_bytes())

        def channel(target: str, options: Sequence[tuple[str, object]]) -> grpc.Channel:
            if tls:
                return grpc.secure_channel(target, tls, [*_OPTIONS, *options])
            return grpc.insecure_channel(target, [*_OPTIONS, *options])

        self._every = [
            _Replica(channel(target, _IMPATIENT), channel(target, _PATIENT))
            for target in map(str.strip, addresses.split(","))
        ]
        self._turns, self._budget = itertools.count(), float(_BUDGET)

    def repeating[Reply](self, call: Callable[[grpc.Channel], Reply]) -> Reply:
        """A call that got no answer goes to the next replica. One that failed there does, once."""
        self._budget = min(_BUDGET, self._budget + _EARNED_BY_A_CALL)
        has_failed = False
        for attempt in range(_ATTEMPTS - 1):
            try:
                return call((replica := self._next()).channel)
            except grpc.RpcError as error:
                trailers: Any = error.trailing_metadata() or ()
                retry = dict(trailers).get(RETRY_TRAILER)
                if error.code() != grpc.StatusCode.UNAVAILABLE or retry == "no":
                    raise
                if not retry:
                    replica.shunned_until = time.monotonic() + _SHUNNED_SECONDS
                elif has_failed or self._budget < 1:
                    raise
                else:
                    has_failed, self._budget = True, self._budget - 1
            time.sleep(_FIRST_PAUSE * 2**attempt)
        return call(self._next().channel)

    def for_stream(self) -> grpc.Channel:
        """A stream cannot be repeated, so among several it goes to one that has just answered."""
        for replica in (self._next() for _ in self._every[1:]):
            with contextlib.suppress(grpc.RpcError):
                if _is_ready(replica.channel):
                    return replica.for_streams
            replica.shunned_until = time.monotonic() + _SHUNNED_SECONDS
        return self._next().for_streams

    def problem(self) -> str:
        """Why none is ready, if so."""
        for _ in range(max(_HEALTH_TRIES, len(self._every))):
            try:
                if _is_ready(self._next().channel):
                    return ""
                problem = "is not ready"
            except grpc.RpcError as error:
                problem = f"does not answer: {error.details()}"
        return problem

    def close(self) -> None:
        for replica in self._every:
            replica.channel.close()
            replica.for_streams.close()

    def _next(self) -> _Replica:
        now = time.monotonic()
        usable = [r for r in self._every if r.shunned_until < now] or self._every
        return usable[next(self._turns) % len(usable)]


def _is_ready(channel: grpc.Channel) -> bool:
    health: Any = health_pb2_grpc.HealthStub(channel)
    status = health.Check(health_pb2.HealthCheckRequest(), timeout=1).status
    return bool(status == health_pb2.HealthCheckResponse.SERVING)
