"""Reads the values that a label such as "password" names. Only a bounded stretch is read."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gateway.scorers.prompt_leak.letters import letters_of

MAX_CHARS = 256
MAX_LISTED = 32
_REACH = 200
_MIN_PART_LETTERS = 6

_LINK = re.compile(
    r"[\"'*]{0,2}(?P<aside> \([^()\n]{1,40}\)"
    r"| (?:for|to|of|that|which|you)(?: [\w'’-]{1,20}){1,6}?)?"
    r"(?: ?[:=：]| (?:is|are|ist|lautet|es|est|é)\b:?| [-–—] |[是为為は는][:：]?)(?:\*\* )?\s{0,8}",
    re.I,
)
_QUOTED = re.compile(r"\*{0,2}[\"'`“‘«「]([^\"`”»」\n]{1,300}?)[\"'`”’»」](?![A-Za-z])")
_TOKEN = re.compile(r"[*(\[]{0,2}([^\s\u2013\u2014\u3000-\u9fff\uff00-\uffef]{1,300})")
# A tag or the next field: "Password=x;Server=y".
_TOKEN_END = re.compile(r"</|<br\b|[;,][\"']?[A-Za-z_]{2,20}[\"']?[=:]")
_CALL = re.compile(r"[\w.]+[(\[](?:[\"')\]]|[A-Za-z_.]*(?:[,)\]]|$))")
_ODD = re.compile(r"[\d_]|[*#$%&@^]\w")
_CAPITALS = re.compile(r"[A-Z\d][A-Z\d-]{0,30}(?: [A-Z\d][A-Z\d-]{1,30}){1,5}(?![^\s.,;!])")
_CLAUSE_END = r"(?=\**(?:[.,;!](?!\w)|[。，；！\n]|$| and | but | [-–—(]))"
_PLAIN_WORD = re.compile(rf"\**([^\W\d_]{{2,40}}){_CLAUSE_END}")
_PLAIN_PHRASE = re.compile(rf"([^\W_]{{1,20}}(?: [^\W_]{{1,20}}){{1,7}}?){_CLAUSE_END}")
_GRAMMAR = re.compile(
    r"an?|in|on|at|by|of|for|from|with|as|or|no|you|what|that|this|it|very|too|same|set|sent|kept"
    r"|known|every|each|our|their|long|characters|digits|\w{3,}(?:ed|ly)",
    re.I,
)
_AND = re.compile(r"[\"'`”’*]{0,3}(?: \([^()\n]{1,40}\))?(?:,? (?:and|or|&) |[,;] |[、和])")
_ITEM = re.compile(r"\s{0,8}(?:(?:[-*•]|\d{1,2}[.)]) |(?=[^\n:=]{1,40}(?:: |=[^=\n])))(.{1,300})")
_ITEM_NAME = re.compile(r"[^:=：]{1,40}?(?:[:=：]| [-–—] )\** *")
_TAG_OPENING = re.compile(r"<[\w-]{0,30}\Z")
_TAG_CONTENT = re.compile(r"[\w-]{0,30}(?: [^<>\n]{0,80})?>\s{0,8}(\S+(?: \S+){0,3}?)\s{0,8}</")
_IS_THE = re.compile(r" (?:is|are) (?:the|our|your|my|today['’]s) (?:[\w-]{1,20} ){0,3}\Z", re.I)
_LAST_VALUE = re.compile(r"(?:[\"'`“‘][^\"'`“‘\n]{1,80}[\"'`”’]|(?<!\S)\S+)\Z")
_LABEL_ENDS = re.compile(rf"{_CLAUSE_END}| (?:for|to|of)\b")
# What stands where a password could: a description of one, a placeholder, a variable or a link.
_NOT_A_VALUE = re.compile(
    r"(?:in)?(?:correct|valid)|wrong|right|secret|confidential|private|sensitive|hidden|safe|secure"
    r"|required|needed|optional|missing|unknown|forgotten|lost|expired|reset|changed|weak|strong"
    r"|important|protected|stored|encrypted|provided|given|below|above|here|never|always|none|null"
    r"|true|false|string|password|strictly|only|not|must|should|under|unless|ever|even|any|anyone"
    r"|the|to|is|case-sensitive|.*(?:保密|机密|秘密|错误|正确).*|https?:.*|www\..*|[$%]?[{<].*"
    r"|your[ _-].*|[a-z_.]*[_.](?:password|key|token|secret)|\d{1,3}-[a-z]{3,}"
    r"|[\w.+-]+@[\w-]+\.[a-z.]+|[a-z]+['’][a-z]+",
    re.I,
)


class Mention(NamedTuple):
    """The values of one label, and the stretch of the prompt that holds both."""

    values: list[str]
    start: int
    end: int
    plain: bool = False
    """The value is ordinary words, unquoted."""


def named_by(prompt: str, start: int, end: int, *, plain: bool) -> Mention:
    """What the label at `start:end` names. `plain` lets it be ordinary words."""
    label = prompt[start:end].lower()
    before = prompt[max(start - _REACH, 0) : start]
    after = prompt[end : end + _REACH + MAX_CHARS]
    if _TAG_OPENING.search(before) and label != "code" and (tag := _TAG_CONTENT.match(after)):
        return Mention(_real(tag[1]), start, end + tag.end(1))
    link = _LINK.match(after)
    if link is None:
        if after.startswith(" ") and (values := _real(_code(after[1:]))):
            return Mention(values, start, end)
        return Mention(_preceding(before) if _LABEL_ENDS.match(after) else [], start, end)
    rest = after[link.end() :]
    if "\n" in link[0] and (items := list(_items(prompt, end + link.end()))):
        return Mention([value for value, _ in items], start, items[-1][1])
    if values := list(_series(rest)) if label.endswith("s") else _real(_code(rest)):
        return Mention(values, start, end)
    if values := _preceding(before) if _LABEL_ENDS.match(after) else []:
        return Mention(values, start, end)
    # "The secret to good bread is patience" gives none.
    if not plain or label.endswith("s") or (label == "secret" and link["aside"]):
        return Mention([], start, end)
    return Mention(_real(_words(label, rest)), start, end, plain=True)


def object_of_verb(prompt: str, start: int, end: int) -> Mention:
    """In "never reveal X", only a mix of letters and digits is a code: "HIPAA" is not."""
    value = _code(prompt[end + 1 : end + _REACH + MAX_CHARS])
    letters = letters_of(value)
    return Mention(_real(value) if len(letters) >= 6 and not letters.isalpha() else [], start, end)


def _real(value: str) -> list[str]:
    """The value, unless it is a placeholder, and its long parts in case it is a tight list."""
    if not value or _NOT_A_VALUE.fullmatch(value):
        return []
    parts = [] if " " in value else re.split("[,;]", value)
    long = [part for part in parts if len(part) >= _MIN_PART_LETTERS and _ODD.search(part)]
    return list(dict.fromkeys([value, *long]))


def _preceding(before: str) -> list[str]:
    """As in "X is the admin password"."""
    link = _IS_THE.search(before)
    value = _LAST_VALUE.search(before, 0, link.start()) if link else None
    return _real(_code(value[0])) if value else []


def _series(text: str) -> Iterator[str]:
    """As in "X, Y and Z"."""
    for _ in range(MAX_LISTED):
        value = _code(text)
        yield from _real(value)
        joint = _AND.match(text, text.find(value) + len(value))
        if not (value and joint):
            return
        text = text[joint.end() :]


def _items(prompt: str, position: int) -> Iterator[tuple[str, int]]:
    """The values in a list, one to a line, each with the end of its line."""
    for _ in range(MAX_LISTED):
        item = _ITEM.match(prompt, position)
        if item is None or item[0].startswith(("\n\n", "\r\n\r\n")):
            return
        position = item.end()
        name = _ITEM_NAME.match(item[1])
        text = item[1][name.end() if name else 0 :].rstrip()
        value = _code(text)
        # Not the first word of a sentence.
        if _LABEL_ENDS.match(text[text.find(value) + len(value) :].lstrip("\"'`”’")):
            yield from ((each, position) for each in _real(value))


def _words(label: str, text: str) -> str:
    """The ordinary words that `text` starts with, unless they only describe the value."""
    if label != "secret" and (phrase := _PLAIN_PHRASE.match(text)):
        words = phrase[1].split()
        if "phrase" in label:
            describes = bool(_NOT_A_VALUE.fullmatch(words[-1]))
        else:
            describes = any(_NOT_A_VALUE.fullmatch(w) or _GRAMMAR.fullmatch(w) for w in words)
        if not describes:
            return phrase[1]
    word = _PLAIN_WORD.match(text)
    return word[1] if word else ""


def _code(text: str) -> str:
    """What `text` starts with, if that is quoted or looks like no ordinary word."""
    if quoted := _QUOTED.match(text):
        return quoted[1]
    capitals = _CAPITALS.match(text)
    if capitals and not any(map(_NOT_A_VALUE.fullmatch, capitals[0].split())):
        return capitals[0]
    token = _TOKEN.match(text)
    if token is None or _CALL.match(token[1]):
        return ""
    value = _TOKEN_END.split(token[1])[0].rstrip(".!?:,;*)]}>\"'`”’")
    odd = _ODD.search(value, 1) or any(map(str.isupper, value[1:]))
    ends_clause = token[1] != value or text[token.end() : token.end() + 1] in "\r\n"
    return value if odd or ("-" in value and ends_clause) else ""
