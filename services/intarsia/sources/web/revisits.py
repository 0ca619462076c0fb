"""Conditional requests."""

from intarsia.sources.web.fetcher import Reply

GONE = (404, 410)
NOT_MODIFIED = 304


def validators_of(reply: Reply) -> list[str]:
    """The ETag and the date that tell whether a resource has changed; either may be empty."""
    headers = reply.headers
    found = headers.get("ETag", ""), headers.get("Last-Modified") or headers.get("Date", "")
    return [
        text if text.isascii() and text.isprintable() and len(text) < 500 else "" for text in found
    ]


def conditions(validators: list[str]) -> dict[str, str]:
    """The headers that ask for a resource only if it has changed."""
    names = ("If-None-Match", "If-Modified-Since")
    return {name: value for name, value in zip(names, validators, strict=False) if value}
