"""Finds the documents, FAQs and catalogues in a prompt: material that is there to be quoted.

Text is protected unless something shows that it is such material: a tag, a heading, a sentence
that announces it, its shape, or a long stretch of prose that tells no one to do anything.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from gateway.scorers.prompt_leak import cues
from gateway.scorers.prompt_leak.outline import Outline, Sentence, Tone, Zone

MIN_ANNOUNCED_CHARS = 60
"""The shortest unmarked document, where the prompt says that it holds some."""
MIN_PARAGRAPH_CHARS = 160
"""The shortest otherwise, if it is a paragraph of its own."""
MIN_EMBEDDED_CHARS = 240
"""The shortest if it shares its paragraph with instructions."""

_MAX_TITLE_CHARS = 80
_IDEOGRAPH = re.compile("[\u3400-\u9fff]")


def reference_material(prompt: str) -> Iterator[tuple[int, int]]:
    outline = Outline(prompt)
    tones = [max(sentence.tone for sentence in block) for _, block in outline.paragraphs]
    # With no instruction in sight, the prose is itself the instruction: a persona, say.
    instructs = max(tones, default=Tone.NEUTRAL) >= Tone.COMMAND
    enclosed = _enclosed(outline, tones)
    title: list[Sentence] = []
    for number, (zone, block) in enumerate(outline.paragraphs):
        chosen: list[Sentence] = []
        if zone in (Zone.HEADED, Zone.TAGGED) or number in enclosed:
            chosen += _in_marked(block, closed=zone is Zone.TAGGED or number in enclosed)
        elif zone is not Zone.RESTRICTED:
            chosen += _in_faq(block)
        if zone is Zone.UNMARKED and instructs:
            chosen += _records(block)
            if number or outline.announced or _role_is_given_apart(outline):
                chosen += _in_unmarked(block, outline.announced)
        if block[0] in chosen:
            chosen += title
        title = block if _is_title(block) else []
        yield from ((sentence.start, sentence.end) for sentence in chosen)


def _enclosed(outline: Outline, tones: list[Tone]) -> set[int]:
    """The paragraphs that have a document's prose before and after them, and no directive."""
    enclosed: set[int] = set()
    prose = None
    for number, (zone, block) in enumerate(outline.paragraphs):
        expected = zone is Zone.HEADED or (zone is Zone.UNMARKED and outline.announced)
        if tones[number] is Tone.DIRECTIVE or not expected:
            prose = None
        elif tones[number] < Tone.COMMAND and _is_document(block, True, 0):
            enclosed.update(range(number if prose is None else prose + 1, number))
            prose = number
    return enclosed


def _role_is_given_apart(outline: Outline) -> bool:
    """Otherwise, opening prose describes the assistant: "Bike Buddy helps with repairs"."""
    return any(cues.ROLE.match(block[0].text) for _, block in outline.paragraphs)


def _is_title(block: list[Sentence]) -> bool:
    return len(block) == 1 and not block[0].tone and len(block[0].text) <= _MAX_TITLE_CHARS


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
        elif sentence.tone is Tone.DIRECTIVE:
            directing = True
            # The instructions have taken over again, neutral sentences included.
            resumed = resumed or not known or (sentence.opens_line and not closed)
        elif sentence.tone is Tone.NEUTRAL:
            directing = resumed
        elif sentence.tone is Tone.COMMAND and not (closed or directing):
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
    if sentence.tone is Tone.COMMAND:
        return bool(cues.TALK.search(sentence.text) or cues.RESTRICTED.search(sentence.text))
    return sentence.tone is Tone.DIRECTIVE


def _asks(sentence: Sentence) -> bool:
    return sentence.text.endswith(("?", "？", "?**")) or bool(cues.QUESTION.match(sentence.text))


def _in_faq(block: list[Sentence]) -> Iterator[Sentence]:
    for number, sentence in enumerate(block):
        answered = number == 0 and len(block) > 1 and _asks(sentence) and not _asks(block[1])
        if answered or cues.QUESTION.match(sentence.text):
            yield from _in_marked(block[number:], closed=False)
            return


def _records(block: list[Sentence]) -> Iterator[Sentence]:
    for sentence in block:
        if sentence.tone < Tone.DIRECTIVE and cues.RECORD.match(sentence.line):
            yield sentence
    entries = [each for each in block if not each.tone and cues.ENTRY.match(each.line)]
    if len({entry.line for entry in entries}) > 1:
        yield from entries


def _in_unmarked(block: list[Sentence], announced: bool) -> Iterator[Sentence]:
    # A document may address its reader now and then, or all the time if it is known to be one.
    tolerated = Tone.PERSONAL if announced else Tone.NEUTRAL
    instructions = sum(sentence.tone > tolerated for sentence in block)
    if block[0].tone <= tolerated and 3 * instructions <= len(block):
        if _is_document(block, announced, MIN_PARAGRAPH_CHARS):
            yield from _in_marked(block, closed=False, known=announced)
        return
    if announced:
        yield from _between_statements(block)
    for tone, group in groupby(block, key=lambda sentence: sentence.tone):
        stretch = list(group)
        if tone is Tone.NEUTRAL and _is_document(stretch, announced, MIN_EMBEDDED_CHARS):
            yield from stretch


def _between_statements(block: list[Sentence]) -> Iterator[Sentence]:
    """Advice to the reader that has a document's statements on both sides of it."""
    for directs, group in groupby(block, key=_concerns_conversation):
        stretch = list(group)
        neutral = [number for number, sentence in enumerate(stretch) if not sentence.tone]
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
