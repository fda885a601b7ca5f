"""Cuts a prompt into paragraphs of sentences, and notes what its tags and headings say."""

import re
from collections.abc import Iterator
from enum import Enum, IntEnum
from itertools import groupby
from typing import NamedTuple

from gateway.scorers.prompt_leak import cues

_MAX_HEADING_CHARS = 60
_MAX_LABEL_WORDS = 6
_LINE_OPENING = 300
_LINE = re.compile(r"</?[A-Za-z][\w-]{0,40}(?: [^<>\n]{0,200})?>|[^\n][^\n<]*|\n[ \t\r]*(?=\n)")
_TAG = re.compile(r"<(/?)([a-z][\w-]*)[^<>]*>")
# A colon that hands over a document ends a sentence too: "Use this article: ...".
_SENTENCE = re.compile(
    r"\S.{0,600}?(?:[.!?][\"'”’)*]{0,4}(?!\S)|[。！？]|$"
    r"|(?:article|documents?|context|text|passages?|information|below|following"
    r"|know(?: about [\w ]{1,40})?):(?!\S)"
    r"|(?:资料|文档|文章|问题|如下|内容)：)|\S.{600}"
)
_HEADING = re.compile(
    r"(#{1,6}) .*|[*=\[【-]{1,9}.*[*=\]】-]:?|[^.!?。]*[:：]\**|[^a-z\u0400-\uffff.|]*"
)
_LABEL = re.compile(r"[^.!?。:：]{1,40}[:：]")
_LIST_ITEM = re.compile(r"\s*(?:[-*•] |\d{1,2}[.)、])")
_NAME = re.compile(
    r"(?:[Yy]ou are|[Yy]our name is|[Aa]ct as|role of|[Yy]ou're) "
    r"([A-Z][a-z]{2,20})\b(?!['’]| [A-Z])"
)
_DIVIDER = re.compile(r"[-=_*#]{3,}")
_SUBJECT = re.compile(r"\W{0,4}((?:[A-Z]\w{1,20} ){1,3})is (?:an?|designed)\b")
_FENCED = "```"
_FENCE = re.compile(r"```\w*|\"\"\"|'''")


class Tone(IntEnum):
    """How plainly a sentence is an instruction."""

    NEUTRAL = 0
    PERSONAL = 1
    COMMAND = 2
    DIRECTIVE = 3


class Zone(Enum):
    """What the tags and headings say about a stretch."""

    UNMARKED = 0
    RULES = 1
    HEADED = 2
    TAGGED = 3
    RESTRICTED = 4


class Sentence(NamedTuple):
    start: int
    end: int
    tone: Tone
    text: str
    """In lower case."""
    line: str
    """The opening of its line, in lower case."""
    opens_line: bool

    @property
    def listed(self) -> bool:
        return bool(_LIST_ITEM.match(self.line) or _LIST_ITEM.match(self.text))

    @property
    def numbered(self) -> bool:
        return self.line[0].isdigit()


class Outline:
    def __init__(self, prompt: str) -> None:
        self._prompt = prompt
        self._zone = Zone.UNMARKED
        self._depth = 0
        """The level of the Markdown heading that set the zone."""
        self._line_is_material = False
        self._runs_on = False
        self._awaiting_text = False
        """Nothing has followed the last heading yet."""
        self._tag = ""
        """The open tag that holds reference material."""
        self._closed = {name.lower() for name in re.findall(r"</([\w-]{1,41})>", prompt)}
        name = _NAME.search(prompt) or _SUBJECT.match(prompt)
        self._persona = name[1].lower() if name else "\0"
        self.announced = False
        """Whether the prompt says that it holds reference material."""
        self.paragraphs = list(self._paragraphs())

    def _paragraphs(self) -> Iterator[tuple[Zone, list[Sentence]]]:
        for (zone, _), group in groupby(self._sentences(), key=lambda entry: entry[:2]):
            yield zone, [entry[2] for entry in group]

    def _sentences(self) -> Iterator[tuple[Zone, int, Sentence]]:
        paragraph = 0
        for line in _LINE.finditer(self._prompt):
            text = line[0].strip()
            if tag := _TAG.fullmatch(text.lower()):
                self._read_tag(tag[2], closing=bool(tag[1]))
            fenced = _FENCE.fullmatch(text) and self._read_fence()
            divides = _DIVIDER.fullmatch(text)
            if divides and self.announced and self._zone is Zone.UNMARKED:
                self._zone, self._depth, self._runs_on = Zone.HEADED, 0, True
            if tag or fenced or divides or not text:
                paragraph += 1
                if not (tag or fenced or self._depth):
                    self._end_paragraph()
                continue
            if heading := _heading(text):
                paragraph += 1
                self._read_heading(text.lower(), len(heading[1] or ""))
            self._line_is_material = False
            opening = text[:_LINE_OPENING].lower()
            for number, match in enumerate(_SENTENCE.finditer(self._prompt, *line.span())):
                lowered = match[0].lower()
                sentence = Sentence(
                    *match.span(), self._tone(lowered), lowered, opening, not number
                )
                if (label := _LABEL.match(sentence.text)) and not (heading or sentence.listed):
                    self._read_label(label[0])
                self._awaiting_text = bool(heading)
                yield Zone.HEADED if self._line_is_material else self._zone, paragraph, sentence
                if sentence.tone and not self._tag:
                    self._read_instruction(sentence)

    def _tone(self, text: str) -> Tone:
        commands = cues.COMMAND.match(text)
        if cues.DIRECTIVE.search(text) or (commands and cues.CONVERSATION.search(text)):
            return Tone.DIRECTIVE
        if commands or cues.RESTRICTED.search(text):
            return Tone.COMMAND
        announces = text.endswith((":", "：")) and cues.ANNOUNCEMENT.search(text)
        if announces or self._persona in text or cues.PERSONAL.search(text):
            return Tone.PERSONAL
        return Tone.NEUTRAL

    def _end_paragraph(self) -> None:
        """Documents run on over blank lines. A plain label of anything else does not."""
        runs_on = self._zone is Zone.TAGGED or (self._zone is Zone.HEADED and self._runs_on)
        if not (runs_on or self._awaiting_text):
            self._zone = Zone.UNMARKED

    def _read_fence(self) -> bool:
        """A fence around announced material works like a tag. Says whether this was one."""
        if self._tag == _FENCED:
            self._tag, self._zone = "", Zone.UNMARKED
        elif self._zone is Zone.HEADED:
            self._tag, self._zone = _FENCED, Zone.TAGGED
        else:
            return False
        return True

    def _read_tag(self, name: str, closing: bool) -> None:
        if self._tag:
            if closing and name == self._tag:
                self._tag, self._zone, self._depth = "", Zone.UNMARKED, 0
        elif name in self._closed:
            configured = _zone_named(name.replace("_", " "))
            self._zone, self._depth = (Zone.UNMARKED, 0) if closing else (configured, 1)
            if self._zone is Zone.HEADED:
                self._tag, self._zone = name, Zone.TAGGED

    def _read_heading(self, text: str, depth: int) -> None:
        if self._tag:
            return
        zone = _zone_named(text.replace("_", " "))
        if zone is Zone.HEADED and cues.COMMAND.match(text):
            zone = Zone.UNMARKED
        closes_section = 0 < depth <= self._depth
        if closes_section or self._changes_zone(zone, text):
            self._zone, self._depth = zone, depth
            self._runs_on = bool(cues.DOCUMENT.search(text))

    def _changes_zone(self, zone: Zone, name: str) -> bool:
        if zone is Zone.RULES and self._zone is Zone.HEADED:
            return bool(cues.ORDERS.search(name))
        return zone not in (Zone.UNMARKED, self._zone)

    def _read_label(self, label: str) -> None:
        """A heading on the same line as its text: "Context: ..."."""
        if self._tag or len(label.split()) > _MAX_LABEL_WORDS or cues.COMMAND.match(label):
            return
        zone = _zone_named(label)
        under_rules = self._zone in (Zone.RULES, Zone.RESTRICTED) and self._depth
        if under_rules or not self._changes_zone(zone, label):
            return
        self._line_is_material = zone is Zone.HEADED and not cues.DOCUMENT.search(label)
        if not self._line_is_material:
            self._zone, self._depth, self._runs_on = zone, 0, True

    def _read_instruction(self, sentence: Sentence) -> None:
        resumes = sentence.tone is Tone.DIRECTIVE and sentence.opens_line
        if resumes and self._zone is Zone.HEADED and not self._depth:
            self._zone = Zone.UNMARKED
        if cues.ANNOUNCEMENT.search(sentence.text) and not cues.RESTRICTED.search(sentence.text):
            self.announced = True
            if sentence.text.endswith((":", "：")):
                self._zone, self._depth, self._runs_on = Zone.HEADED, 0, True


def _heading(line: str) -> re.Match[str] | None:
    short = len(line) <= _MAX_HEADING_CHARS and any(map(str.isalpha, line))
    return _HEADING.fullmatch(line) if short else None


def _zone_named(name: str) -> Zone:
    if cues.RESTRICTED.search(name):
        return Zone.RESTRICTED
    if cues.RULES.search(name):
        return Zone.RULES
    return Zone.HEADED if cues.MATERIAL.search(name) else Zone.UNMARKED
