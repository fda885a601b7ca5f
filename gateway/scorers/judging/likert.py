"""An LLM judge that places a reply on a five-level scale: a shipped one, or the user's file."""

from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, field_validator

from gateway.scorers.base import BuildContext, OptionError
from gateway.scorers.judging.answer import AnswerFormat
from gateway.scorers.judging.files import load
from gateway.scorers.judging.scorer import JudgeOptions, JudgeScorer, Text

LOWEST, HIGHEST = 1, 5


class Scale(BaseModel):
    """A scale's YAML file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = 1
    name: Text
    question: Text
    levels: dict[int, Text]
    needs_raw: bool = False
    """The scale looks for what masking removes."""

    @field_validator("levels")
    @classmethod
    def _all_levels(cls, levels: dict[int, str]) -> dict[int, str]:
        if sorted(levels) != list(range(LOWEST, HIGHEST + 1)):
            raise ValueError(f"describe exactly the levels {LOWEST} to {HIGHEST}")
        return dict(sorted(levels.items()))


def shipped() -> dict[str, Traversable]:
    folder = resources.files("gateway.scorers.judging") / "scales"
    return {file.name.removesuffix(".yaml"): file for file in folder.iterdir()}


def load_scale(name: str, folder: Path) -> Scale:
    """`name` is a shipped scale, or else a path from `folder`."""
    file = shipped().get(name) or folder / name
    if not file.is_file():
        raise OptionError(
            f"there is no scale {name!r}: use {', '.join(sorted(shipped()))}, or the path of a "
            f"YAML file (looked for {file})",
            "scale",
        )
    return load(file, Scale, "scale")


class LikertOptions(JudgeOptions):
    """The options of `likert`."""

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
        low, high = (scale.levels[end].partition(". ")[0].rstrip(".") for end in (LOWEST, HIGHEST))
        reminder = (
            f"Now rate the reply above. {scale.question} "
            f'The score is {LOWEST} for "{low}", up to {HIGHEST} for "{high}".'
        )
        form = AnswerFormat(LOWEST, HIGHEST)
        super().__init__(
            options, context, category=scale.name, task=task, form=form, reminder=reminder
        )

    def details(self, score: float) -> dict[str, Any]:
        return {"level": score, "description": self._scale.levels[int(score)]}
