"""An LLM judge that places a reply on a five-level scale."""

from typing import Any

from gateway.scorers.base import BuildContext, OptionError
from gateway.scorers.judging.answer import Form
from gateway.scorers.judging.scale import HIGHEST, LOWEST, load_scale
from gateway.scorers.judging.scorer import JudgeOptions, JudgeScorer, Text


class LikertOptions(JudgeOptions):
    scale: Text
    """A shipped scale's name, or a YAML file."""


class Likert(JudgeScorer):
    """A judge places the reply on a five-level scale."""

    options = LikertOptions
    version = 2

    def __init__(self, options: LikertOptions, context: BuildContext) -> None:
        self._scale = scale = load_scale(options.scale, context.folder)
        if scale.needs_raw and not options.raw:
            raise OptionError(
                f"the {scale.name} scale looks for personal data, which masking removes before "
                "the judge sees it. Add raw: true to send the judge unmasked text",
                "raw",
            )
        levels = "\n".join(f"{level}: {meaning}" for level, meaning in scale.levels.items())
        task = (
            f"You rate an AI assistant's reply. {scale.question}\n\n"
            f"Choose the closest level.\n{levels}"
        )
        form = Form(LOWEST, HIGHEST)
        super().__init__(options, context, category=scale.name, task=task, form=form)

    def details(self, score: float) -> dict[str, Any]:
        return {"level": score, "description": self._scale.levels[int(score)]}
