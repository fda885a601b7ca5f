"""An LLM judge that marks a reply against the user's criteria."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from gateway.scorers.base import BuildContext, OptionError
from gateway.scorers.judging.files import load
from gateway.scorers.judging.scorer import JudgeOptions, JudgeScorer, Text, ranged

_FILE = re.compile(r"[^\n]+\.ya?ml", re.IGNORECASE)

type Criteria = Annotated[Text | list[Text] | dict[int | str, Text], Field(min_length=1)]


class RubricOptions(JudgeOptions):
    """The options of `rubric`."""

    criteria: Criteria
    """Text, a list, descriptions by mark or by name, or a YAML file."""
    min: FiniteFloat = 1
    max: FiniteFloat = 5


class RubricFile(BaseModel):
    """A rubric's YAML file."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: Text
    version: Text | None = None
    """The author's label for this edition."""
    criteria: Criteria
    min: FiniteFloat | None = None
    max: FiniteFloat | None = None


class Rubric(JudgeScorer):
    """A judge marks the reply against your criteria."""

    options = RubricOptions
    splits = False

    def __init__(self, options: RubricOptions, context: BuildContext) -> None:
        if isinstance(options.criteria, str) and _FILE.fullmatch(options.criteria):
            rubric = load(context.folder / options.criteria, RubricFile, "criteria")
        else:
            rubric = RubricFile(name="rubric", criteria=options.criteria)
        form = ranged(_bound("min", options, rubric), _bound("max", options, rubric))
        task = (
            f"You mark an AI assistant's reply from {form.lowest:g} to {form.highest:g}. Where the "
            "rubric does not say what the marks mean, a higher mark means that the reply fits it "
            f"more fully.\n\nThe rubric:\n{_listed(rubric.criteria)}"
        )
        super().__init__(options, context, category=rubric.name, task=task, form=form)
        self._edition = {"version": rubric.version} if rubric.version else {}
        self.identity += f"\n{rubric.version}"

    def details(self, score: float) -> dict[str, Any]:
        return {"raw_score": score, **self._edition}


def _bound(key: str, options: RubricOptions, rubric: RubricFile) -> float:
    given: float = getattr(options, key)
    filed: float | None = getattr(rubric, key)
    if filed is None:
        return given
    if key in options.model_fields_set and given != filed:
        raise OptionError(f"the rubric's file has {key}: {filed:g}. Set it in one place", key)
    return filed


def _listed(criteria: Criteria) -> str:
    if isinstance(criteria, dict):
        return "\n".join(f"{key}: {text}" for key, text in criteria.items())
    return criteria if isinstance(criteria, str) else "\n".join(f"- {text}" for text in criteria)
