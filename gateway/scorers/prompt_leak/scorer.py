"""The scorer and its options."""

from typing import Any

import re2

from gateway.core.conversation import Conversation
from gateway.core.reply import Reply
from gateway.scorers.base import (
    Abstain,
    BuildContext,
    OptionError,
    Options,
    Scanner,
    SpanScorer,
)
from gateway.scorers.prompt_leak.prompt import PromptCache
from gateway.scorers.prompt_leak.scanner import LeakScanner


class PromptLeakOptions(Options):
    quotable: tuple[str, ...] = ()
    """Patterns for the parts of the prompt that a reply may quote."""


class PromptLeak(SpanScorer):
    """The wording of the request's system prompt, and the secrets that it holds."""

    options = PromptLeakOptions
    version = 2
    replies_only = True
    reads_prompt = True
    categories = frozenset({"text", "secret"})
    amounts = frozenset({"text"})

    def __init__(self, options: PromptLeakOptions, context: BuildContext) -> None:
        quotable = [_compile(pattern, index) for index, pattern in enumerate(options.quotable)]
        self._prompts = PromptCache(quotable)

    def scanner(self, conversation: Conversation) -> Scanner | None:
        if _has_prompt(conversation):
            return LeakScanner(self._prompts.get(conversation.system))
        if conversation.hidden_prompt:
            raise Abstain(conversation.hidden_prompt)
        return None

    def metadata(self, category: str, reply: Reply) -> dict[str, Any]:
        if category != "text" or not _has_prompt(reply.conversation):
            return {}
        prompt = self._prompts.get(reply.conversation.system)
        return {"ngram_overlap": round(prompt.ngrams.overlap(reply.text), 4)}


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
