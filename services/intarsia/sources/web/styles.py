"""Finds the background pictures of CSS."""

import re
from collections.abc import Iterator
from typing import Any

import tinycss2

MAX_STYLE_BYTES = 2_000_000
_TELLING = re.compile(r"url\(|@import|image-set", re.IGNORECASE)
_IMAGE_SET = "background image-set"


def references(css: str) -> Iterator[tuple[str, bool]]:
    """Each URL of a background or an import, and whether it is the latter."""
    if not _TELLING.search(css, 0, MAX_STYLE_BYTES):
        return
    # Each list of tokens with the property that it lies in. A stack, as blocks nest without limit.
    waiting = [(tinycss2.parse_component_value_list(css[:MAX_STYLE_BYTES], True), "")]
    while waiting:
        tokens, name = waiting.pop()
        inner, word = [], ""
        for token in tokens:
            if token.type in ("ident", "at-keyword"):
                word = token.lower_value
                name = f"@{word}" if token.type == "at-keyword" else name
            elif token == ":" and not name:
                name = word
            elif token == ";" or token.type == "{} block":
                inner += [(token.content, "")] if token != ";" else []
                name = ""
            elif name == "@import" or name.startswith(("background", "--")):
                if (url := _url_in(token, name in ("@import", _IMAGE_SET))) is not None:
                    yield url, name == "@import"
                elif token.type == "function":
                    is_set = token.lower_name.endswith("image-set")
                    inner.append((token.arguments, _IMAGE_SET if is_set else "background"))
        waiting += reversed(inner)


def _url_in(token: Any, takes_strings: bool) -> str | None:
    if token.type == "url" or (takes_strings and token.type == "string"):
        return str(token.value)
    if token.type == "function" and token.lower_name == "url":
        return next((part.value for part in token.arguments if part.type == "string"), None)
    return None
