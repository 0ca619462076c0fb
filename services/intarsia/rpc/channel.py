"""A channel to a service, and its methods as typed calls."""

import contextvars
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import grpc
from google.protobuf.message import Message

from intarsia.domain import context
from intarsia.errors import BY_CODE, IntarsiaError, Unavailable, require
from intarsia.rpc.contracts import CONTRACTS, SLOW_CALLS, Access, Relayed, call_kind
from intarsia.rpc.replicas import Replicas

_CALL_SECONDS = 120
_SLOW_CALL_SECONDS = 24 * 3600


class Remote:
    """A service at `HOST:PORT`, or at several separated by commas. Calls take turns among them."""

    def __init__(self, service: str, address: str, access: Access) -> None:
        is_url = address.startswith(("http://", "https://"))
        require(not is_url, f"address of {service}", "must be its gRPC HOST:PORT, not a URL")
        self._service, self._address = service, address
        self._token = [("authorization", f"Bearer {access.token}")] if access.token else []
        self._replicas = Replicas(address, access)
        self._methods = CONTRACTS[service].methods_by_name

    def check(self) -> None:
        """Raise Unavailable unless a replica is ready."""
        if problem := self._replicas.problem():
            raise Unavailable(f"{self._service} at {self._address} {problem}")

    def warm_up(self) -> None:
        """A remote service warms itself up."""

    def close(self) -> None:
        self._replicas.close()

    def _unary[Request: Message, Reply: Message](
        self, name: str, request: type[Request], reply: type[Reply]
    ) -> Callable[[Request], Reply]:
        call = self._caller(name, request, reply)
        return lambda message: next(call(message))

    def _downstream[Request: Message, Reply: Message](
        self, name: str, request: type[Request], reply: type[Reply]
    ) -> Callable[[Request], Iterator[Reply]]:
        return self._caller(name, request, reply)

    def _upstream[Request: Message, Reply: Message](
        self, name: str, request: type[Request], reply: type[Reply]
    ) -> Callable[[Iterable[Request]], Reply]:
        call = self._caller(name, request, reply)
        return lambda messages: next(call(messages))

    def _caller[Request: Message, Reply: Message](
        self, name: str, request_type: type[Request], reply_type: type[Reply]
    ) -> Callable[[Request | Iterable[Request]], Iterator[Reply]]:
        method = self._methods[name]
        assert (method.input_type, method.output_type) == (
            request_type.DESCRIPTOR,
            reply_type.DESCRIPTOR,
        )
        most = _SLOW_CALL_SECONDS if method.name in SLOW_CALLS else _CALL_SECONDS
        has_stream = method.client_streaming or method.server_streaming

        @functools.cache
        def stub(channel: grpc.Channel) -> Any:
            return getattr(channel, call_kind(method))(
                f"/{method.containing_service.full_name}/{method.name}",
                request_type.SerializeToString,
                reply_type.FromString,
            )

        def send(request: Any, channel: grpc.Channel) -> Any:
            metadata = [*self._token, (context.REQUEST_ID_HEADER, context.request_id.get())]
            left = context.seconds_left(float("inf") if has_stream else most)
            return stub(channel)(request, None if left == float("inf") else left, metadata)

        def replies(request: Any) -> Iterator[Any]:
            faults: list[Exception] = []
            if method.client_streaming:
                request = _watched(request, faults, contextvars.copy_context())
            reply = None
            try:
                if has_stream:
                    reply = send(request, self._replicas.for_stream())
                else:  # Every such call is safe to repeat.
                    reply = self._replicas.repeating(functools.partial(send, request))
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
            return Relayed(f"{self._service} at {self._address}: {details}")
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
