"""The errors that callers see, each with its gRPC code, HTTP status and exit code."""

from collections.abc import Sequence


class IntarsiaError(Exception):
    """A fault whose message is fit to show."""

    code = "INTERNAL"
    http_status = 500
    exit_code = 1


class InvalidArgument(IntarsiaError):
    """The request is wrong; the message starts with the field."""

    code, http_status, exit_code = "INVALID_ARGUMENT", 400, 2


class FailedPrecondition(IntarsiaError):
    """The collection or the installation lacks something; the message says how to add it."""

    code, http_status, exit_code = "FAILED_PRECONDITION", 400, 2


class NotFound(IntarsiaError):
    """No such image or source."""

    code, http_status, exit_code = "NOT_FOUND", 404, 2


class RecipeChanged(IntarsiaError):
    """The descriptors follow a recipe that the store has left."""

    code, http_status = "ABORTED", 409


class Unauthenticated(IntarsiaError):
    """The token is missing or wrong."""

    code, http_status, exit_code = "UNAUTHENTICATED", 401, 2


class PermissionDenied(IntarsiaError):
    """The request comes from a place that may not make it."""

    code, http_status, exit_code = "PERMISSION_DENIED", 403, 2


class Overloaded(IntarsiaError):
    """A queue is full."""

    code, http_status, exit_code = "RESOURCE_EXHAUSTED", 429, 3


class Unavailable(IntarsiaError):
    """A store or service cannot answer now."""

    code, http_status, exit_code = "UNAVAILABLE", 503, 3


class DeadlineExceeded(IntarsiaError):
    """The caller's time ran out."""

    code, http_status, exit_code = "DEADLINE_EXCEEDED", 504, 3


class Damaged(IntarsiaError):
    """Part of the store cannot be read."""

    code = "DATA_LOSS"
    # The addresses of the files, and the names of the records, that an export had to leave out.
    unreadable: Sequence[str] = ()


BY_CODE = {kind.code: kind for kind in IntarsiaError.__subclasses__()}


def require(condition: object, field: str, problem: str) -> None:
    """Raise InvalidArgument, naming the field, unless the condition holds."""
    if not condition:
        raise InvalidArgument(f"{field}: {problem}")


def require_range(value: float, field: str, low: float, high: float) -> None:
    """Raise InvalidArgument unless low ≤ value ≤ high; NaN fails."""
    if not low <= value <= high:
        raise InvalidArgument(f"{field}: must be from {low:g} to {high:g}, not {value:g}")
