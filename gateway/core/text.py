"""Text helpers that scorers and the engine must agree on."""

import json
import re
import unicodedata
from collections.abc import Iterable

_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_ALNUM = re.compile(r"[\W_]+")


def decode(data: bytes) -> str:
    """A file's text: UTF-8, or the UTF-16 that Windows tools write, with or without a mark."""
    return data.decode(json.detect_encoding(data))


def well_formed(text: str) -> str:
    """Swap each lone surrogate for U+FFFD. Offsets stay the same, and the result encodes."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def join_surrogates(units: str) -> str:
    """Make each surrogate pair one character, and each lone one U+FFFD."""
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def normalise(text: str) -> str:
    """Keep only letters and digits, folded, so that a value is recognised however it is written."""
    return _NOT_ALNUM.sub("", unicodedata.normalize("NFKC", text).casefold())


def marker(category: str) -> str:
    return f"[REDACTED:{category}]"


def hide(text: str, findings: Iterable[tuple[int, int, str, float]], keep: int) -> str:
    """The first `keep` characters, with a marker for each start, end, category and value."""
    parts: list[str] = []
    position = 0
    for start, end, category, _ in sorted(findings, key=lambda found: (found[0], -found[1])):
        if start >= keep:
            break
        if start >= position:
            parts += text[position:start], marker(category)
        position = max(position, end)
    return "".join(parts) + text[position:keep]
