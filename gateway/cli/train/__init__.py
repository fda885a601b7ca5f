"""`scoregate train`"""

import asyncio
import hashlib
import json
import os
import re
from argparse import Namespace
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError
from rich.console import Console
from rich.progress import track
from rich.table import Table

from gateway.cli.eval.labels import truth
from gateway.cli.rows import Row, read_rows
from gateway.cli.train.fitting import Example, fit, measure
from gateway.runtime.settings import StartError
from gateway.scorers.base import Failure, OptionError
from gateway.scorers.extras import require
from gateway.scorers.local.encoder import (
    MINILM,
    MODULES,
    PINNED,
    Encoder,
    declared_pooling,
    encoder,
)
from gateway.scorers.local.head import ABSTAIN_BAND, VERSION, ClassifierHead
from gateway.scorers.local.hub import ModelSource, locate
from gateway.scorers.local.runner import Runner
from gateway.scorers.local.shaping import Shaping, head_input

_ROWS_AT_ONCE = 16

_COLUMNS = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "abstained": "Abstained",
}


class _LabelledRow(NamedTuple):
    """A row, its label, and the file that it came from."""

    row: Row
    label: bool
    file: str

    @property
    def group(self) -> str:
        """A digest of the row's prompt, or else of its text, so that copies share a fold."""
        words = (self.row.conversation.last_user or self.row.text).casefold().split()
        return hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()


def main(arguments: Namespace) -> int:
    out = Path(arguments.out)
    if out.is_dir() or not out.parent.is_dir():
        raise StartError("--out should name a file in a folder that exists.")
    if any(out.resolve() == Path(file).resolve() for file in arguments.files):
        raise StartError("--out would overwrite the rows. Name another file.")
    if arguments.folds < 2:
        raise StartError("--folds should be at least 2.")
    category = arguments.category or re.sub(r"[^A-Za-z0-9_-]", "_", out.name.partition(".")[0])
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", category):
        raise StartError("--category should be a letter, then letters, digits, _ or -.")
    shaping, rows = _shaping(arguments), _read(arguments)
    try:
        require("train", "sklearn", *MODULES)
        source = _source(arguments)
        revision = source.commit()
        pooling = arguments.pooling or declared_pooling(source)
        examples = asyncio.run(_encode(rows, encoder(source, pooling, arguments.device), shaping))
    except Failure as error:
        raise StartError(f"cannot train: {error}") from None
    _check_enough(examples, arguments.folds)
    head = ClassifierHead(
        version=VERSION,
        category=category,
        encoder=_as_seen_from(out, source),
        revision=revision,
        pooling=pooling,
        shaping=shaping,
        by_sentence=True,
        training=measure(examples, arguments.folds),
        weights=fit(examples),
    )
    try:
        out.write_text(head.model_dump_json() + "\n", encoding="utf-8")
    except OSError as error:
        raise StartError(f"cannot write {out}: {error.strerror}.") from None
    if arguments.json:
        print(json.dumps(head.training | {"head": str(out), "policy": _policy_lines(head, out)}))
    else:
        _show(head, out)
    return 0


def _shaping(arguments: Namespace) -> Shaping:
    given = {key: getattr(arguments, key) for key in Shaping.model_fields}
    if given["max_input_tokens"] and given["chunk_overlap_tokens"] is None:
        given["chunk_overlap_tokens"] = given["max_input_tokens"] // 2
    try:
        return Shaping(**{key: value for key, value in given.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        flags = "".join(f"--{key}: " for key in first["loc"])
        problem = flags + first["msg"].removeprefix("Value error, ")
        raise StartError(f"{problem.replace('_', '-')}.") from None


def _read(arguments: Namespace) -> list[_LabelledRow]:
    assumed = None if arguments.assume is None else arguments.assume == "positive"
    names = [Path(file).name for file in arguments.files]
    rows = [
        # A row with spans is positive if it has any.
        _LabelledRow(row, bool(truth(row, file, assumed)), name if names.count(name) == 1 else file)
        for file, name in zip(arguments.files, names, strict=True)
        for row in read_rows(file, arguments.format)
    ]
    _check_enough(rows, arguments.folds)
    return rows


def _check_enough(rows: list[_LabelledRow] | list[Example], folds: int) -> None:
    for label, name in ((True, "positive"), (False, "negative")):
        if (count := len({row.group for row in rows if row.label == label})) < folds:
            raise StartError(
                f"{folds} folds need {name} replies to at least {folds} different prompts, "
                f"and there are {count}. Add rows with other prompts, or lower --folds."
            )


def _source(arguments: Namespace) -> ModelSource:
    name = arguments.encoder or MINILM
    try:
        return locate(name, arguments.revision or PINNED.get(name), Path(), "encoder")
    except OptionError as error:
        raise StartError(f"--encoder: {error}.") from None


def _as_seen_from(out: Path, source: ModelSource) -> str:
    if source.folder is None or Path(source.name).is_absolute():
        return source.name
    return f"./{os.path.relpath(source.folder, out.parent.resolve())}"


async def _encode(
    rows: list[_LabelledRow], runner: Runner[Encoder], shaping: Shaping
) -> list[Example]:
    """Encode the rows. Those with no text are left out, as the scorer gives them no score."""
    await runner.model()
    console = Console(stderr=True)
    examples = []
    batches = list(batched(rows, _ROWS_AT_ONCE))
    quiet = not console.is_terminal
    for batch in track(batches, "Encoding", console=console, transient=True, disable=quiet):
        encoded = await asyncio.gather(
            *(
                head_input(
                    runner, shaping, r.row.conversation.last_user, r.row.text, by_sentence=True
                )
                for r in batch
            )
        )
        examples += [
            Example(read, row.label, row.group, row.file)
            for row, read in zip(batch, encoded, strict=True)
            if read is not None
        ]
    return examples


def _policy_lines(head: ClassifierHead, out: Path) -> str:
    return f"""\
scorers:
  {head.category}_head:
    type: embedding_classifier
    head: {json.dumps(str(out), ensure_ascii=False)}
rules:
  - {{scorer: {head.category}_head, action: log}}
"""


def _show(head: ClassifierHead, out: Path) -> None:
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
    print(_policy_lines(head, out), end="")
