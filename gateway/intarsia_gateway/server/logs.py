"""Log lines for people, or as JSON with the request's id."""

import logging
import sys
from typing import Any

from intarsia.domain import context


def configure(log_format: str = "text", level: str = "warning") -> None:
    """Send all logging to standard error."""
    handler = logging.StreamHandler(sys.stderr)
    if log_format == "json" or level != "warning":
        handler.setFormatter(_structured(log_format))
    logging.basicConfig(level=logging.WARNING, format="%(message)s", handlers=[handler], force=True)
    # Only our own loggers get chatty; other libraries' debug output can hold credentials.
    logging.getLogger("intarsia").setLevel(level.upper())
    logging.getLogger("intarsia_gateway").setLevel(level.upper())
    # These repeat, with tracebacks, faults that reach the caller anyway.
    for name in ("elastic_transport", "grpc._channel", "aiohttp.server"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def _structured(log_format: str) -> logging.Formatter:
    import structlog

    steps = structlog.processors
    return structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[
            structlog.stdlib.add_log_level,
            structlog.stdlib.ExtraAdder(),
            steps.TimeStamper("iso"),
            steps.format_exc_info,
            _add_request_id,
        ],
        processor=steps.JSONRenderer() if log_format == "json" else steps.LogfmtRenderer(),
    )


def _add_request_id(_logger: object, _method: str, event: Any) -> Any:
    if request_id := context.request_id.get():
        event["request_id"] = request_id
    return event
