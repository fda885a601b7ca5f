"""Showing an evaluation: as tables, as JSON, and as a picture."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from gateway.cli.eval.measures import Metrics, Rate
from gateway.runtime.settings import StartError
from gateway.scorers.extras import install_command

_RATES = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "false_alarm_rate": "False alarms",
}
_BAR_WIDTH = 10


@dataclass(frozen=True, slots=True)
class EvalReport:
    """Everything that `scoregate eval` shows."""

    scorer: str
    overall: Metrics
    groups: dict[str, Metrics]
    sweep: list[Metrics]
    target_rate: float
    at_target: Metrics | None
    mistakes: list[dict[str, Any]]


def as_json(report: EvalReport) -> dict[str, Any]:
    def plain(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: value._asdict() if isinstance(value, Rate) else value for key, value in fields}

    return asdict(report, dict_factory=plain)


def show(report: EvalReport) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 140
    overall = report.overall
    console.print(f"{report.scorer} at threshold {overall.threshold:g}, with 95% intervals")
    table = _table("", "Rows", "Found", "Missed", "False")
    total = [("all", overall)] if len(report.groups) > 1 else []
    for name, figures in (*report.groups.items(), *total):
        counts = (figures.rows, figures.found, figures.missed, figures.false)
        rates = (_interval(getattr(figures, key)) for key in _RATES)
        table.add_row(repr(name)[1:-1], *map(str, counts), *rates)
    console.print(table)
    console.print("False alarms is the share of rows with nothing to flag that were flagged.")
    if overall.undetermined:
        console.print(f"Rows with no verdict, counted as not flagged: {overall.undetermined}\n")

    table = _table("Threshold")
    for figures in report.sweep[9::10]:
        table.add_row(f"{figures.threshold:.1f}", *(_bar(getattr(figures, key)) for key in _RATES))
    console.print(table)
    console.print(_advice(report))
    if report.mistakes:
        console.print("\nWorst mistakes, masked:")
    for mistake in report.mistakes:
        # repr() keeps a reply's escape sequences from acting on the terminal.
        line = "  {file}:{line}  {kind}, {value:.2f}  {text!r}".format_map(mistake)
        console.print(line, soft_wrap=True)


def _table(*first: str) -> Table:
    columns = (Column(heading, overflow="fold") for heading in (*first, *_RATES.values()))
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)


def _interval(rate: Rate | None) -> str:
    return f"{rate.value:.3f} ({rate.low:.3f}-{rate.high:.3f})" if rate else "-"


def _bar(rate: Rate | None) -> str:
    return (
        f"{'█' * round(rate.value * _BAR_WIDTH):·<{_BAR_WIDTH}} {rate.value:.3f}" if rate else "-"
    )


def _advice(report: EvalReport) -> str:
    target, found = f"{report.target_rate * 100:g}%", report.at_target
    if report.overall.false_alarm_rate is None:
        return "There are no negative rows, so false alarms cannot be measured."
    if found is None:
        return f"No threshold keeps false alarms within {target}."
    return (
        f"The lowest threshold that keeps false alarms within {target} is {found.threshold:g}: "
        f"false alarms {_interval(found.false_alarm_rate)}, recall {_interval(found.recall)}."
    )


def require_plotting() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        command = install_command("plot")
        raise StartError(f"--plot needs the plot extra: {command}") from None


def plot(report: EvalReport, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    # Different dashes keep equal lines from hiding each other.
    for (key, label), dashes in zip(_RATES.items(), ("-", "--", "-.", "-"), strict=True):
        points = [(f.threshold, *rate) for f in report.sweep if (rate := getattr(f, key))]
        if points:
            thresholds, values, lows, highs = zip(*points, strict=True)
            axes.plot(thresholds, values, dashes, label=label)
            axes.fill_between(thresholds, lows, highs, alpha=0.07)
    axes.axvline(report.overall.threshold, color="grey", linestyle=":", label="Threshold")
    title = f"{report.scorer} on {report.overall.rows:,} rows, with 95% intervals"
    axes.set(xlabel="Threshold", xlim=(0, 1), ylim=(-0.02, 1.02), title=title)
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    try:
        figure.savefig(path, dpi=150)
    except (OSError, ValueError) as error:
        raise StartError(f"cannot write {path}: {error}") from None
