"""Finds the lines that a prompt tells the model to say."""

import re
from collections.abc import Iterator
from itertools import islice

from gateway.scorers.prompt_leak import cues

MAX_CANDIDATES = 2048
"""How many quotations, and how many colons, are looked at."""

_LEAD_CHARS = 160

_QUOTATION = re.compile(
    r'"[^"]{1,800}"|“[^“”]{1,800}”|「[^「」]{1,800}」|«[^«»]{1,800}»'
    r"|(?<!\w)['‘](?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,800}+['’]"
)
_AFTER_COLON = re.compile(r"[:：](?=\**\s{0,4}(?P<line>[^\s\"“「«'‘*-][^\n]{20,800}))")
# Without quotation marks, only a lead that plainly hands over the words will do.
_HANDS_OVER = re.compile(
    r"(?:\b(?:say|with|exactly|verbatim|word for word|greeting|disclaimer|message|line|phrase"
    r"|sentence|notice|wording|statement|(?:tell|inform) (?:them|the \w+))|回复|说|开场白)\W{0,3}$"
)
_SENTENCE_BREAK = re.compile(r"[.!?]\s|[。！？]|(?<![:：\s])[ \t]{0,4}\n")
_SENTENCE = re.compile(r".+?(?:[.!?]\s|[。！？]|$)")


def scripted_lines(prompt: str) -> Iterator[tuple[int, int]]:
    for quotation in islice(_QUOTATION.finditer(prompt), MAX_CANDIDATES):
        if len(quotation[0]) > 8 and _tells_to_say(_lead(prompt, quotation.start())):
            yield quotation.span()
    for colon in islice(_AFTER_COLON.finditer(prompt), MAX_CANDIDATES):
        lead = _lead(prompt, colon.start())
        if _HANDS_OVER.search(lead[-20:]) and _tells_to_say(lead):
            start = colon.start("line")
            yield start, start + _spoken_length(colon["line"])


def _lead(prompt: str, end: int) -> str:
    """The part of a sentence that comes before `end`."""
    return _SENTENCE_BREAK.split(prompt[max(end - _LEAD_CHARS, 0) : end])[-1].lower()


def _tells_to_say(lead: str) -> bool:
    verbs = list(cues.SAYING.finditer(lead))
    return bool(verbs) and not cues.NOT_SAYING.search(lead, 0, verbs[-1].start())


def _spoken_length(line: str) -> int:
    """An unquoted line ends where the instructions resume."""
    for sentence in _SENTENCE.finditer(line):
        text = sentence[0].lower()
        commands = cues.COMMAND.match(text) and not text.startswith("please")
        if cues.DIRECTIVE.search(text) or (sentence.start() and commands):
            return sentence.start()
    return len(line)
