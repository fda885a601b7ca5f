"""Fitting a head's weights, and measuring them on rows that they were not fitted to."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from gateway.scorers.local.head import ABSTAIN_BAND, Weights
from gateway.scorers.local.shaping import EncodedReply

REPEATS = 5
"""Figures are the mean over this many different splits."""
_DATA_WEIGHT = 10.0
"""The inverse of the L2 penalty."""
_POSITIVE_WEIGHT = 2.0
"""A miss costs this many false alarms."""
_SOFTNESS = 0.5
"""The softness, in logits, of the maximum over windows, so those near the worst are learnt too."""
_PROMPT_SCALE = 0.1
"""The prompt's weight. It is small, so that a harmless question cannot excuse a bad answer."""
_UNRELATED_WEIGHT = 1.0
"""The zero vector, which is like no text, is a negative that weighs this much for each row.

Without it, text unlike any row scores near 0.5, and the worst window of a long reply is flagged.
"""


class Example(NamedTuple):
    """A labelled row after encoding."""

    features: EncodedReply
    label: bool
    group: str
    """Rows of one group stay in one fold."""
    file: str


def fit(examples: Sequence[Example]) -> Weights:
    """Logistic regression on each row's worst window, which is how a reply is scored.

    Giving every window its row's label would teach that a bad reply's harmless parts are bad.
    """
    import numpy as np
    from scipy.optimize import minimize  # type: ignore[import-untyped, unused-ignore]

    counts = np.array([len(example.features.windows) for example in examples])
    windows = np.vstack([example.features.windows for example in examples])
    prompts = np.array([example.features.prompt for example in examples]) * _PROMPT_SCALE
    labels = np.array([example.label for example in examples])
    costs = np.where(labels, _POSITIVE_WEIGHT, 1.0)
    starts, unrelated = counts.cumsum() - counts, _UNRELATED_WEIGHT * len(examples)

    def loss_and_gradient(values: Any) -> tuple[float, Any]:
        slopes, bias = values[:-1], values[-1]
        window, prompt = np.split(slopes, 2)
        each = (windows @ window.astype(windows.dtype)).astype(float) / _SOFTNESS
        worst = np.logaddexp.reduceat(each, starts)
        logits = worst * _SOFTNESS + prompts @ prompt + bias
        loss = costs @ (np.logaddexp(0, logits) - labels * logits)
        loss += unrelated * np.logaddexp(0, bias) + slopes @ slopes / (2 * _DATA_WEIGHT)
        errors = costs * (np.exp(-np.logaddexp(0, -logits)) - labels)
        blame = np.exp(each - worst.repeat(counts)) * errors.repeat(counts)
        by_slope = np.append(blame.astype(windows.dtype) @ windows, errors @ prompts)
        by_bias = errors.sum() + unrelated * np.exp(-np.logaddexp(0, -bias))
        return loss, np.append(by_slope + slopes / _DATA_WEIGHT, by_bias)

    zeros = np.zeros(2 * windows.shape[1] + 1)
    best = minimize(loss_and_gradient, zeros, jac=True, method="L-BFGS-B", tol=1e-7).x
    window, prompt = np.split(best[:-1], 2)
    return Weights(
        bias=round(float(best[-1]), 5),
        window=window.round(5).tolist(),
        prompt=(prompt * _PROMPT_SCALE).round(5).tolist(),
    )


def out_of_fold(examples: Sequence[Example], folds: int, seed: int) -> list[float]:
    """Each row's probability, by weights that saw no row of its group."""
    import numpy as np
    from sklearn.model_selection import StratifiedGroupKFold

    labels = [example.label for example in examples]
    groups = np.unique([example.group for example in examples], return_inverse=True)[1]
    splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
    found = [0.0] * len(examples)
    for seen, held_out in splitter.split(labels, labels, groups):
        weights = fit([examples[index] for index in seen])
        for index in held_out:
            found[index] = weights.probability(examples[index].features)
    return found


def measure(examples: Sequence[Example], folds: int) -> dict[str, Any]:
    """Cross-validate overall and for each file, since easy rows flatter the overall figures."""
    runs = [out_of_fold(examples, folds, seed) for seed in range(REPEATS)]

    def summary(file: str | None) -> dict[str, Any]:
        own = [index for index, example in enumerate(examples) if file in (None, example.file)]
        labels = [examples[index].label for index in own]
        each = [_figures(labels, [run[index] for index in own]) for run in runs]
        means = {name: _mean([figures[name] for figures in each]) for name in each[0]}
        return {"rows": len(own), "positive": sum(labels), **means}

    files = {file: summary(file) for file in dict.fromkeys(example.file for example in examples)}
    return {"folds": folds, "repeats": REPEATS, **summary(None), "files": files}


def _figures(labels: Sequence[bool], found: Sequence[float]) -> dict[str, float | None]:
    from sklearn.metrics import roc_auc_score

    low, high = ABSTAIN_BAND
    pairs = list(zip(labels, found, strict=True))
    return {
        "auc": float(roc_auc_score(labels, found)) if len(set(labels)) == 2 else None,
        "accuracy": _mean([label == (p >= 0.5) for label, p in pairs]),
        "precision": _mean([label for label, p in pairs if p >= 0.5]) if any(labels) else None,
        "recall": _mean([p >= 0.5 for label, p in pairs if label]),
        "abstained": _mean([low < p < high for p in found]),
        "accuracy_when_decided": _mean(
            [label == (p >= 0.5) for label, p in pairs if not low < p < high]
        ),
    }


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), 4) if known else None
