"""An LLM judge with the user's own prompt and, if they like, their own shape of answer."""

import warnings
from dataclasses import replace
from typing import Any

from pydantic import FiniteFloat, JsonValue

from gateway.scorers.base import BuildContext, OptionError
from gateway.scorers.judging.answer import TRUTHS, AnswerFormat
from gateway.scorers.judging.scorer import JudgeOptions, JudgeScorer, Text, ranged

with warnings.catch_warnings():
    # The option's name is also that of a deprecated method of pydantic's.
    warnings.filterwarnings("ignore", 'Field name "schema"')

    class CustomOptions(JudgeOptions):
        """The options of `custom_judge`."""

        system_prompt: Text
        schema: dict[str, JsonValue] | None = None  # type: ignore[assignment]
        """A JSON Schema for the answer."""
        min: FiniteFloat | None = None
        """By default the schema's minimum, or 0."""
        max: FiniteFloat | None = None
        """By default the schema's maximum, or 1."""


class CustomJudge(JudgeScorer):
    """A judge with your own system prompt."""

    options = CustomOptions
    splits = False

    def __init__(self, options: CustomOptions, context: BuildContext) -> None:
        task = options.system_prompt
        super().__init__(options, context, category="custom_judge", task=task, form=_form(options))

    def details(self, score: float) -> dict[str, Any]:
        return {"raw_score": score}


def _form(options: CustomOptions) -> AnswerFormat:
    key, rules = ("score", {}) if options.schema is None else _score_property(options.schema)
    if rules.get("type") == "boolean":
        return AnswerFormat(0, 1, words=TRUTHS, own_schema=options.schema, key=key)
    lowest = _first_number(options.min, rules.get("minimum"), 0)
    form = ranged(lowest, _first_number(options.max, rules.get("maximum"), 1))
    return replace(form, whole=rules.get("type") == "integer", own_schema=options.schema, key=key)


def _first_number(*candidates: object) -> float:
    return next(number for number in candidates if isinstance(number, int | float))


def _score_property(schema: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    properties, required = schema.get("properties"), schema.get("required", [])
    if not isinstance(properties, dict) or not all(type(p) is dict for p in properties.values()):
        raise OptionError("it must be a JSON Schema for an object, with 'properties'", "schema")
    if not isinstance(required, list) or not all(isinstance(key, str) for key in required):
        raise OptionError("it must be a list of property names", "schema", "required")
    if "score" in properties:
        return "score", properties["score"]
    kinds = ("number", "integer", "boolean")
    keys = [key for key, rules in properties.items() if rules.get("type") in kinds]
    if len(keys) != 1:
        message = "it needs a property named 'score', or exactly one that is a number or a boolean"
        raise OptionError(message, "schema")
    return keys[0], properties[keys[0]]
