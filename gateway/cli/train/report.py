"""What `scoregate train` prints."""

import json
from pathlib import Path

from rich.console import Console
from rich.table import Table

from gateway.scorers.local.head import ABSTAIN_BAND, Head

_COLUMNS = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "abstained": "Abstained",
}


def policy_lines(head: Head, out: Path) -> str:
    return f"""\
scorers:
  {head.category}_head:
    type: embedding_classifier
    head: {json.dumps(str(out), ensure_ascii=False)}
rules:
  - {{scorer: {head.category}_head, action: log}}
"""


def show(head: Head, out: Path) -> None:
    figures = head.training
    print(
        f"Out of fold, on {figures['rows']:,} rows ({figures['positive']:,} positive): "
        f"the mean of {figures['repeats']} splits into {figures['folds']} folds.\n"
    )
    table = Table("File", "Rows", *_COLUMNS.values(), box=None, pad_edge=False)
    files = figures["files"]
    for name, own in [*files.items(), *([("all", figures)] if len(files) > 1 else [])]:
        cells = ("-" if own[key] is None else f"{own[key]:.3f}" for key in _COLUMNS)
        table.add_row(name, f"{own['rows']:,}", *cells)
    Console(markup=False, highlight=False).print(table)
    low, high = ABSTAIN_BAND
    print(
        f"\nAccuracy, precision and recall cut every row at 0.5. It abstains from {low} to {high}."
    )
    if (decided := figures["accuracy_when_decided"]) is not None:
        print(f"On the rows that it decides, its accuracy is {decided:.3f}.")
    print(f"\nWrote {out}. For your policy, where the path starts at the policy's folder:\n")
    print(policy_lines(head, out), end="")
