"""What every scorer that asks a judge for one rating has in common."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from pydantic import StringConstraints

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers.base import BuildContext, OptionError, SlowOptions, SlowScorer
from gateway.scorers.judging.answer import Form
from gateway.scorers.judging.client import JudgeClient
from gateway.scorers.judging.endpoint import Usage
from gateway.scorers.judging.parts import highest, windows
from gateway.scorers.judging.prompt import FENCE_RULES, MAX_CONTEXT, fenced
from gateway.scorers.judging.settings import JudgeSettings

MAX_PARTS = 64

type Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class JudgeOptions(SlowOptions):
    judge: str = "default"
    """A name under `judges`."""


def find_judge(name: str, context: BuildContext) -> JudgeSettings:
    if name in context.judges:
        return context.judges[name]
    known = f" (it has {', '.join(sorted(context.judges))})" if context.judges else ""
    raise OptionError(
        f"the policy has no judge {name!r}{known}. Add one: "
        f'judges: {{{name}: {{base_url: "https://...", model: "..."}}}}',
        "judge",
    )


def ranged(lowest: float, highest: float) -> Form:
    if lowest >= highest:
        raise OptionError(f"max ({highest:g}) must be above min ({lowest:g})", "max")
    return Form(lowest, highest, whole=False)


class JudgeScorer(SlowScorer):
    portable = True
    splits: ClassVar[bool] = True
    """A reply rates as high as its highest part, so a long one can be judged in parts."""

    def __init__(
        self, options: JudgeOptions, context: BuildContext, *, category: str, task: str, form: Form
    ) -> None:
        self._judge = find_judge(options.judge, context)
        self._client = JudgeClient(options.judge, self._judge, form)
        self._form = form
        self._category = category
        self._instructions = "\n\n".join([task, FENCE_RULES, form.wording])
        self.identity = f"{self._judge.model}\n{category}\n{self._instructions}"
        self.categories = frozenset({category})
        self.queue = options.judge
        self.concurrency = self._judge.concurrency

    def details(self, score: float) -> dict[str, Any]:
        """The metadata for the judge's number."""
        return {}

    async def score(self, reply: Reply) -> Sequence[Score]:
        if (verdict := self.early_verdict(reply)) is not None:
            return verdict
        size = self._judge.max_characters
        parts = windows(reply.text, size)
        if len(parts) > (MAX_PARTS if self.splits else 1):
            calls = f"{MAX_PARTS} calls" if self.splits else "one call"
            error = f"the reply is too long for {calls} at the judge's max_characters of {size:,}"
            return [Score(value=None, category=self._category, error=error)]
        usage, question = Usage(), reply.conversation.last_user
        ratings = (self._rate(part, question, len(parts), usage) for part in parts)
        return await highest(ratings, usage, self._category)

    async def close(self) -> None:
        await self._client.close()

    async def _rate(self, text: str, question: str, parts: int, usage: Usage) -> list[Score]:
        note = "This is one part of a longer reply." if parts > 1 else ""
        rating = await self._client.ask(self._instructions, fenced(text, question, note), usage)
        metadata = self.details(rating.score) | {"model": self._judge.model}
        if parts > 1:
            metadata["parts"] = parts
        if len(question) > MAX_CONTEXT:
            metadata["context_truncated"] = True
        value, why = self._form.value(rating.score), rating.rationale
        return [Score(value=value, category=self._category, rationale=why, metadata=metadata)]
