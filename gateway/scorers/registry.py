"""Scorer types by name, and building a scorer from its policy entry."""

import hashlib
import json
import pkgutil
from collections.abc import Mapping
from typing import Any

from gateway.scorers.base import BuildContext, ConfiguredScorer, Scorer, SlowOptions, SlowScorer

# Imported on first use, so that a policy pays only for the types it names.
TYPES = {
    "keywords": "keywords:Keywords",
    "markdown_exfiltration": "markdown_exfiltration:MarkdownExfiltration",
    "plagiarism": "plagiarism:Plagiarism",
    "pii": "pii:Pii",
    "prompt_leak": "prompt_leak:PromptLeak",
    "prompt_probe": "prompt_probe:PromptProbe",
    "refusal": "refusal:Refusal",
    "regex": "regex:Regex",
    "secrets": "secrets:Secrets",
    "python": "own.scorer:Python",
    "all": "combining:All",
    "any": "combining:Any_",
    "majority": "combining:Majority",
    "max": "combining:Max",
    "min": "combining:Min",
    "mean": "combining:Mean",
    "not": "combining:Not",
    "threshold": "combining:Threshold",
    "fallback": "combining:Fallback",
    "likert": "judging.likert:Likert",
    "rubric": "judging.rubric:Rubric",
    "custom_judge": "judging.custom:CustomJudge",
    "yes_no": "judging.yes_no:YesNo",
    "refusal_judge": "judging.yes_no:RefusalJudge",
    "insecure_code": "judging.insecure_code:InsecureCode",
    "azure_content_safety": "hosted.azure:AzureContentSafety",
    "openai_moderation": "hosted.moderation:OpenAIModeration",
    "hf_classifier": "local.classifier:HfClassifier",
    "roblox_pii": "local.roblox:RobloxPii",
    "embedding_classifier": "local.embedding:EmbeddingClassifier",
    "violence": "local.embedding:Violence",
    "ner": "local.ner:Ner",
    "prompt_leak_semantic": "local.semantic:PromptLeakSemantic",
    "audio": "media.audio:Audio",
    "video": "media.video:Video",
}

DEFAULTS = ("refusal", "pii", "secrets", "prompt_leak", "prompt_probe", "markdown_exfiltration")
"""Types that a rule can name without an entry under `scorers`."""


def type_names() -> list[str]:
    return list(dict.fromkeys([*TYPES, *_installed()]))


def scorer_class(type_name: str) -> type[Scorer]:
    """A built-in type wins over an installed one of the same name."""
    if type_name not in TYPES:
        return _installed()[type_name]
    found: type[Scorer] = pkgutil.resolve_name(f"gateway.scorers.{TYPES[type_name]}")
    return found


def _installed() -> Mapping[str, type[Scorer]]:
    from gateway.scorers.own.installed import installed_types

    return installed_types()


def build(
    name: str, spec: Mapping[str, Any], context: BuildContext | None = None
) -> ConfiguredScorer:
    """Raises pydantic's `ValidationError` or `OptionError` for a mistake in the options."""
    cls = scorer_class(spec["type"])
    options = cls.options.model_validate({k: v for k, v in spec.items() if k != "type"})
    scorer = cls.create(options, context or BuildContext())
    if isinstance(scorer, SlowScorer) and isinstance(options, SlowOptions):
        scorer.raw |= options.raw
    fingerprint = _fingerprint(spec["type"], options.model_dump(mode="json"), scorer)
    return ConfiguredScorer(name, dict(spec), fingerprint, scorer)


def earlier_fingerprints(configured: ConfiguredScorer) -> set[str]:
    """The scorer's fingerprints before digests were added at either end of its `allow` list.

    Scores with one of them are this scorer's too, less the spans whose digests it allows.
    """
    spec, scorer = configured.spec, configured.scorer
    if not scorer.allowed_digests:
        return set()
    options = scorer.options.model_validate({k: v for k, v in spec.items() if k != "type"})
    settings = options.model_dump(mode="json")
    entries = list(enumerate(settings["allow"]))
    places = [place for place, entry in entries if isinstance(entry, dict) and "digest" in entry]
    added = (set(run) for n in range(len(places)) for run in (places[: n + 1], places[n:]))
    earlier = ([entry for place, entry in entries if place not in run] for run in added)
    return {_fingerprint(spec["type"], settings | {"allow": allow}, scorer) for allow in earlier}


def _fingerprint(type_name: str, settings: Mapping[str, Any], scorer: Scorer) -> str:
    parts = [part.fingerprint for part in scorer.parts]
    version = scorer_class(type_name).version
    identity = json.dumps([type_name, version, settings, scorer.identity, *parts])
    return hashlib.sha256(identity.encode()).hexdigest()[:16]
