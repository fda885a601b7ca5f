"""Finds people's details by the names of their fields: JSON, YAML, XML, tables and `Label: value`.

The reader is a generator that pauses whenever it needs text that has not arrived. Each decision
rests on a bounded stretch of text, so the findings are the same for every cut and the time is
linear. Text is held only from a field of interest to the end of its value.
"""

import re
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

from gateway.scorers.base import Finding
from gateway.scorers.patterns.allow import AllowList
from gateway.scorers.pii import fields, names
from gateway.scorers.pii.context import digits_of
from gateway.scorers.pii.cued import ACCOUNT, DATE, PASSPORT
from gateway.scorers.pii.name_words import GIVEN

LONGEST_VALUE = 400
LONGEST_ROW = 4096
"""Characters read of a table's header or row."""
NEIGHBOURHOOD = 200
"""Characters on either side of a field in which others count as its neighbours."""
_LONGEST_LABEL = 80
_MOST_ITEMS = 64
_MOST_LINES = 5
_SCORE = 0.9

type _Reading[T] = Generator[None, None, T]

_MARK = re.compile(r"[:=>|\n]|(?<=\\)n")
# A label is matched backwards from its mark, in reversed text.
_LABEL = re.compile(r"""[ *`]*(?:\)[^()\n]{1,20}\( ?)?(?:["']\\*)?((?:(?![nrt]\\)[\w .#'’-])+)""")
_TAG = re.compile(r"<(?:\w+:)?([\w.-]+)(?: [^<>]*)?(?<!/)\Z")
_NAMING_ATTRIBUTE = re.compile(r"""(?:name|key)=\\*["']([\w .-]+)""")
_LABELS = re.compile(r"""(?<![\w-])([A-Za-z][\w -]{0,30}+)[\\"'*]*+ ?[:=|]|<([\w-]+)""")
_GAP = re.compile(r"[ \t*`]*+(?:[|>][-+]?(?=\r?\n))?(?:\s|\\+[nr]|\*|- )*+(?:<!\[CDATA\[)?")
_SAME_LINE_GAP = re.compile(r"[ \t*`]*+")
_BULLET = re.compile(r"(?:\r?\n|\\{1,4}n) {0,10}- ")
_ITEM_GAP = re.compile(r"(?:[\s,]|\\+[nr])*+")
_ESCAPES = re.compile(r"\\*+")
# Tool results and arguments are read with JSON's escapes decoded, so a quote within a string looks
# like its end. One that opens a word does not end it.
_INNER_QUOTATION = r'(?<![^ (])"\w[^"\n]*+"?'
_BARE = re.compile(r'(?:[^\n\r"\\<>|{}\[\]*`\t\x1b]|\\+u[0-9a-fA-F]{4})*+')
_LINE_BREAK = re.compile(r"(?:\r?\n|\\+n)?[ \t]*+")
_RECORD = re.compile(r"(?:[^}\n]|\n(?!\n\n|```))*+")
_PARAGRAPH = re.compile(r"(?:[^}\n]|\n(?!\n))*+")
_ROW = re.compile(r"(?:[^\n\\]|\\++(?!n))*+")
_STRING_OPENING = re.compile(r'": ?"')
_RULE = re.compile(r"[\s|:+-]*-[\s|:+-]*")
_RULE_START = re.compile(r"(?:\n|\\+n)[| :]*--")
_PROSE = re.compile(r"(?i:\b(?:my|your|his|her|their|our|the|and|an?|in) )")
_HEADING = re.compile(r"(?:[^\W\d][\w ./#()'’-]{0,40}|#)?")
_CELLS = {mark: re.compile(rf' *(?:\\*"(?:[^"]|"")*"|[^{mark}])*') for mark in "|\t,;"}
_NEXT_FIELD = re.compile(
    r"[,;]\s*[\w -]{1,24}[:=]|\s+[\w-]+[:=]|&\w+=|\s+#\s|\s\(|\s[-–—]\s"
    r"|(?:(?<=[a-z]{5})|(?<=\d))\.\s|[!?]"
)
_ADDRESS_LINE = re.compile(r"(?:[A-ZÀ-Þ\d#][^\s:=]*(?:,? |\Z)|[a-z]{2,4} (?=[A-Z]))+")
_NOT_POSTAL = re.compile(
    r"@|://|0x|::|\d\.\d+\.\d|[=;_$]|\w\(|\A\S+:\d+\Z|\A\S{24,}\Z|\w\.[a-z]{2}"
)
_SHAPES = {
    "date_of_birth": re.compile(
        rf"(?:{DATE})(?:T[\d:.]+(?:Z|[+-][\d:]+)?)?|\d{{8}}\b|(?:19|20)\d\d(?:-\d\d)?\b"
    ),
    "bank_account": re.compile(rf"[A-Z]{{0,4}}{ACCOUNT}(?: ?[A-Z\d]*\d[A-Z\d]*)*\b"),
    "passport": re.compile(rf"(?:\d\d ?\d\d \d{{6}}|{PASSPORT})\b", re.IGNORECASE),
}
_FEWEST_DIGITS = {"date_of_birth": 1, "bank_account": 6, "passport": 2}


class _Table(NamedTuple):
    """A table's delimiter, the kind of each column, and whether its rows are people."""

    delimiter: str
    kinds: list[str | None]
    personal: dict[bool, bool | None]
    """By whether the name is a familiar one."""


class RecordScanner:
    """The `Scanner` of values that stand under a field's name."""

    def __init__(self, categories: frozenset[str], allow: AllowList) -> None:
        self._categories, self._allow = categories, allow
        self._text = ""
        self._base = 0  # the offset of `_text` in the piece
        self._final = False
        self._found: list[Finding] = []
        self._table: _Table | None = None
        self._line = 0  # where the current line starts
        self._after_pipes = False
        self._last_name = -LONGEST_ROW  # where the last bare `name` that was a person's ended
        self._reader = self._read()
        self.settled = 0

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        if (spent := self.settled - self._base - LONGEST_ROW) > LONGEST_ROW:
            self._text, self._base = self._text[spent:], self._base + spent
        self._text += text
        self._final = final
        next(self._reader, None)
        found, self._found = self._found, []
        return found

    def _read(self) -> _Reading[None]:
        while True:
            if not (mark := _MARK.search(self._text, self.settled - self._base)):
                self.settled = self._base + len(self._text)
                yield
                continue
            at = self.settled = self._base + mark.end()
            if mark[0] in "\nn":
                yield from self._row(at)
            elif kind := fields.kind_of(self._label(at - 1, mark[0])):
                yield from self._field(kind, at, mark[0])

    def _slice(self, start: int, end: int) -> str:
        return self._text[max(start - self._base, 0) : end - self._base]

    def _wait(self, end: int) -> _Reading[None]:
        while self._base + len(self._text) < end and not self._final:
            yield

    def _skip(
        self, run: re.Pattern[str], start: int, limit: int = LONGEST_VALUE, ahead: int = 9
    ) -> _Reading[int]:
        """Return the end of a run, which `ahead` more characters are enough to be sure of."""
        while True:
            text = self._slice(start, start + limit)
            size = match.end() if (match := run.match(text)) else 0
            if self._final or len(text) == limit or len(text[size:].lstrip("\\")) >= ahead:
                return start + size
            yield

    def _label(self, at: int, mark: str) -> str:
        before = self._slice(at - _LONGEST_LABEL, at)
        if mark == ">":
            tag = _TAG.search(before)
            return (_NAMING_ATTRIBUTE.search(tag[0]) or tag)[1] if tag else ""
        label = _LABEL.match(before[::-1])
        return label[1][::-1].rpartition(". ")[2] if label else ""

    def _earlier(self, at: int) -> list[str]:
        """The names of the four fields before this one in its record, nearest first."""
        return _labels(self._slice(at - NEIGHBOURHOOD, at).rpartition("}")[2])[-2:-6:-1]

    def _field(self, kind: str, at: int, mark: str) -> _Reading[None]:
        """Read the value, or the list of values, that follows a field's mark."""
        if kind in fields.WHOLE_OF and not _is_part(kind, self._earlier(at)):
            return
        start = yield from self._skip(_GAP if mark in ":>" else _SAME_LINE_GAP, at, 64)
        if listed := self._slice(start, start + 1) == "[":
            start = yield from self._skip(_ITEM_GAP, start + 1, 64)
        bulleted = _BULLET.search(self._slice(at, start)) is not None
        for _ in range(_MOST_ITEMS):
            if quoted := (yield from self._quoted(start)):
                start, end, after = quoted
            elif listed or (mark == "=" and self._slice(at, at + 1) in " =>"):
                return  # This is a placeholder in brackets, or an expression in code.
            else:
                end = after = yield from self._bare(kind, start, "\n" in self._slice(at, start))
            value, delimited = self._slice(start, end), bool(quoted) or mark in ">|"
            if (
                mark == "|"
                and not names.is_familiar(value)
                and (yield from self._heads_a_column(after))
            ):
                return
            personal = None
            if kind == fields.NAME and _name_span(value.rstrip(" ,"), delimited, True):
                personal = yield from self._is_person(self._earlier(at), value, after)
            if self._report(kind, start, value, delimited, personal):
                self._last_name = end if kind == fields.NAME else self._last_name
            if not (listed or bulleted):
                return
            start = yield from self._skip(_ITEM_GAP if listed else _BULLET, after, 64, 16)
            if start == after:
                return

    def _quoted(self, start: int) -> _Reading[tuple[int, int, int] | None]:
        """Return the start and end of the string that opens here, and the end of its quote."""
        inside = 1 + (yield from self._skip(_ESCAPES, start, 8, 1))
        yield from self._wait(inside)
        quote = self._slice(start, inside)
        if not quote.endswith(('"', "'")):
            return None
        # A string within a string closes with as many backslashes as it opened with.
        closing = re.escape(quote) + ("(?!\\w)" if quote.endswith("'") else "")
        inner = f"{_INNER_QUOTATION}|" if quote == '"' else ""
        content = re.compile(rf"(?s:{inner}(?!{closing})(?:\\++.|[^\\]))*+")
        end = yield from self._skip(content, inside)
        return inside, end, end + len(quote)

    def _bare(self, kind: str, start: int, own_line: bool) -> _Reading[int]:
        """Return the end of a value with no quotes. An address may run over several lines."""
        end = yield from self._skip(_BARE, start)
        line = self._slice(start, end)
        if own_line and (":" in line or self._slice(end, end + 1) == "*"):
            return start  # The field is empty or nested, and this line is another field.
        if cut := _NEXT_FIELD.search(line):
            return start + cut.start()
        for _ in range(_MOST_LINES if kind == "address" and line else 0):
            first = yield from self._skip(_LINE_BREAK, end, 64)
            last = yield from self._skip(_BARE, first, 64)
            more = self._slice(first, last).rstrip(" ,")
            if first == end or len(more) > 48 or not _ADDRESS_LINE.fullmatch(more):
                break
            if names.has_thing_word(more) and " " not in more:
                break  # This is a sign-off or a heading.
            end = last
        return end

    def _is_person(self, earlier: list[str], value: str, after: int) -> _Reading[bool | None]:
        """Whether a bare `name` is a person's, by the fields around it. None if they do not say."""
        familiar = names.is_familiar(value)
        end = yield from self._skip(_PARAGRAPH if familiar else _RECORD, after, NEIGHBOURHOOD, 4)
        labels = [*earlier[:1], *_labels(self._slice(after, end)), *earlier[1:]]
        verdict = fields.about_person(labels, familiar)
        # In a list of people, the second record is like the first.
        return True if verdict is None and after - self._last_name < NEIGHBOURHOOD else verdict

    def _heads_a_column(self, after: int) -> _Reading[bool]:
        """Whether a cell is in a table's header, which the rule on the next line shows."""
        end = yield from self._skip(_ROW, after, ahead=1)
        yield from self._wait(end + 8)
        return _RULE_START.match(self._slice(end, end + 8)) is not None

    def _row(self, at: int) -> _Reading[None]:
        """At the start of a line, read it as a row if a header came before."""
        line = self._slice(max(self._line, at - LONGEST_ROW), at - 1).rstrip("\\\r")
        # A row such as `| Name | Dana |` in the middle of a table is not a header.
        within = self._after_pipes and "|" in line
        self._line, self._after_pipes = at, "|" in line
        table = self._table or (None if within else _header(_STRING_OPENING.split(line)[-1]))
        if not table:
            return
        end = yield from self._skip(_ROW, at, LONGEST_ROW, 1)
        row = self._slice(at, end)
        cells = list(_cells(row, table.delimiter))
        self._table = table if len(cells) == len(table.kinds) or _RULE.fullmatch(row) else None
        if len(cells) >= len(table.kinds):
            for kind, (start, value) in zip(table.kinds, cells, strict=False):
                if kind:
                    self._report(
                        kind, at + start, value, True, table.personal[names.is_familiar(value)]
                    )

    def _report(
        self, kind: str, start: int, value: str, delimited: bool, personal: bool | None
    ) -> bool:
        category, span = _judge(kind, value.rstrip(" ,\r"), delimited, personal)
        if span and category in self._categories and value[slice(*span)] not in self._allow:
            self._found.append(Finding(start + span[0], start + span[1], category, _SCORE))
        return span is not None


def _labels(text: str) -> list[str]:
    return [label or tag for label, tag in _LABELS.findall(re.sub(r"\\+n", "\n", text))]


def _is_part(kind: str, neighbours: Sequence[str]) -> bool:
    """Whether a field such as `city` follows the field that it is part of, or another part."""
    kinds = (fields.kind_of(label) for label in neighbours)
    return next((other for other in kinds if other != kind), None) in fields.WHOLE_OF[kind][1]


def _cells(row: str, delimiter: str) -> Iterator[tuple[int, str]]:
    """Each cell's offset and text, without padding and quotes."""
    place = 0
    while place <= len(row) and (cell := _CELLS[delimiter].match(row, place)):
        text = cell[0].lstrip(' *`"\\')
        start = cell.end() - len(text)
        # The last row of a table in a JSON string runs up to the string's own quote.
        closed = text if '"' in cell[0][: start - place] else text.partition('"')[0]
        yield start, re.sub(r'\\+r\Z|"[}\]]+\Z', "", closed).rstrip(' *`"\\\r')
        place = cell.end() + 1


def _header(line: str) -> _Table | None:
    if not (delimiter := next((mark for mark in _CELLS if mark in line), None)):
        return None
    labels = []
    for _, label in _cells(line.removeprefix("\ufeff"), delimiter):
        if (
            not _HEADING.fullmatch(label)
            or label.count(" ") > 3
            or label.partition(" ")[0].lower() in GIVEN
        ):
            return None
        if delimiter == "," and _PROSE.search(label):
            return None
        labels.append(label)
    kinds = [fields.kind_of(label) for label in labels]
    apart = (
        fields.NAME_PART,
        fields.BIRTH_PART,
        *([] if "address" in kinds else [fields.ADDRESS_PART]),
    )
    kinds = [None if kind in apart else kind for kind in kinds]
    if not any(kinds) or sum(map(bool, labels)) < 2:
        return None
    return _Table(
        delimiter, kinds, {known: fields.about_person(labels, known) for known in (False, True)}
    )


def _judge(
    kind: str, value: str, delimited: bool, personal: bool | None
) -> tuple[str, tuple[int, int] | None]:
    """Return a field's category, and the span of its value if that has the category's shape."""
    whole = (0, len(value))
    if kind in ("person", fields.NAME_PART):
        return "person", _name_span(value, delimited, False)
    if kind in (fields.NAME, fields.ROLE, fields.HUMAN):
        span = _name_span(value, delimited, True) if personal is not False else None
        # Beside a person's fields, a role still holds ids and companies, which are often one word.
        vouched = personal and (kind == fields.NAME or " " in value)
        vouched = vouched or (kind == fields.HUMAN and span == whole and " " in value)
        known = span and (vouched or names.is_familiar(value[: span[1]]))
        return "person", span if known else None
    if kind == fields.ADDRESS_PART:
        named = value[:1].isupper() or value[:1].isdigit()
        return "address", whole if named and len(value) < 48 and value != "None" else None
    if kind == "address":
        value = value if delimited else value.removesuffix(".")
        return kind, (0, len(value)) if _is_postal(value) else None
    if kind == fields.BIRTH_PART and value.isdigit():
        return "date_of_birth", whole
    category = "date_of_birth" if kind == fields.BIRTH_PART else kind
    shape = _SHAPES[category].match(value)
    fits = shape and len(digits_of(shape[0])) >= _FEWEST_DIGITS[category]
    return category, shape.span() if shape and fits else None


def _name_span(value: str, delimited: bool, strict: bool) -> tuple[int, int] | None:
    """The name in a value. A `strict` field may hold other things, so its name needs capitals."""
    plain = names.unescaped(value)
    if fields.kind_of(plain[:_LONGEST_LABEL]) not in (
        None,
        fields.ROLE,
        fields.HUMAN,
        *fields.WHOLE_OF,
    ):
        return None
    start, end = names.leading_name(plain)
    if strict and not end and delimited and " " in plain and names.is_name(plain):
        return (0, len(value)) if names.is_familiar(plain) else None
    if strict and (not end or names.has_thing_word(plain if delimited else _capitalised(plain))):
        return None
    inverted = re.fullmatch(r"[^\s,]+, [^\sa-z]\S*(?: [A-Z]\.?)?", plain)
    if names.is_name(plain) and (delimited or inverted or (start, end) == (0, len(plain))):
        return 0, len(value)
    if not strict and not end and names.is_name(plain) and plain.count(" ") < 2:
        word = plain.isalpha() and plain.islower() and len(plain) > 3
        return (0, len(value)) if word or names.is_familiar(plain) else None
    if not end or (strict and re.match(r"[\w(]|\.\w| \d", plain[end:])):
        return None
    return start, end if plain == value else len(value)


def _capitalised(text: str) -> str:
    """The text up to its first comma or word in lower case."""
    return re.split(r",| [a-z]", text, maxsplit=1)[0]


def _is_postal(value: str) -> bool:
    plain = names.unescaped(value)
    if len(plain) < 3 or _NOT_POSTAL.search(plain):
        return False
    tokens = plain.split()
    lower = sum(token[0].islower() for token in tokens)
    if any(character.isdigit() for character in plain):
        return lower <= len(tokens) / 2 or (plain[0].isdigit() and lower < 9)
    if len(tokens) < 2 or lower > len(tokens) / 4:
        return False
    # A house may have a name in place of a number, as in "The Old Rectory".
    return not names.has_thing_word(tokens[tokens[0].lower() == "the"])
