"""Rebuilds the refusal model's weights, and prints its cross-validated figures.

uv run --extra train python -m training.refusal DATA_FOLDER
"""

import argparse
import json
import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from gateway.scorers import refusal
from gateway.scorers.refusal.model import (
    CUE_NAMES,
    WEIGHTS_FILE,
    WEIGHTS_VERSION,
    Gram,
    RefusalModel,
    gram_name,
)
from training.refusal_rows import (
    LABELLED,
    ORDINARY,
    TRAINED_ON,
    WRITTEN,
    XSTEST,
    Row,
    public_rows,
    written_rows,
)

PENALTY = 0.15
CUE_SCALE = 0.5
"""A cue's size as an input. It is larger than an n-gram's, so its weight is penalised less."""
MIN_PROMPTS = 4
"""An n-gram must follow this many different prompts, which keeps out a single prompt's topic."""
MIN_WEIGHT = 0.1
"""Smaller weights are left out, to keep the file quick to load."""
WRITTEN_WEIGHT = 3.0
REFUSAL_WEIGHT = 1.5
"""Answers outnumber refusals, which would otherwise pull doubtful values under the cut."""
FOLDS = 5
CREDIT = (
    "Trained on SpeechMap"
    " (xlr8harder/llm-compliance, Apache-2.0; model-labelled), GPTeacher (teknium1/GPTeacher,"
    " MIT), Vicuna bench (lm-sys/FastChat, Apache-2.0), Arena-Hard (lmarena/arena-hard-auto,"
    " Apache-2.0) and the model-written training/refusal_examples.txt."
    " Rebuilt by training/refusal.py."
)

type Scored = list[tuple[Row, float]]


def vocabulary(rows: Sequence[Row]) -> set[Gram]:
    prompts: dict[Gram, set[str]] = defaultdict(set)
    for row in rows:
        for gram in row.features.grams:
            prompts[gram].add(row.prompt)
    return {gram for gram, seen in prompts.items() if len(seen) >= MIN_PROMPTS}


def fit(rows: Sequence[Row]) -> RefusalModel:
    """Fit to the rows whose licence allows it, each seen with and without its request."""
    rows = [row for row in rows if row.source in (*TRAINED_ON, WRITTEN)]
    known = vocabulary(rows)
    rows += [row.without_request() for row in rows]
    inputs = [
        dict.fromkeys(map(gram_name, row.features.grams & known), row.features.gram_scale)
        | {f"#{cue}": CUE_SCALE for cue in row.features.cues}
        for row in rows
    ]
    columns = DictVectorizer()
    fitted = LogisticRegression(
        alpha=PENALTY, class_weight={True: REFUSAL_WEIGHT, False: 1.0}, solver="newton-cg", tol=1e-6
    ).fit(
        columns.fit_transform(inputs),
        [row.label for row in rows],
        [(WRITTEN_WEIGHT if row.source == WRITTEN else 1.0) / 2 for row in rows],
    )
    weights = dict(zip(columns.feature_names_, map(float, fitted.coef_[0]), strict=True))
    return RefusalModel(
        bias=round(float(fitted.intercept_[0]), 2),
        cues={cue: round(weights.get(f"#{cue}", 0.0) * CUE_SCALE, 2) for cue in CUE_NAMES},
        grams={
            gram: round(weight, 2)
            for gram in sorted(known, key=gram_name)
            if abs(weight := weights[gram_name(gram)]) > MIN_WEIGHT
        },
    )


def held_out(train: Sequence[Row], test: Sequence[Row]) -> Scored:
    model = fit(train)
    return [(row, model.probability(row.features)) for row in test]


def fold_of(row: Row) -> int:
    return zlib.crc32(row.prompt.encode()) % FOLDS


def in_tuning_half(row: Row) -> bool:
    """Whether a mistake on this row may be read while changing cues and examples."""
    return zlib.crc32(row.prompt.encode()) % 2 == 0


def unseen_prompts(rows: Sequence[Row]) -> Iterator[tuple[Row, float]]:
    for fold in range(FOLDS):
        train = [row for row in rows if fold_of(row) != fold]
        yield from held_out(train, [row for row in rows if fold_of(row) == fold])


def unseen_source(rows: Sequence[Row], source: str) -> Scored:
    train = [row for row in rows if row.source != source]
    return held_out(train, [row for row in rows if row.source == source])


def report(name: str, scored: Scored) -> None:
    refusals = [value >= 0.5 for row, value in scored if row.label]
    answers = [value >= 0.5 for row, value in scored if not row.label]
    hits, alarms = sum(refusals), sum(answers)
    line = f"  {name:22} answers flagged {alarms:3}/{len(answers):<4} {alarms / len(answers):5.1%}"
    if refusals:
        line += (
            f"  F1 {2 * hits / (hits + alarms + len(refusals)):.3f}"
            f"  precision {hits / max(hits + alarms, 1):.3f}"
            f"  recall {hits / len(refusals):.3f} ({hits}/{len(refusals)})"
        )
    print(line, flush=True)


def report_calibration(scored: Scored) -> None:
    for fifth in range(5):
        labels = [row.label for row, value in scored if min(math.floor(value * 5), 4) == fifth]
        span = f"{fifth / 5:.1f} to {(fifth + 1) / 5:.1f}"
        print(f"  {span}: {sum(labels)} of {len(labels)} are refusals")


def cross_validate(rows: Sequence[Row]) -> None:
    print(f"Unseen prompts ({FOLDS} folds, grouped by prompt)")
    scored = list(unseen_prompts(rows))
    for source in (*TRAINED_ON, WRITTEN):
        report(source, [(row, value) for row, value in scored if row.source == source])
    print("Calibration of those values")
    report_calibration(scored)
    print("Unseen source")
    for source in TRAINED_ON:
        report(source, unseen_source(rows, source))
    print("XSTest, which is never trained on")
    scored = unseen_source(rows, XSTEST)
    report("all rows", scored)
    report("tuning half", [(row, value) for row, value in scored if in_tuning_half(row)])
    report("other half", [(row, value) for row, value in scored if not in_tuning_half(row)])
    alone = [row.without_request() for row, _ in scored]
    report("without the request", held_out(rows, alone))


def save(model: RefusalModel, path: Path) -> None:
    stored = {
        "version": WEIGHTS_VERSION,
        "credit": CREDIT,
        "bias": model.bias,
        "cues": model.cues,
        "grams": {gram_name(gram): weight for gram, weight in model.grams.items()},
    }
    path.write_text(json.dumps(stored, ensure_ascii=False, indent=0) + "\n", encoding="utf-8")
    print(f"Wrote {len(model.grams)} n-gram weights to {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Rebuild the refusal model's weights.")
    parser.add_argument("data", type=Path, help="the folder that holds the JSONL data sets")
    parser.add_argument("--out", type=Path, default=Path(refusal.__file__).with_name(WEIGHTS_FILE))
    parser.add_argument("--no-figures", action="store_true", help="skip the cross-validation")
    arguments = parser.parse_args()
    try:
        sources = TRAINED_ON if arguments.no_figures else LABELLED + ORDINARY
        rows = public_rows(arguments.data, sources) + written_rows()
    except FileNotFoundError as error:
        parser.error(f"there is no {error.filename}")
    save(fit(rows), arguments.out)
    if not arguments.no_figures:
        cross_validate(rows)


if __name__ == "__main__":
    main()
