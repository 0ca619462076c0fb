"""A page's place among all. The field `page` is how many come before it, and perhaps a token."""

from typing import NamedTuple

from intarsia.domain.limits import MAX_DEPTH
from intarsia_gateway.web.site import Call


class Page(NamedTuple):
    """The way on is by token, which holds while pictures come and go. The way back is by count."""

    start: int
    size: int
    token: str

    @property
    def skip(self) -> int:
        return 0 if self.token else self.start

    @property
    def previous(self) -> str | None:
        before = max(0, self.start - self.size)
        return str(before) if self.start and before <= MAX_DEPTH else None

    def following(self, token: str) -> str:
        return f"{self.start + self.size}:{token}"


def page_of(call: Call, size: int) -> Page:
    start, _, token = call.field("page").partition(":")
    count = int(start) if start.isascii() and start.isdigit() and len(start) < 11 else 0
    token = token or call.field("page_token")
    return Page(count if token else min(count, MAX_DEPTH), size, token)
