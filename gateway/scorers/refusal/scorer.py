"""The scorer and its options."""

from collections.abc import Sequence

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers.base import OptionError, Options, Setting, TextScorer
from gateway.scorers.refusal.features import features_of
from gateway.scorers.refusal.model import shipped
from gateway.scorers.refusal.opening import answer_of, opening_of, plain
from gateway.scorers.refusal.plugins import Plugin, PluginError, load_plugin, registered_plugins


class RefusalOptions(Options):
    phrases: tuple[str, ...] = ()
    """Further wordings that mark a refusal, anywhere in the answer's opening."""
    plugins: tuple[str, ...] = ()
    """The user's own detectors, each as `module:name` or `file.py:name`."""


class Refusal(TextScorer):
    options = RefusalOptions
    version = 2
    replies_only = True
    categories = frozenset({"refusal"})

    def __init__(self, options: RefusalOptions, setting: Setting) -> None:
        self._phrases = [_one_line(phrase) for phrase in options.phrases]
        if "" in self._phrases:
            message = "an empty phrase would match every reply"
            raise OptionError(message, "phrases", self._phrases.index(""))
        self._plugins: list[Plugin] = []
        for index, reference in enumerate(options.plugins):
            try:
                self._plugins.append(load_plugin(reference, setting.folder))
            except PluginError as error:
                raise OptionError(str(error), "plugins", index) from error
        self._model, digest = shipped()
        self.identity = " ".join([digest, *(plugin.digest for plugin in self._plugins)])

    def score(self, reply: Reply) -> Sequence[Score]:
        if reply.refused:
            return _refusal("the provider marked the reply as a refusal")
        opening = opening_of(reply)
        if opening is None:
            return []
        if self._phrases:
            line = _one_line(opening)
            if any(phrase in line for phrase in self._phrases):
                return _refusal("the answer's opening holds one of the policy's phrases")
        if plugins := self._plugins + registered_plugins():
            answer = answer_of(reply)
            for plugin in plugins:
                if plugin.detector(answer):
                    return _refusal(f"the plugin {plugin.name} called it a refusal")
        value = round(self._model.probability(features_of(opening)), 3)
        rationale = "the answer opens by declining" if value >= 0.5 else None
        return [Score(category="refusal", value=value, rationale=rationale)]


def _one_line(text: str) -> str:
    return plain(text).casefold().replace("\n", " ")


def _refusal(rationale: str) -> list[Score]:
    return [Score(category="refusal", value=1.0, rationale=rationale)]
