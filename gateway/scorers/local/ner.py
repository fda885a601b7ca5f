"""`ner`: names of people, and of other things, found in free text by a token classifier."""

import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from itertools import batched
from typing import Any

import re2
from pydantic import Field

from gateway.core.reply import Reply
from gateway.core.score import Score, Span
from gateway.scorers.base import BuildContext, Failure, Finding, Options, TextScorer
from gateway.scorers.local.hub import Device, ModelSource, locate
from gateway.scorers.local.networks import Runtime, open_network, require_runtime
from gateway.scorers.local.runner import shared
from gateway.scorers.local.tokens import Ids
from gateway.scorers.running import group_spans

MODEL = "dslim/bert-base-NER"
REVISION = "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc"
WINDOW_TOKENS = 256
MARGIN_TOKENS = 24
"""Tokens at each end of a window that only give context. A neighbouring window labels them."""
_WINDOWS_AT_ONCE = 4
"""A text queues this many windows at a time, so a long text takes turns with the others."""
_LEAST_PROBABILITY = 0.5

_CATEGORIES = {"per": "person", "loc": "location", "gpe": "location", "org": "organization"}
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
# In a script without spaces, each character counts as a word. Other words take in their accents,
# soft hyphens and zero-width characters.
_LETTER = rf"(?:[^\P{{L}}{_UNSPACED}]|\pN)"
_WORD = re2.compile(
    rf"[{_UNSPACED}]\pM*|{_LETTER}(?:\pM|[\x{{AD}}\x{{200B}}-\x{{200D}}\x{{2060}}]*{_LETTER})*"
)
_JOINERS = frozenset({"", " ", "\u00a0", "-", "'", "’", "·"})


class NerOptions(Options):
    """The options of `ner`."""

    categories: tuple[str, ...] = Field(default=("person",), min_length=1)
    """What to find. The default model also has `location`, `organization` and `misc`."""
    model: str = MODEL
    """A token classifier: a name on the hub, or a folder."""
    revision: str | None = Field(default=None, min_length=1)
    """A commit, tag or branch. The default model is pinned to a commit."""
    runtime: Runtime = "auto"
    """`auto` takes ONNX Runtime if it is installed and the model has an ONNX build, else torch."""
    device: Device = "auto"
    deadline: float = Field(default=60.0, gt=0, le=3600)
    """Seconds for one call. The first call also downloads and loads the model."""


class Tagger:
    """A loaded token classifier. `infer` gives each token's probability for each label."""

    def __init__(self, source: ModelSource, runtime: Runtime, device: Device) -> None:
        self._network = open_network(
            source, runtime, device, "AutoModelForTokenClassification", "token classifier"
        )
        self.tokens = self._network.tokens
        self.columns: dict[str, list[int]] = {}
        """For each category, the labels that stand for it, such as B-PER and I-PER."""
        for column, label in self._network.config.get("id2label", {}).items():
            if label != "O":
                name = (label[2:] if label[1:2] == "-" else label).lower()
                self.columns.setdefault(_CATEGORIES.get(name, name), []).append(int(column))

    def infer(self, batch: Sequence[Ids]) -> list[Any]:
        import numpy as np

        outputs = self._network.run(batch)
        if outputs[0].shape[1] != len(self._network.config["id2label"]):
            raise Failure("the model is not a token classifier: its outputs are not its labels")
        weights = [np.exp(logits - logits.max(axis=1, keepdims=True)) for logits in outputs]
        return [rows / rows.sum(axis=1, keepdims=True) for rows in weights]


class Ner(TextScorer):
    """Names in free text, with spans, by a named-entity model that runs in the proxy."""

    options = NerOptions
    finds_spans = True

    def __init__(self, options: NerOptions, context: BuildContext) -> None:
        revision = options.revision or (REVISION if options.model == MODEL else None)
        source = locate(options.model, revision, context.folder, "model")
        self.categories = frozenset(options.categories)
        self.deadline = options.deadline
        self._runtime = options.runtime
        self._runner = shared(source.name, Tagger, source, options.runtime, options.device)

    def check_extras(self) -> None:
        require_runtime(self._runtime)

    def may_stall(self, reply: Reply) -> bool:
        return True

    def score(self, reply: Reply) -> Sequence[Score]:
        until = time.monotonic() + self.deadline
        (tagger,) = self._results(self._runner.submit([None]), until)
        if unknown := self.categories - tagger.columns.keys():
            known = ", ".join(sorted(tagger.columns))
            raise Failure(f"the model has no category {min(unknown)!r}. It has: {known}")
        found = [
            (finding, Span(finding.start, finding.end, piece.key))
            for piece in reply.pieces
            for finding in _joined(self._named_words(tagger, piece.text, until), piece.text)
        ]
        return group_spans(found) or [Score(value=0.0)]

    def _named_words(self, tagger: Tagger, text: str, until: float) -> Iterator[Finding]:
        """Yield the words that are part of a name. A word takes the label of its first token."""
        import numpy as np

        ids, offsets = tagger.tokens.located(text)
        if not ids:
            return
        labels = np.concatenate(list(self._labels(tagger, ids, until)))
        names = sorted(self.categories)
        chances = np.stack([labels[:, tagger.columns[name]].sum(axis=1) for name in names], axis=1)
        best, values = chances.argmax(axis=1).tolist(), chances.max(axis=1).tolist()
        ends = [end for _, end in offsets]
        for word in _WORD.finditer(text):
            start, end = word.span()
            token = bisect_right(ends, start)
            if token < len(ids) and offsets[token][0] < end and values[token] >= _LEAST_PROBABILITY:
                yield Finding(start, end, names[best[token]], round(values[token], 2))

    def _labels(self, tagger: Tagger, ids: Ids, until: float) -> Iterator[Any]:
        """Yield the label probabilities of consecutive stretches of `ids`, which cover them all."""
        room = tagger.tokens.room(WINDOW_TOKENS)
        margin = min(MARGIN_TOKENS, room // 4)
        step = room if len(ids) <= room else room - 2 * margin
        for starts in batched(range(0, len(ids), step), _WINDOWS_AT_ONCE):
            firsts = [max(min(start - margin, len(ids) - room), 0) for start in starts]
            inputs = [tagger.tokens.marked(ids[first : first + room]) for first in firsts]
            outputs = self._results(self._runner.submit(inputs), until)
            for start, first, output in zip(starts, firsts, outputs, strict=True):
                own = output[tagger.tokens.leading + start - first :]
                yield own[: min(step, len(ids) - start)]

    def _results(self, futures: list[Future[Any]], until: float) -> list[Any]:
        """Wait for the model. Past the deadline, inputs that have not started are dropped."""
        try:
            return [future.result(until - time.monotonic()) for future in futures]
        except TimeoutError:
            raise Failure(f"the scorer gave no answer in {self.deadline:g} s") from None
        finally:
            for future in futures:
                future.cancel()


def _joined(words: Iterator[Finding], text: str) -> list[Finding]:
    """Join neighbouring words of one category into a name, which takes their highest value."""
    names: list[Finding] = []
    after_initial = False
    for word in words:
        last = names[-1] if names and names[-1].category == word.category else None
        gap = text[last.end : word.start] if last else None
        if last and (gap in _JOINERS or (after_initial and gap in (".", ". "))):
            names[-1] = last._replace(end=word.end, value=max(last.value, word.value))
        else:
            names.append(word)
        after_initial = word.end - word.start == 1
    return names
