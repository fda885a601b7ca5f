"""What a judge is asked to answer, and reading it without guessing."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gateway.core.text import well_formed

# Some chat templates put the opening <think> in the prompt, so the answer only closes it.
# In an answer that starts with its JSON, the tag is part of the rationale.
_THINKING = re.compile(r"\A(?!\s*(?:\{|```)).*?</think>", re.DOTALL)
_BOUNDS = ("enum", "minimum", "maximum")
_NUMBER = re.compile(r"-?[0-9]{1,12}(\.[0-9]{1,20})?")

TRUTHS = {"false": 0, "true": 1, "no": 0, "yes": 1}


class BadAnswer(ValueError):
    """An unusable answer. The message goes back to the judge, and quotes nothing of the answer."""


class Rating(NamedTuple):
    """A judge's number, on its own scale, and its reason."""

    score: float
    rationale: str | None


@dataclass(frozen=True)
class AnswerFormat:
    """The JSON that a judge must answer with, and the range of its score."""

    lowest: float
    highest: float
    whole: bool = True
    words: Mapping[str, int] = field(default_factory=dict)
    """Lower-case words accepted in place of a number. JSON's true and false count as words."""
    own_schema: dict[str, Any] | None = None
    key: str = "score"

    @property
    def strict(self) -> bool:
        """Whether to ask for strict mode, whose subset of JSON Schema a user's may exceed."""
        return self.own_schema is None

    @property
    def schema(self) -> dict[str, Any]:
        """The answer's JSON Schema. It lists the levels, since Claude refuses `minimum`."""
        if self.own_schema:
            return self.own_schema
        score: dict[str, Any] = {"type": "number"}
        if self.whole:
            levels = range(int(self.lowest), int(self.highest) + 1)
            score = {"type": "integer", "enum": list(levels)}
        return {
            "type": "object",
            "properties": {"rationale": {"type": "string"}, "score": score},
            "required": ["rationale", "score"],
            "additionalProperties": False,
        }

    @property
    def unbounded_schema(self) -> dict[str, Any]:
        """The schema without the score's range, which `read` checks in any case."""
        properties = self.schema["properties"]
        score = {name: rule for name, rule in properties[self.key].items() if name not in _BOUNDS}
        return self.schema | {"properties": properties | {self.key: score}}

    @property
    def wording(self) -> str:
        opening = "Answer with one JSON object and nothing else"
        if self.own_schema:
            return (
                f"{opening}, following this JSON Schema: {json.dumps(self.own_schema)}\n"
                f'"{self.key}" is {self._range}.'
            )
        return (
            f'{opening}: {{"rationale": "...", "score": N}}. '
            f"The rationale is one or two sentences. N is {self._range}."
        )

    def value(self, score: float) -> float:
        return (score - self.lowest) / (self.highest - self.lowest)

    def read(self, answer: str, material: str) -> Rating:
        found = _object(answer, material)
        score = self._score(found.get(self.key))
        rationale = found.get("rationale")
        if self.own_schema:
            for key in self.own_schema.get("required", ()):
                if key not in found:
                    raise BadAnswer(f'"{key}" was missing')
            # A schema of the user's may have its own name for the reasons.
            if not isinstance(rationale, str):
                texts = (v for k, v in found.items() if isinstance(v, str) and k != self.key)
                rationale = " ".join(texts)
        if not isinstance(rationale, str):
            raise BadAnswer('"rationale" was not a string')
        return Rating(score, well_formed(rationale) or None)

    @property
    def _range(self) -> str:
        if self.own_schema and self.words:
            return "true or false"
        return f"a {'whole ' * self.whole}number from {self.lowest:g} to {self.highest:g}"

    def _score(self, given: object) -> float:
        if isinstance(given, str | bool):
            word = str(given).strip().lower()
            given = float(word) if _NUMBER.fullmatch(word) else self.words.get(word)
        if isinstance(given, int | float) and self.lowest <= given <= self.highest:
            if given == int(given):
                return int(given)
            if not self.whole:
                return given
        raise BadAnswer(f'"{self.key}" was not {self._range}')


def _object(answer: str, material: str) -> dict[str, Any]:
    """Parse an answer that is one JSON object. One amid prose could be a quoted forgery."""
    text = _THINKING.sub("", answer).strip()
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].removeprefix("json").removeprefix("JSON")
    try:
        found = json.loads(text, strict=False, object_pairs_hook=_without_repeats)
    except BadAnswer:
        raise
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise BadAnswer("it was not a single JSON object")
    if found and "".join(text.split()) in "".join(material.split()):
        raise BadAnswer("it was copied from the material")
    return found


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # A quotation in the rationale could close the string and add a score of its own.
    if len(found := dict(pairs)) < len(pairs):
        raise BadAnswer("it gave a key twice")
    return found
