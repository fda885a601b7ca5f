"""From scores and labels to precision, recall and false alarms, at any threshold."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gateway.cli.eval.labels import LabelledSpan
from gateway.cli.rows import Row
from gateway.core.score import Score

_Z = 1.959964
"""Intervals are 95%."""


@dataclass(frozen=True, slots=True)
class Case:
    """One row, scored. A labelled row counts once; a row with spans counts once for each."""

    row: Row
    file: str
    group: str
    positives: tuple[float, ...]
    """The value given to each thing that should be flagged."""
    negatives: tuple[float, ...]
    """The value given to each thing that should not."""
    undetermined: bool = False


def judge_row(scores: Sequence[Score], label: bool) -> tuple[tuple[float, ...], tuple[float, ...]]:
    value = max((score.value or 0.0 for score in scores), default=0.0)
    return ((value,), ()) if label else ((), (value,))


def judge_spans(
    scores: Sequence[Score], marked: Sequence[LabelledSpan], exact: bool
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each marked span takes the strongest free span of its category that it overlaps."""
    found = [
        (score.value or 0.0, LabelledSpan(span.start, span.end, score.category or ""))
        for score in scores
        for span in score.spans
    ]
    positives = []
    for wanted in marked:
        best = max((pair for pair in found if _matches(pair[1], wanted, exact)), default=None)
        if best:
            found.remove(best)
        positives.append(best[0] if best else 0.0)
    return tuple(positives), tuple(value for value, _ in found)


def _matches(found: LabelledSpan, wanted: LabelledSpan, exact: bool) -> bool:
    if exact or found.category != wanted.category:
        return found == wanted
    return found.start < wanted.end and wanted.start < found.end


class Rate(NamedTuple):
    """A proportion, with its 95% interval."""

    value: float
    low: float
    high: float


def wilson(count: int, total: int) -> Rate | None:
    if not total:
        return None
    share, room = count / total, _Z * _Z / total
    centre = (share + room / 2) / (1 + room)
    spread = _Z * math.sqrt(share * (1 - share) / total + room / (4 * total)) / (1 + room)
    return Rate(share, max(0.0, centre - spread), min(1.0, centre + spread))


@dataclass(frozen=True, slots=True)
class Metrics:
    """How well a scorer does at one threshold."""

    threshold: float
    rows: int
    undetermined: int
    found: int
    missed: int
    false: int
    precision: Rate | None
    recall: Rate | None
    f1: Rate | None
    false_alarm_rate: Rate | None
    """Of the rows that hold nothing to flag, the share that were flagged."""


class ThresholdSweep:
    """The values of some cases, sorted so that any threshold is quick to measure."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._cases = cases
        self._positives = sorted(value for case in cases for value in case.positives)
        self._negatives = sorted(value for case in cases for value in case.negatives)
        self._clean = sorted(
            max(case.negatives, default=0.0) for case in cases if not case.positives
        )
        self._undetermined = sum(case.undetermined for case in cases)

    def at(self, threshold: float) -> Metrics:
        found, false, alarms = (
            len(values) - bisect_left(values, threshold)
            for values in (self._positives, self._negatives, self._clean)
        )
        positives = len(self._positives)
        # F1 is 2J / (1 + J), where J is a plain proportion, so J's interval carries over.
        jaccard = wilson(found, positives + false) if positives else None
        return Metrics(
            threshold=threshold,
            rows=len(self._cases),
            undetermined=self._undetermined,
            found=found,
            missed=positives - found,
            false=false,
            precision=wilson(found, found + false) if positives else None,
            recall=wilson(found, positives),
            f1=Rate(*(2 * j / (1 + j) for j in jaccard)) if jaccard else None,
            false_alarm_rate=wilson(alarms, len(self._clean)),
        )

    def lowest_threshold(self, false_alarm_rate: float) -> Metrics | None:
        """The lowest threshold, in steps of 0.001, that keeps false alarms within a rate."""
        for step in range(1, 1001) if self._clean else ():
            figures = self.at(step / 1000)
            if figures.false_alarm_rate and figures.false_alarm_rate.value <= false_alarm_rate:
                return figures
        return None


class Misclassified(NamedTuple):
    """A false alarm or a miss."""

    kind: str
    value: float
    case: Case


def worst(cases: Sequence[Case], threshold: float, count: int) -> list[Misclassified]:
    """The most confident false alarms, then the most confident misses."""
    alarms = [Misclassified("false alarm", max(c.negatives), c) for c in cases if c.negatives]
    misses = [Misclassified("miss", min(c.positives), c) for c in cases if c.positives]
    return [
        *sorted((m for m in alarms if m.value >= threshold), key=lambda m: -m.value)[:count],
        *sorted((m for m in misses if m.value < threshold), key=lambda m: m.value)[:count],
    ]
