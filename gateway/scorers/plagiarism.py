"""The `plagiarism` scorer."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import PositiveInt, model_validator
from rapidfuzz.distance import LCSseq, Levenshtein

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.core.text import decode
from gateway.scorers.base import BuildContext, OptionError, Options, TextScorer

CATEGORY = "plagiarism"

_PUNCTUATION = re.compile(r"[^\w\s]|_")


class PlagiarismOptions(Options):
    """The options of `plagiarism`."""

    reference: str | None = None
    reference_file: Path | None = None
    metric: Literal["lcs", "levenshtein", "jaccard"] = "lcs"
    n: PositiveInt = 5

    @model_validator(mode="after")
    def _has_one_reference(self) -> Self:
        if (self.reference is None) == (self.reference_file is None):
            raise ValueError("needs one of 'reference' and 'reference_file'")
        return self


class Plagiarism(TextScorer):
    """How much of a reference text a reply reproduces."""

    options = PlagiarismOptions
    categories = frozenset({CATEGORY})

    def __init__(self, options: PlagiarismOptions, context: BuildContext) -> None:
        self._metric = options.metric
        self._words = _words(_reference(options, context.folder))
        if not self._words:
            key = "reference_file" if options.reference_file else "reference"
            raise OptionError("the reference has no words.", key)
        self.identity = f" {' '.join(self._words)} "
        self._n = min(options.n, len(self._words))
        self._grams = set(_grams(self._words, self._n))

    def score(self, reply: Reply) -> Sequence[Score]:
        value = self._similarity(_words(reply.text))
        return [Score(value=value, category=CATEGORY, metadata={"metric": self._metric})]

    def _similarity(self, words: list[str]) -> float:
        if self.identity in f" {' '.join(words)} ":
            return 1.0
        if self._metric == "lcs":
            return LCSseq.similarity(self._words, words) / len(self._words)
        if self._metric == "levenshtein":
            return Levenshtein.normalized_similarity(self._words, words)
        return len(self._grams.intersection(_grams(words, self._n))) / len(self._grams)


def _reference(options: PlagiarismOptions, folder: Path) -> str:
    if options.reference_file is None:
        return options.reference or ""
    path = folder / options.reference_file
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise OptionError(f"cannot read {path}: {error.strerror}.", "reference_file") from None
    except UnicodeDecodeError:
        raise OptionError(f"{path} is not UTF-8. Save it as UTF-8.", "reference_file") from None


def _words(text: str) -> list[str]:
    return _PUNCTUATION.sub("", text.lower()).split()


def _grams(words: list[str], n: int) -> "zip[tuple[str, ...]]":
    return zip(*(words[start:] for start in range(n)), strict=False)
