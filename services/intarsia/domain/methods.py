"""The names of the whole-image methods."""

from intarsia.errors import InvalidArgument, require

BTC_SPACES = (
    "rgb", "nrgb", "hsv", "hsi", "xyz", "kekre-luv", "kekre-ycgcb", "ycbcr", "yuv", "yiq",
)  # fmt: skip
DEFAULT_SPACE = "kekre-luv"
SAME = "same"
BTC_LEVELS = (1, 2, 3, 4)


def btc_name(space: str, level: int) -> str:
    """The name of a BTC feature, which is also that of its method."""
    return f"btc:{space}:{level}"


def btc_method(method: str) -> tuple[str, int] | None:
    """The colour space and level that a method names; None for any other."""
    if method in ("", "auto", SAME):
        return None
    if method == "btc":
        return DEFAULT_SPACE, BTC_LEVELS[-1]
    parts = method.split(":")
    if len(parts) != 3 or parts[0] != "btc":
        raise InvalidArgument(f"method: must be auto, same, btc or btc:SPACE:LEVEL, not {method!r}")
    require_space(parts[1], "method")
    require(parts[2] in map(str, BTC_LEVELS), "method", "the level must be 1, 2, 3 or 4")
    return parts[1], int(parts[2])


def require_space(space: str, field: str) -> None:
    """Raise InvalidArgument unless this is one of the ten colour spaces."""
    problem = f"{space!r} is no colour space; choose from {', '.join(BTC_SPACES)}"
    require(space in BTC_SPACES, field, problem)
