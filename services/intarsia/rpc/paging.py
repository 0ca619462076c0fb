"""Follows page tokens to the end."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar


class _Request(Protocol):
    page_token: str


class _Page(Protocol):
    next_page_token: str


Request = TypeVar("Request", bound=_Request)
Page = TypeVar("Page", bound=_Page)


def pages(call: Callable[[Request], Page], request: Request) -> Iterator[Page]:
    """Every page of a paged call."""
    while True:
        page = call(request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
