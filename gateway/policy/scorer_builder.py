"""Building a policy's scorers, each after those that it wraps."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gateway.policy.mistakes import Key, Mistake, Mistakes, suggest, translate
from gateway.policy.schema import PolicyFile
from gateway.scorers import registry
from gateway.scorers.base import BuildContext, ConfiguredScorer, OptionError

_ALWAYS_MASK = ("pii", "secrets", "prompt_leak")
_MAX_DEPTH = 16


class ScorerBuilder:
    """Builds each scorer of a policy once, and collects the mistakes in their entries."""

    def __init__(self, file: PolicyFile, folder: Path) -> None:
        used = {entry.scorer for entry in file.rules}
        self.specs = {n: {"type": n} for n in registry.DEFAULTS if n in used} | file.scorers
        self.rules = list(file.rules)
        """The file's rules. `build_all` keeps each from categories that only another turned on."""
        self.mistakes: list[Mistake] = []
        self._maskers: list[ConfiguredScorer] = []
        self._settings = BuildContext(file.judges, folder, maskers=self._maskers)
        self._built: dict[str, ConfiguredScorer | None] = {}
        self._building: list[str] = []

    @property
    def context(self) -> BuildContext:
        """Made anew, since keeping it would make a cycle that holds an old policy's scorers."""
        return replace(self._settings, part=self._part)

    def build_all(self) -> dict[str, ConfiguredScorer]:
        """Return the scorers that could be built. What is wrong with the rest is in `mistakes`."""
        for name in list(self.specs):
            self._get(name)
        scorers = {name: configured for name, configured in self._built.items() if configured}
        scorers = {name: self._for_rules(configured) for name, configured in scorers.items()}
        # The defaults mask too, so that narrowing a scorer for the rules cannot widen what is kept.
        maskers = [registry.build(name, {"type": name}) for name in _ALWAYS_MASK]
        maskers += [configured for configured in scorers.values() if configured.span]
        self._maskers += {configured.fingerprint: configured for configured in maskers}.values()
        return scorers

    def _for_rules(self, configured: ConfiguredScorer) -> ConfiguredScorer:
        """Turn on the optional categories that rules name. Wrappers keep the scorer as it was."""
        own = [rule for rule in self.rules if rule.scorer == configured.name]
        named = [category for rule in own for category in rule.categories or ()]
        widened = with_categories(configured, named, self.context)
        if widened is not configured:
            usual = {"categories": sorted(configured.scorer.categories)}
            self.rules = [
                rule.model_copy(update=usual) if rule in own and not rule.categories else rule
                for rule in self.rules
            ]
        return widened

    def _part(self, name: str) -> ConfiguredScorer:
        if name in self._building:
            raise OptionError(f"it wraps itself: {' > '.join([*self._building, name])}.")
        if len(self._building) >= _MAX_DEPTH:
            raise OptionError(f"scorers are wrapped more than {_MAX_DEPTH} deep.")
        if name not in self.specs and name not in registry.DEFAULTS:
            raise OptionError(f"'{name}': {unknown_scorer(name, self.specs)}")
        if (configured := self._get(name)) is None:
            raise OptionError(f"'{name}' has a mistake of its own.")
        return configured

    def _get(self, name: str) -> ConfiguredScorer | None:
        if name not in self._built:
            self._building.append(name)
            self._built[name] = self._build(name)
            self._building.pop()
        return self._built[name]

    def _build(self, name: str) -> ConfiguredScorer | None:
        at, spec = ("scorers", name), self.specs.get(name, {})
        type_name = spec.get("type", name)
        # Listing the installed types reads every package's metadata, so it comes second.
        if not isinstance(type_name, str) or not (
            type_name in registry.TYPES or type_name in registry.type_names()
        ):
            problem = "is not a scorer type" if "type" in spec else "is missing"
            message = f"{problem}. {suggest(type_name, registry.type_names())}"
            self.mistakes.append(Mistake((*at, "type"), message))
            return None
        try:
            return build_scorer(name, spec | {"type": type_name}, self.context, at)
        except Mistakes as mistakes:
            self.mistakes += mistakes.found
            return None


def build_scorer(
    name: str, spec: dict[str, Any], context: BuildContext, at: Key
) -> ConfiguredScorer:
    """Build an entry whose type exists. Raises `Mistakes`, whose keys start with `at`."""
    try:
        return registry.build(name, spec, context)
    except ValidationError as error:
        raise Mistakes(translate(error, registry.scorer_class(spec["type"]).options, at)) from None
    except OptionError as error:
        raise Mistakes([Mistake((*at, *error.key), str(error))]) from None


def with_categories(
    configured: ConfiguredScorer, names: Iterable[str], context: BuildContext
) -> ConfiguredScorer:
    """Return the scorer with those of its optional categories that are among `names` turned on."""
    scorer, spec = configured.scorer, configured.spec
    if not (added := set(names) & set(scorer.optional_categories) - scorer.categories):
        return configured
    listed = spec.get("categories", scorer.options.model_fields["categories"].default)
    return registry.build(
        configured.name, spec | {"categories": [*listed, *sorted(added)]}, context
    )


def unknown_scorer(name: str, entries: Iterable[str]) -> str:
    if name in registry.type_names():
        return f"'{name}' is a type. Give it an entry under 'scorers', and name that entry here."
    if ":" in name:
        return "your own code needs an entry under 'scorers', of type python. Name that entry here."
    return f"no scorer has this name. {suggest(name, {*registry.DEFAULTS, *entries})}"
