"""Text helpers that scorers and the engine must agree on."""

import json
import re
import unicodedata
from collections.abc import Iterable

_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_ALNUM = re.compile(r"[\W_]+")
_ASCII_LOWER = bytes(range(256)).lower()
_ASCII_NOT_ALNUM = bytes(code for code in range(128) if not chr(code).isalnum())


def decode(data: bytes) -> str:
    """A file's text: UTF-8, or the UTF-16 that Windows tools write, with or without a mark."""
    return data.decode(json.detect_encoding(data))


def well_formed(text: str) -> str:
    """Swap each lone surrogate for U+FFFD. Offsets stay the same, and the result encodes."""
    try:
        if not text.isascii():
            text.encode()  # This is several times quicker than a search.
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text


def join_surrogates(units: str) -> str:
    """Make each surrogate pair one character, and each lone one U+FFFD."""
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def normalise(text: str) -> str:
    """Keep only letters and digits, folded, so that a value is recognised however it is written."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).casefold()
    # Nearly all that has to go is ASCII, which this drops many times faster than a regex.
    data = text.encode("utf-8", "surrogatepass").translate(_ASCII_LOWER, _ASCII_NOT_ALNUM)
    text = data.decode("utf-8", "surrogatepass")
    return text if text.isascii() or text.isalnum() else _NOT_ALNUM.sub("", text)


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
