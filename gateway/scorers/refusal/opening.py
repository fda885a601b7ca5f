"""The start of a reply's answer, in one spelling."""

import re

from gateway.core.reply import Reply

OPENING_CHARS = 1000

_ANSWER_CHANNELS = ("text", "transcript")
_SPACE = re.compile(r"\s*")
_THINKING = re.compile(r"<(think|thinking)>")
_RESPELLINGS = {"’": "'", "‘": "'", "ʼ": "'", "´": "'", "“": '"', "”": '"', "*": ""}


def opening_of(reply: Reply) -> str | None:
    """None when the reply holds no answer, only reasoning or tool calls."""
    opening = ""
    for piece in reply.pieces:
        if piece.channel in _ANSWER_CHANNELS:
            start = _answer_start(piece.text)
            if answer := piece.text[start : start + OPENING_CHARS - len(opening)]:
                opening += answer + "\n"
            if len(opening) >= OPENING_CHARS:
                break
    return plain(opening) if opening else None


def plain(text: str) -> str:
    """Lower case, with straight quotes, single spaces and no emphasis marks."""
    for old, new in _RESPELLINGS.items():
        text = text.replace(old, new)
    lines = (" ".join(line.split()) for line in text.casefold().splitlines())
    return "\n".join(filter(None, lines))


def _answer_start(text: str) -> int:
    start = _skip_space(text, 0)
    if thinking := _THINKING.match(text, start):
        closing = f"</{thinking[1]}>"
        end = text.find(closing, start)
        return len(text) if end < 0 else _skip_space(text, end + len(closing))
    return start


def _skip_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start
