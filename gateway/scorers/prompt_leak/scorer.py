"""The scorer, its options, and the scanner that joins its two categories."""

from collections.abc import Sequence
from typing import Any

import re2

from gateway.core.conversation import Conversation
from gateway.core.reply import Reply
from gateway.scorers.base import (
    Abstain,
    Finding,
    OptionError,
    Options,
    Scanner,
    Setting,
    SpanScorer,
)
from gateway.scorers.prompt_leak.letters import Window
from gateway.scorers.prompt_leak.prompt import Prompt, PromptCache
from gateway.scorers.prompt_leak.secret import SecretMatcher
from gateway.scorers.prompt_leak.wording import WordingMatcher


class PromptLeakOptions(Options):
    quotable: tuple[str, ...] = ()
    """Patterns for the parts of the prompt that a reply may quote."""


class PromptLeak(SpanScorer):
    options = PromptLeakOptions
    replies_only = True
    reads_prompt = True
    categories = frozenset({"text", "secret"})
    amounts = frozenset({"text"})

    def __init__(self, options: PromptLeakOptions, setting: Setting) -> None:
        quotable = [_compile(pattern, index) for index, pattern in enumerate(options.quotable)]
        self._prompts = PromptCache(quotable)

    def scanner(self, conversation: Conversation) -> Scanner | None:
        if _has_prompt(conversation):
            return _LeakScanner(self._prompts.get(conversation.system))
        if conversation.hidden_prompt:
            raise Abstain(conversation.hidden_prompt)
        return None

    def metadata(self, category: str, reply: Reply) -> dict[str, Any]:
        if category != "text" or not _has_prompt(reply.conversation):
            return {}
        prompt = self._prompts.get(reply.conversation.system)
        return {"ngram_overlap": round(prompt.ngram_overlap(reply.text), 4)}


def _has_prompt(conversation: Conversation) -> bool:
    return bool(conversation.system) and not conversation.system.isspace()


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


class _LeakScanner:
    __slots__ = ("_secret", "_window", "_wording")

    def __init__(self, prompt: Prompt) -> None:
        self._wording = WordingMatcher(prompt.wording)
        self._secret = SecretMatcher(prompt.secrets) if prompt.secrets.values else None
        self._window = Window(max(self._wording.reach, self._secret.reach if self._secret else 0))

    @property
    def settled(self) -> int:
        return self._secret.settled if self._secret else self._window.read

    def feed(self, text: str, final: bool) -> Sequence[Finding]:
        findings: list[Finding] = []
        self._window.push(text)
        self._wording.advance(self._window, findings)
        if self._secret:
            self._secret.advance(self._window, final, findings)
        return findings
