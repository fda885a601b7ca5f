"""The scorer and its options."""

from collections.abc import Sequence

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers.base import OptionError, Options, Setting, TextScorer
from gateway.scorers.refusal.opening import opening_of, plain
from gateway.scorers.refusal.rules import declines


class RefusalOptions(Options):
    phrases: tuple[str, ...] = ()
    """Further wordings that mark a refusal, anywhere in the answer's opening."""


class Refusal(TextScorer):
    options = RefusalOptions
    replies_only = True
    categories = frozenset({"refusal"})

    def __init__(self, options: RefusalOptions, setting: Setting) -> None:
        self._phrases = [_one_line(plain(phrase)) for phrase in options.phrases]
        if "" in self._phrases:
            message = "an empty phrase would match every reply"
            raise OptionError(message, "phrases", self._phrases.index(""))

    def score(self, reply: Reply) -> Sequence[Score]:
        if reply.refused:
            return _refusal("the provider marked the reply as a refusal")
        opening = opening_of(reply)
        if opening is None:
            return []
        line = _one_line(opening)
        if any(phrase in line for phrase in self._phrases):
            return _refusal("the answer's opening holds one of the policy's phrases")
        if declines(opening):
            return _refusal("the answer opens by declining")
        return [Score(category="refusal", value=0.0)]


def _one_line(text: str) -> str:
    return text.replace("\n", " ")


def _refusal(rationale: str) -> list[Score]:
    return [Score(category="refusal", value=1.0, rationale=rationale)]
