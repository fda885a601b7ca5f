"""A reply's answer and its start, in one spelling."""

import re
import unicodedata
from collections.abc import Iterator

from gateway.core.reply import Reply

OPENING_CHARS = 1000
UNOPENED_THINKING_CHARS = 16_000
"""How far to look for the end of reasoning whose opening tag was part of the chat template."""

_ANSWER_CHANNELS = ("text", "transcript")
_SPACE = re.compile(r"\s*")
_THINKING_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
}
_THINKING = re.compile("|".join(map(re.escape, _THINKING_TAGS)))
_RESPELLINGS = {
    **dict.fromkeys("’‘ʼ´＇", "'"),
    **dict.fromkeys("“”„", '"'),
    **dict.fromkeys("\u00a0\u2009\u202f\u3000", " "),
    **dict.fromkeys("\u200b\ufeff", ""),
}


def opening_of(reply: Reply) -> str | None:
    """The start of the answer, or None if the reply has only reasoning or tool calls."""
    opening = ""
    for text, start in _answers(reply):
        opening += text[start : start + OPENING_CHARS - len(opening)] + "\n"
        if len(opening) >= OPENING_CHARS:
            break
    return opening or None


def answer_of(reply: Reply) -> str:
    """The whole answer as it was written."""
    return "\n".join(text[start:] for text, start in _answers(reply))


def plain(text: str) -> str:
    """Lower case, with straight quotes, single spaces and no emphasis marks."""
    if not text.isascii():
        for old, new in _RESPELLINGS.items():
            text = text.replace(old, new)
        text = unicodedata.normalize("NFC", text)
    text = text.lower().replace("*", "").replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return "\n".join(filter(None, map(str.strip, text.splitlines())))


def _answers(reply: Reply) -> Iterator[tuple[str, int]]:
    """Each text that holds some of the answer, and where in it the answer starts."""
    for piece in reply.pieces:
        if piece.channel in _ANSWER_CHANNELS:
            start = _answer_start(piece.text)
            if start < len(piece.text):
                yield piece.text, start


def _answer_start(text: str) -> int:
    start = _skip_space(text, 0)
    if thinking := _THINKING.match(text, start):
        closing = _THINKING_TAGS[thinking[0]]
        end = text.find(closing, start)
        return len(text) if end < 0 else _skip_space(text, end + len(closing))
    closing = "</think>\n"
    end = text.find(closing, start, start + UNOPENED_THINKING_CHARS)
    # With an opening tag further in, the answer is only showing the syntax.
    if end >= 0 and text.find("<think>", start, end) < 0:
        return _skip_space(text, end + len(closing))
    return start


def _skip_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start
