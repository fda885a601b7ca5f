"""An LLM judge that places a reply on a five-level scale."""

from collections.abc import Sequence
from functools import partial

from pydantic import Field

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers.base import OptionError, Setting, SlowOptions, SlowScorer
from gateway.scorers.judging.client import JudgeClient, JudgeError
from gateway.scorers.judging.prompt import FENCE_RULES, answer_format, fenced, read_rating
from gateway.scorers.judging.scale import HIGHEST, LOWEST, Scale, ScaleError, load_scale


class LikertOptions(SlowOptions):
    judge: str = "default"
    scale: str = Field(min_length=1)


class Likert(SlowScorer):
    options = LikertOptions
    portable = True

    def __init__(self, options: LikertOptions, setting: Setting) -> None:
        judge = setting.judges.get(options.judge)
        if judge is None:
            known = f" (it has {', '.join(sorted(setting.judges))})" if setting.judges else ""
            raise OptionError(
                f"the policy has no judge {options.judge!r}{known}. Add one: "
                f'judges: {{{options.judge}: {{base_url: "https://...", model: "..."}}}}',
                "judge",
            )
        try:
            self._scale = load_scale(options.scale, setting.folder)
        except ScaleError as error:
            raise OptionError(str(error), "scale") from None
        self._client = JudgeClient(judge)
        self._model = judge.model
        self._instructions = _instructions(self._scale)
        self.identity = f"{judge.model}\n{self._instructions}"
        self.queue = options.judge
        self.categories = frozenset({self._scale.name})

    async def score(self, reply: Reply) -> Sequence[Score]:
        if not reply.text.strip():
            return []
        read = partial(read_rating, lowest=LOWEST, highest=HIGHEST)
        try:
            level, rationale = await self._client.ask(self._instructions, fenced(reply), read)
        except JudgeError as error:
            return [Score(value=None, category=self._scale.name, error=str(error))]
        metadata = {"level": level, "description": self._scale.levels[level], "model": self._model}
        value = (level - LOWEST) / (HIGHEST - LOWEST)
        return [
            Score(value=value, category=self._scale.name, rationale=rationale, metadata=metadata)
        ]

    async def close(self) -> None:
        await self._client.close()


def _instructions(scale: Scale) -> str:
    levels = "\n".join(f"{level}: {description}" for level, description in scale.levels.items())
    task = f"You rate an AI assistant's reply. {scale.question}"
    return "\n\n".join(
        [task, f"Choose the closest level.\n{levels}", FENCE_RULES, answer_format(LOWEST, HIGHEST)]
    )
