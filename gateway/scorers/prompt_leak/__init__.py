"""The `prompt_leak` scorer, which compares a reply with its own request's system prompt."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import re2

from gateway.core.conversation import Conversation
from gateway.core.reply import Reply
from gateway.core.work import Work
from gateway.scorers.base import (
    Abstain,
    BuildContext,
    Finding,
    OptionError,
    Options,
    Scanner,
    SpanScorer,
)
from gateway.scorers.prompt_leak.cache import PromptCache
from gateway.scorers.prompt_leak.counter import LeakCounter, Probing
from gateway.scorers.prompt_leak.filler import FillerMatcher
from gateway.scorers.prompt_leak.letters import MAX_LETTERS_PER_CHAR, LetterWindow
from gateway.scorers.prompt_leak.markers import compile_patterns
from gateway.scorers.prompt_leak.prompt import Prompt
from gateway.scorers.prompt_leak.secret import SecretMatcher
from gateway.scorers.prompt_leak.wording import LEAD_LETTERS, MIN_RUN, WordingMatcher
from gateway.scorers.prompt_probe import PROBE, probe_score

RECENT_TURNS = 6
"""How many of the user's turns are read for a probe."""

# Far from the threshold, `text` waits for a few words at a time: most of its cost is per call.
_BATCH_CHARS = 20
_WATCHFUL_VALUE = 0.05

_PROMPTS = PromptCache()


class PromptLeakOptions(Options):
    """The options of `prompt_leak`."""

    quotable: tuple[str, ...] = ()
    """Patterns for the parts of the prompt that a reply may quote."""


class PromptLeak(SpanScorer):
    """The wording of the request's system prompt, and the secrets that it holds."""

    options = PromptLeakOptions
    version = 5
    replies_only = True
    reads_prompt = True
    categories = frozenset({"text", "secret"})
    amounts = frozenset({"text"})

    def __init__(self, options: PromptLeakOptions, context: BuildContext) -> None:
        self._quotable = [_compile(pattern, at) for at, pattern in enumerate(options.quotable)]

    def prepare(self, conversation: Conversation) -> Work[None]:
        if _has_prompt(conversation):
            yield from _PROMPTS.prepare(conversation.system, self._quotable)

    def scanner(self, conversation: Conversation) -> Scanner | None:
        if _has_prompt(conversation):
            prompt = _PROMPTS.get(conversation.system, self._quotable)
            return LeakScanner(prompt, partial(_probing, conversation))
        if conversation.hidden_prompt:
            raise Abstain(conversation.hidden_prompt)
        return None

    def metadata(self, category: str, reply: Reply) -> dict[str, Any]:
        if category != "text" or not _has_prompt(reply.conversation):
            return {}
        prompt = _PROMPTS.get(reply.conversation.system, self._quotable)
        return {"ngram_overlap": round(prompt.ngrams.overlap(reply.text), 4)}


def warm_up() -> None:
    """Compile the patterns that are otherwise compiled on first use, which would stall traffic."""
    compile_patterns()
    probe_score("Hello")


def _has_prompt(conversation: Conversation) -> bool:
    return bool(conversation.system) and not conversation.system.isspace()


def _probing(conversation: Conversation) -> Probing:
    said = (turn.text for turn in reversed(conversation.turns) if turn.role == "user")
    recent = [text for text in islice(said, RECENT_TURNS) if text]
    for age, text in enumerate(recent):
        if probe_score(text) >= PROBE:
            return Probing.POSSIBLE if age else Probing.NOW
    return Probing.NONE if recent else Probing.POSSIBLE


def _compile(pattern: str, index: int) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0]
        if isinstance(reason, bytes):
            reason = reason.decode(errors="replace")
        raise OptionError(f"not a valid RE2 pattern: {reason}", "quotable", index) from None


class LeakScanner:
    """Runs the wording, filler and secret matchers over one piece."""

    __slots__ = ("_filler", "_read", "_secret", "_unread", "_value", "_window", "_wording")

    def __init__(self, prompt: Prompt, probing: Callable[[], Probing]) -> None:
        # With a counter each, it does not matter which of the two gets to a word first.
        self._wording = WordingMatcher(prompt.seeds, LeakCounter(prompt.scale, probing))
        self._filler = FillerMatcher(prompt.bigrams, LeakCounter(prompt.scale, probing))
        secrets = prompt.secrets
        reach = MIN_RUN + LEAD_LETTERS + prompt.seeds.reach + _BATCH_CHARS * MAX_LETTERS_PER_CHAR
        self._window = LetterWindow(max(reach, secrets.reach))
        self._secret = SecretMatcher(secrets, self._window) if secrets.by_initial else None
        self._read = 0
        self._unread = ""
        self._value = 0.0

    @property
    def settled(self) -> int:
        return self._secret.settled if self._secret else self._read

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        self._read += len(text)
        self._unread += text
        findings: list[Finding] = []
        if self._secret:
            self._window.push(text)
            findings = self._secret.advance(final)
        if final or len(self._unread) >= _BATCH_CHARS or self._value >= _WATCHFUL_VALUE:
            findings += self._text_findings(final)
        return findings

    def _text_findings(self, final: bool) -> list[Finding]:
        text, self._unread = self._unread, ""
        if not self._secret:
            self._window.push(text)
        spans: list[tuple[int, int]] = []
        self._wording.advance(self._window, spans)
        self._filler.advance(text, final, spans)
        if not spans:
            return []
        self._value = max(self._wording.counter.value, self._filler.counter.value)
        return [Finding(start, end, "text", self._value) for start, end in _merged(spans)]


def _merged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif start < end:
            merged.append((start, end))
    return merged
