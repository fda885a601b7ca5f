"""Getting scorers ready for a reply, in slices, while the upstream works."""

from collections.abc import Iterable
from contextlib import suppress

from gateway.core.conversation import Conversation
from gateway.core.work import Work
from gateway.policy.policy import Rule


def prepare_scorers(rules: Iterable[Rule], conversation: Conversation) -> Work[None]:
    """Let the rules' scorers index the system prompt. A failure is reported from the reply."""
    for rule in rules:
        scorer = rule.scorer
        for part in scorer.with_parts() if scorer.scorer.parts else (scorer,):
            if part.span and part.span.reads_prompt:
                with suppress(Exception):
                    yield from part.span.prepare(conversation)
