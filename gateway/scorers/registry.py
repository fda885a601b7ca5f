"""Scorer types by name, and building a scorer from its policy entry."""

import hashlib
import json
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from gateway.core.score import Score
from gateway.scorers.base import Scorer, Setting

# Imported on first use, so that a policy pays only for the types it names.
TYPES = {
    "keywords": "gateway.scorers.keywords:Keywords",
    "likert": "gateway.scorers.likert:Likert",
    "markdown_exfiltration": "gateway.scorers.markdown_exfiltration:MarkdownExfiltration",
    "plagiarism": "gateway.scorers.plagiarism:Plagiarism",
    "pii": "gateway.scorers.pii:Pii",
    "prompt_leak": "gateway.scorers.prompt_leak:PromptLeak",
    "refusal": "gateway.scorers.refusal:Refusal",
    "regex": "gateway.scorers.regex:Regex",
    "secrets": "gateway.scorers.secrets:Secrets",
}

DEFAULTS = ("refusal", "pii", "secrets", "prompt_leak", "markdown_exfiltration")
"""Types that a rule can name without an entry under `scorers`."""


@dataclass(frozen=True, slots=True, eq=False)
class Named:
    """A built scorer, with what traces its scores back to it."""

    name: str
    spec: dict[str, Any]
    fingerprint: str
    scorer: Scorer

    def sign(self, score: Score) -> Score:
        return replace(score, scorer=self.name, fingerprint=self.fingerprint)

    def failure(self, error: BaseException) -> Score:
        # Only the type: an exception's message can quote the text being scored.
        return self.sign(Score(value=None, error=f"the scorer raised {type(error).__name__}"))


def scorer_class(type_name: str) -> type[Scorer]:
    found: type[Scorer] = pkgutil.resolve_name(TYPES[type_name])
    return found


def build(name: str, spec: Mapping[str, Any], setting: Setting | None = None) -> Named:
    """Raises pydantic's `ValidationError` or `OptionError` for a mistake in the options."""
    cls = scorer_class(spec["type"])
    options = cls.options.model_validate({k: v for k, v in spec.items() if k != "type"})
    scorer = cls(options, setting or Setting())
    settings = options.model_dump(mode="json")
    identity = json.dumps([spec["type"], cls.version, settings, scorer.identity])
    fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:16]
    return Named(name, dict(spec), fingerprint, scorer)
