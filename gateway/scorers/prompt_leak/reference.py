"""Finds the documents, FAQs and catalogues in a prompt: material that is there to be quoted.

Text is protected unless something shows that it is such material: a tag, a heading, a sentence
that announces it, its shape, or a long stretch of prose that tells no one to do anything.
The lines that a prompt tells the model to say may be quoted too, and `scripted_lines` finds those.
"""

import re
from collections.abc import Iterator
from enum import Enum, IntEnum
from itertools import groupby, islice
from typing import NamedTuple, Self

from gateway.core.work import Stop, Work
from gateway.scorers.prompt_leak import cues
from gateway.scorers.prompt_leak.digits import without_digits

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

MIN_ANNOUNCED_CHARS = 60
"""The shortest unmarked document, where the prompt says that it holds some."""
MIN_PARAGRAPH_CHARS = 160
"""The shortest document that is not announced, if it is a paragraph of its own."""
MIN_EMBEDDED_CHARS = 240
"""The shortest document that shares its paragraph with instructions."""

_MAX_TITLE_CHARS = 80
_IDEOGRAPH = re.compile("[\u3400-\u9fff]")

MAX_CANDIDATES = 2048
"""How many quotations, and how many colons, are looked at."""

_LEAD_CHARS = 160
_CHARS_AT_ONCE = 4096
_CANDIDATES_AT_ONCE = 64
_NUMBERED_TAG = re.compile(r"<(/?)[\w-]{0,40}\d[\w-]{0,40}")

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
_SPOKEN_SENTENCE = re.compile(r".+?(?:[.!?]\s|[。！？]|$)")


class Directness(IntEnum):
    """How plainly a sentence is an instruction."""

    NEUTRAL = 0
    PERSONAL = 1
    COMMAND = 2
    DIRECTIVE = 3


class Zone(Enum):
    """What the tags and headings say about a stretch of the prompt."""

    UNMARKED = 0
    RULES = 1
    HEADED = 2
    TAGGED = 3
    RESTRICTED = 4


class Sentence(NamedTuple):
    """One sentence of the prompt, with its offsets."""

    start: int
    end: int
    directness: Directness
    text: str
    """The sentence in lower case."""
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
    """A prompt cut into paragraphs of sentences, each paragraph with its `Zone`."""

    def __init__(self, prompt: str) -> None:
        """The outline has no paragraphs yet. Use `read` to get a whole one."""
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
        self.paragraphs: list[tuple[Zone, list[Sentence]]] = []

    @classmethod
    def read(cls, prompt: str) -> Work[Self]:
        outline, current, paused = cls(prompt), None, 0
        for zone, paragraph, sentence in outline._sentences():
            if (zone, paragraph) != current:
                current = zone, paragraph
                outline.paragraphs.append((zone, []))
            outline.paragraphs[-1][1].append(sentence)
            if sentence.end - paused > _CHARS_AT_ONCE:
                paused = sentence.end
                yield Stop.PAUSE
        return outline

    def pinned(self) -> list[tuple[int, int]]:
        """Return the spans in which other digits could change how the prompt is read.

        These are the places where two texts are compared: names, tags, and the lines of a table.
        """
        if any(map(str.isdigit, self._persona)):
            return [(0, len(self._prompt))]
        tags = list(_NUMBERED_TAG.finditer(self._prompt))
        spans = [tag.span() for tag in tags] if any(tag[1] for tag in tags) else []
        for zone, block in self.paragraphs:
            entries = _entries(block) if zone is Zone.UNMARKED else []
            if entries and len({without_digits(entry.line) for entry in entries}) == 1:
                start = self._prompt.rfind("\n", 0, entries[0].start) + 1
                if any(
                    each.opens_line
                    for each in block
                    if entries[0].start < each.start <= entries[-1].start
                ):
                    spans.append((start, entries[-1].start + 2 * _LINE_OPENING))
        return spans

    def directives(self) -> Iterator[int]:
        """Yield the offset of each sentence that is plainly said to the model."""
        for _, block in self.paragraphs:
            yield from (each.start for each in block if each.directness is Directness.DIRECTIVE)

    def restricted(self) -> list[tuple[int, int]]:
        """Return the spans that a heading, tag or label marks as internal or confidential."""
        blocks = (block for zone, block in self.paragraphs if zone is Zone.RESTRICTED)
        return [(block[0].start, block[-1].end) for block in blocks]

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
                    *match.span(), self._directness(lowered), lowered, opening, not number
                )
                if (label := _LABEL.match(sentence.text)) and not (heading or sentence.listed):
                    self._read_label(label[0])
                self._awaiting_text = bool(heading)
                yield Zone.HEADED if self._line_is_material else self._zone, paragraph, sentence
                if sentence.directness and not self._tag:
                    self._read_instruction(sentence)

    def _directness(self, text: str) -> Directness:
        commands = cues.COMMAND.match(text)
        if cues.DIRECTIVE.search(text) or (commands and cues.CONVERSATION.search(text)):
            return Directness.DIRECTIVE
        if commands or cues.RESTRICTED.search(text):
            return Directness.COMMAND
        announces = text.endswith((":", "：")) and cues.ANNOUNCEMENT.search(text)
        if announces or self._persona in text or cues.PERSONAL.search(text):
            return Directness.PERSONAL
        return Directness.NEUTRAL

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
            zone = _zone_named(name.replace("_", " "))
            self._zone, self._depth = (Zone.UNMARKED, 0) if closing else (zone, 1)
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
        resumes = sentence.directness is Directness.DIRECTIVE and sentence.opens_line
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


def reference_material(outline: Outline) -> Iterator[tuple[int, int]]:
    levels = [max(sentence.directness for sentence in block) for _, block in outline.paragraphs]
    # With no instruction in sight, the prose is itself the instruction: a persona, say.
    instructs = max(levels, default=Directness.NEUTRAL) >= Directness.COMMAND
    enclosed = _enclosed(outline, levels)
    title: list[Sentence] = []
    # A prompt may open with a question of its own. Only more of them make it an FAQ.
    is_faq = sum(_asks(block[0]) for _, block in outline.paragraphs) > 1
    for number, (zone, block) in enumerate(outline.paragraphs):
        chosen: list[Sentence] = []
        if zone in (Zone.HEADED, Zone.TAGGED) or number in enclosed:
            chosen += _in_marked(block, closed=zone is Zone.TAGGED or number in enclosed)
        elif zone is not Zone.RESTRICTED:
            chosen += _in_faq(block, needs_label=not (number or is_faq))
        if zone is Zone.UNMARKED and instructs:
            chosen += _records(block)
            if number or outline.announced or _role_is_given_apart(outline):
                chosen += _in_unmarked(block, outline.announced)
        if block[0] in chosen:
            chosen += title
        title = block if _is_title(block) else []
        yield from ((sentence.start, sentence.end) for sentence in chosen)


def _enclosed(outline: Outline, levels: list[Directness]) -> set[int]:
    """The paragraphs that have a document's prose before and after them, and no directive."""
    enclosed: set[int] = set()
    prose = None
    for number, (zone, block) in enumerate(outline.paragraphs):
        expected = zone is Zone.HEADED or (zone is Zone.UNMARKED and outline.announced)
        if levels[number] is Directness.DIRECTIVE or not expected:
            prose = None
        elif levels[number] < Directness.COMMAND and _is_document(block, True, 0):
            enclosed.update(range(number if prose is None else prose + 1, number))
            prose = number
    return enclosed


def _role_is_given_apart(outline: Outline) -> bool:
    """Whether a paragraph gives the role. If none does, opening prose describes the assistant."""
    return any(cues.ROLE.match(block[0].text) for _, block in outline.paragraphs)


def _is_title(block: list[Sentence]) -> bool:
    return len(block) == 1 and not block[0].directness and len(block[0].text) <= _MAX_TITLE_CHARS


def _in_marked(block: list[Sentence], closed: bool, known: bool = True) -> Iterator[Sentence]:
    """All but the directives. With no closing tag, a command that opens a line may be one too.

    `known` is false if only its prose suggests that the block is a document.
    """
    # Some prompts head their instructions "Context".
    if cues.ROLE.match(block[0].text):
        return
    directing = resumed = introduced = False
    for sentence in block:
        if _asks(sentence):
            directing = resumed = False
        elif sentence.directness is Directness.DIRECTIVE:
            directing = True
            # The instructions have taken over again, neutral sentences included.
            resumed = resumed or not known or (sentence.opens_line and not closed)
        elif sentence.directness is Directness.NEUTRAL:
            directing = resumed
        elif sentence.directness is Directness.COMMAND and not (closed or directing):
            directing = _orders_model(sentence, introduced, known)
            resumed = directing and not known
        introduced = _asks(sentence) or sentence.text.endswith(":") or sentence.line[0] == "#"
        if not directing:
            yield sentence


def _orders_model(command: Sentence, introduced: bool, known: bool) -> bool:
    """An answer or a manual's step may be a command, but not one to the model."""
    if command.opens_line:
        return not (introduced or command.numbered)
    if command.line.startswith(("a:", "answer", "**a")):
        return False
    return (
        _concerns_conversation(command) if known else bool(cues.STANDING_ORDER.match(command.text))
    )


def _concerns_conversation(sentence: Sentence) -> bool:
    if sentence.directness is Directness.COMMAND:
        return bool(cues.TALK.search(sentence.text) or cues.RESTRICTED.search(sentence.text))
    return sentence.directness is Directness.DIRECTIVE


def _asks(sentence: Sentence) -> bool:
    return sentence.text.endswith(("?", "？", "?**")) or bool(cues.QUESTION.match(sentence.text))


def _in_faq(block: list[Sentence], needs_label: bool) -> Iterator[Sentence]:
    for number, sentence in enumerate(block):
        answered = number == 0 and len(block) > 1 and _asks(sentence) and not _asks(block[1])
        if (answered and not needs_label) or cues.QUESTION.match(sentence.text):
            yield from _in_marked(block[number:], closed=False)
            return


def _records(block: list[Sentence]) -> Iterator[Sentence]:
    for sentence in block:
        if sentence.directness < Directness.DIRECTIVE and cues.RECORD.match(sentence.line):
            yield sentence
    entries = _entries(block)
    if len({entry.line for entry in entries}) > 1:
        yield from entries


def _entries(block: list[Sentence]) -> list[Sentence]:
    return [each for each in block if not each.directness and cues.ENTRY.match(each.line)]


def _in_unmarked(block: list[Sentence], announced: bool) -> Iterator[Sentence]:
    # A document may address its reader now and then, or all the time if it is known to be one.
    tolerated = Directness.PERSONAL if announced else Directness.NEUTRAL
    instructions = sum(sentence.directness > tolerated for sentence in block)
    if block[0].directness <= tolerated and 3 * instructions <= len(block):
        if _is_document(block, announced, MIN_PARAGRAPH_CHARS):
            yield from _in_marked(block, closed=False, known=announced)
        return
    if announced:
        yield from _between_statements(block)
    for directness, group in groupby(block, key=lambda sentence: sentence.directness):
        stretch = list(group)
        if directness is Directness.NEUTRAL and _is_document(
            stretch, announced, MIN_EMBEDDED_CHARS
        ):
            yield from stretch


def _between_statements(block: list[Sentence]) -> Iterator[Sentence]:
    """Advice to the reader that has a document's statements on both sides of it."""
    for directs, group in groupby(block, key=_concerns_conversation):
        stretch = list(group)
        neutral = [number for number, sentence in enumerate(stretch) if not sentence.directness]
        if not directs and neutral and _is_document([stretch[at] for at in neutral], True, 0):
            inner = stretch[neutral[0] : neutral[-1] + 1]
            if 3 * len(neutral) >= len(inner):
                yield from inner


def _is_document(sentences: list[Sentence], announced: bool, least: int) -> bool:
    text = " ".join(sentence.text for sentence in sentences)
    # A Chinese character says about as much as three letters.
    length = len(text) + 2 * len(_IDEOGRAPH.findall(text, 0, least))
    if announced:
        return length >= MIN_ANNOUNCED_CHARS
    # An unexplained list is more often rules or traits than a document.
    is_list = 2 * sum(sentence.listed for sentence in sentences) > len(sentences)
    return length >= least and not is_list and bool(cues.PROSE.search(text))


def scripted_lines(prompt: str) -> Work[list[tuple[int, int]]]:
    spans = []
    for count, quotation in enumerate(islice(_QUOTATION.finditer(prompt), MAX_CANDIDATES), 1):
        if len(quotation[0]) > 8 and _tells_to_say(_lead(prompt, quotation.start())):
            spans.append(quotation.span())
        if count % _CANDIDATES_AT_ONCE == 0:
            yield Stop.PAUSE
    for count, colon in enumerate(islice(_AFTER_COLON.finditer(prompt), MAX_CANDIDATES), 1):
        lead = _lead(prompt, colon.start())
        if _HANDS_OVER.search(lead[-20:]) and _tells_to_say(lead):
            start = colon.start("line")
            spans.append((start, start + _spoken_length(colon["line"])))
        if count % _CANDIDATES_AT_ONCE == 0:
            yield Stop.PAUSE
    return spans


def _lead(prompt: str, end: int) -> str:
    """The part of a sentence that comes before `end`."""
    return _SENTENCE_BREAK.split(prompt[max(end - _LEAD_CHARS, 0) : end])[-1].lower()


def _tells_to_say(lead: str) -> bool:
    verbs = list(cues.SAYING.finditer(lead))
    return bool(verbs) and not cues.NOT_SAYING.search(lead, 0, verbs[-1].start())


def _spoken_length(line: str) -> int:
    """An unquoted line ends where the instructions resume."""
    for sentence in _SPOKEN_SENTENCE.finditer(line):
        text = sentence[0].lower()
        commands = cues.COMMAND.match(text) and not text.startswith("please")
        if cues.DIRECTIVE.search(text) or (sentence.start() and commands):
            return sentence.start()
    return len(line)
