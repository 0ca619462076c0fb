"""Prometheus metrics and the log line of one call, for gRPC and HTTP alike."""

import logging

from prometheus_client import Counter, Histogram

_CALLS = Counter("intarsia_calls", "Calls answered", ["service", "method", "code"])
_SECONDS = Histogram(
    "intarsia_call_seconds",
    "Time to answer a call",
    ["service", "method"],
    buckets=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30),
)
_log = logging.getLogger("intarsia.calls")


def record(service: str, method: str, code: str, seconds: float) -> None:
    """Count and log a call that has ended."""
    _CALLS.labels(service, method, code).inc()
    _SECONDS.labels(service, method).observe(seconds)
    fields = {"service": service, "method": method, "code": code, "ms": round(seconds * 1000, 1)}
    _log.info("call", extra=fields)
