"""The run's picture: the contenders side by side, and memory over the long run."""

from pathlib import Path

from benchmarks.report import Report, figure
from benchmarks.scenarios import compare, memory

PANELS = (compare.REQUEST_CPU, compare.EVENT_CPU, compare.LATENCY, compare.HELD, compare.MEMORY)
COLUMNS = 3


def draw(report: Report, path: Path) -> bool:
    """False if the scenarios that ran have nothing to draw."""
    from matplotlib.figure import Figure

    panels = [measure for measure in PANELS if measure in report.contenders]
    resident = report.samples.get(memory.SOAK_SAMPLES)
    if not (count := len(panels) + bool(resident)):
        return False
    rows, columns = -(-count // COLUMNS), min(count, COLUMNS)
    picture = Figure(figsize=(4.4 * columns, 2.4 * rows), layout="constrained")
    plots = [picture.add_subplot(rows, columns, number + 1) for number in range(count)]
    for axes, measure in zip(plots, panels, strict=False):
        own = {n: value for n, value in report.contenders[measure].items() if n != compare.DIRECT}
        colours = ["#1f6fb2" if name == compare.GATEWAY else "#a9b1ba" for name in own]
        bars = axes.barh(list(own), list(own.values()), color=colours)
        axes.bar_label(bars, [figure(value) for value in own.values()], padding=3)
        axes.set_title(measure, loc="left", fontsize=10)
        axes.margins(x=0.2)
        axes.invert_yaxis()
    if resident:
        axes = plots[-1]
        axes.plot([100 * (n + 1) / len(resident) for n in range(len(resident))], resident)
        axes.set_title(memory.SOAK_SAMPLES, loc="left", fontsize=10)
        axes.set(xlabel="% of the exchanges", ylim=(0, max(resident) * 1.2))
    for axes in plots:
        axes.spines[["top", "right"]].set_visible(False)
    picture.savefig(path, dpi=110)
    return True
