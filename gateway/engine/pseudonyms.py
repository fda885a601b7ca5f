"""The values that one request hides from the provider, and how each is written when it returns.

A value is written differently in different places: escaped inside a JSON string, and without
quotes where it is a number. So a `Pseudonym` notes how the request wrote it.
"""

import html
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any
from urllib.parse import quote

from gateway.core.text import marker
from gateway.core.work import Stop, Work
from gateway.engine.decoding import NUMBER
from gateway.engine.pieces import PieceBuffer, Replacement
from gateway.engine.stand_ins import code_of, stand_in
from gateway.scorers.base import ConfiguredScorer, Finding
from gateway.wire.content import Text

_LOOK_BACK = 2048
"""How much of a line is read to tell whether it is inside a JSON string."""
_KEYS = 8
_VALUE_COST = 300
_SHORT_VALUES = 1000
"""The most values that are too ordinary to be followed, and are looked for in assistant turns."""
_BEFORE_STRING = re.compile(r'(?:"\s*:|[\[{]|["\]}\d]\s*,)\s*\Z')
_BEFORE_LITERAL = re.compile(r"(?:[:=(]|^)\s*\Z", re.MULTILINE)
_KEY = re.compile(r'"([^"]{1,64})"\s*:\s*(?:\[[^\[\]{}]*)?\Z')


@dataclass(slots=True)
class Pseudonym:
    """A value that has a stand-in. The vault stores these fields."""

    value: str
    category: str
    scorer: str
    score: float
    quoted: list[str] = field(default_factory=list)
    """How the request wrote the value in a string of a file, and then in a string inside that."""
    keys: dict[str, bool] = field(default_factory=dict)
    """The JSON keys of which the request made it the whole value, and whether as a number."""

    def spelling(self, written: str, before: str) -> str:
        """The value, encoded as the model encoded the stand-in, for the place after `before`."""
        if "%" in written:
            return quote(self.value, safe="")
        if "&" in written:
            return html.escape(self.value)
        if (opening := _opening_quote(before)) is None:
            return self.value
        is_json = _BEFORE_STRING.search(before[max(0, opening - 80) : opening])
        if not (is_json or _BEFORE_LITERAL.search(before[max(0, opening - 80) : opening])):
            return self.value
        once = self.quoted[0] if self.quoted else escaped(self.value) if is_json else self.value
        if is_json and in_json_string(before[opening + 1 :].replace('\\"', '"')):
            return self.quoted[1] if len(self.quoted) > 1 else escaped(once)
        return once

    def is_number(self, key: str, declared: bool | None) -> bool:
        """Whether the value is a number under this key. `declared` is what a schema says."""
        if not NUMBER.fullmatch(self.value):
            return False
        if declared is not None:
            return declared
        return self.keys.get(key, bool(self.keys) and all(self.keys.values()))


class Pseudonyms:
    """Gives a request's flagged values their stand-ins, and finds a value by its code."""

    def __init__(self, hash_key: bytes, app: str | None) -> None:
        self._hash_key, self._app = hash_key, app
        self.by_code: dict[str, Pseudonym] = {}
        self._codes: dict[str, str] = {}

    def hide(self, piece: PieceBuffer, item: Text, spend: Callable[[int], bool]) -> Work[None]:
        """Put a stand-in in place of each value that a rule has marked in a closed piece."""
        replacements = []
        marked, piece.to_pseudonymize = piece.to_pseudonymize, {}  # Equal texts share a piece.
        is_valid = cache(partial(_is_valid_json, item.text))
        for finding, configured in _merged(marked):
            if spend(_VALUE_COST):
                yield Stop.PAUSE
            if piece.is_edited(finding.start, finding.end):  # Redaction is the stronger action.
                replacements.append(Replacement(*finding[:2], marker(finding.category)))
                continue
            for start, end, number in piece.decoder.parts(finding.start, finding.end, piece.text):
                number = number and is_valid()  # Only real JSON needs quotes to stay readable.
                code = self._add(piece.text(start, end), finding, configured)
                _note_place(self.by_code[code], piece, item, start, end, number)
                text = stand_in(self.by_code[code].category, code)
                replacements.append(Replacement(start, end, f'"{text}"' if number else text, True))
        piece.replace(replacements)
        piece.settle()

    def _add(self, value: str, finding: Finding, configured: ConfiguredScorer) -> str:
        attempt = 0
        while value not in self._codes:
            code = code_of(self._hash_key, self._app, value, attempt)
            if code not in self.by_code:
                self._codes[value] = code
                pseudonym = Pseudonym(value, finding.category, configured.name, finding.value)
                self.by_code[code] = pseudonym
            attempt += 1
        return self._codes[value]


def whole_words(values: Sequence[str]) -> re.Pattern[str]:
    """A pattern for exactly these values, each with no letter or digit on either side."""
    choices = "|".join(map(re.escape, sorted(values[:_SHORT_VALUES], key=len, reverse=True)))
    return re.compile(rf"(?<![^\W_])(?:{choices})(?![^\W_])")


def escaped(value: str) -> str:
    """A value as it is written between the quotes of a JSON string."""
    return json.dumps(value, ensure_ascii=False)[1:-1]


def text_before(piece: PieceBuffer, offset: int) -> str:
    """The end of the text before an offset. In JSON, that is the text of the same string."""
    return piece.text(max(piece.decoder.string_start(offset) or 0, offset - _LOOK_BACK), offset)


def in_json_string(before: str) -> bool:
    """Whether a text ends inside a string of some JSON that it quotes."""
    opening = _opening_quote(before)
    return opening is not None and bool(_BEFORE_STRING.search(before[:opening][-80:]))


def _opening_quote(before: str) -> int | None:
    """The place of the last double quote on a text's last line that is not escaped."""
    line, place = before.rfind("\n") + 1, len(before)
    while (place := before.rfind('"', line, place)) >= 0:
        if (place - len(before[:place].rstrip("\\"))) % 2 == 0:
            return place
    return None


def _is_valid_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def key_before(piece: PieceBuffer, offset: int) -> str:
    """The JSON key whose value, or whose list's item, starts at an offset. Empty if none does."""
    found = _KEY.search(piece.text(max(0, offset - 256), offset))
    return found[1] if found else ""


def declared_numbers(node: Any) -> dict[str, bool]:
    """For each property that a request's JSON schemas agree on, whether it is a number."""
    kinds: dict[str, set[bool]] = {}
    pending = [node]
    while pending:
        node = pending.pop()
        if type(node) is dict:
            pending += node.values()
            properties = node.get("properties")
            for name, schema in properties.items() if type(properties) is dict else ():
                kinds.setdefault(name, set()).update(_kinds(schema))
        elif type(node) is list:
            pending += node
    return {name: own.pop() for name, own in kinds.items() if len(own) == 1}


def _kinds(schema: Any) -> Iterator[bool]:
    """True for each numeric type that a schema allows, and False for a string."""
    with suppress(AttributeError, TypeError):  # A schema can be anything that an app sends.
        types = schema.get("type", ())
        for kind in [types] if type(types) is str else types:
            if kind.lower() in ("integer", "number", "string"):
                yield kind.lower() != "string"
        for inner in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")):
            yield from _kinds(inner)


def _note_place(
    pseudonym: Pseudonym, piece: PieceBuffer, item: Text, start: int, end: int, number: bool
) -> None:
    is_string = piece.text(max(0, start - 1), end + 1) == f'"{pseudonym.value}"'
    if (number or is_string) and len(pseudonym.keys) < _KEYS and NUMBER.fullmatch(pseudonym.value):
        pseudonym.keys.setdefault(key_before(piece, start - is_string), number)
    if pseudonym.quoted:
        return
    if in_json_string(text_before(piece, start)):
        pseudonym.quoted.append(pseudonym.value)
    # A tool call's JSON, and an object in the request, are the API's own. Other JSON is a file's.
    is_file = item.restore is str and piece.source.channel != "tool_call"
    if is_file and piece.decoder.string_start(start) is not None:
        raw = piece.decoder.raw_offset
        pseudonym.quoted.append(item.text[raw(start) : raw(end)])


def _merged(
    marked: dict[Finding, ConfiguredScorer],
) -> list[tuple[Finding, ConfiguredScorer]]:
    """Findings that overlap become one value, under the first and widest one's category."""
    merged: list[tuple[Finding, ConfiguredScorer]] = []
    for finding in sorted(marked, key=lambda f: (f.start, -f.end, -f.value, f.category)):
        if merged and finding.start < (last := merged[-1][0]).end:
            merged[-1] = last._replace(end=max(last.end, finding.end)), merged[-1][1]
        else:
            merged.append((finding, marked[finding]))
    return merged
