"""Follows page tokens to the end."""

from collections.abc import Callable, Iterator
from typing import Protocol


class _Request(Protocol):
    page_token: str


class _Page(Protocol):
    next_page_token: str


def pages[Request: _Request, Page: _Page](
    call: Callable[[Request], Page], request: Request
) -> Iterator[Page]:
    """Every page of a paged call."""
    while True:
        page = call(request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
