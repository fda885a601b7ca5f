"""A run's figures, as Markdown and as JSON."""

import math
import os
import platform
import statistics
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path


def percentile(values: Iterable[float], rank: int) -> float:
    ordered = sorted(values)
    return ordered[math.ceil(len(ordered) * rank / 100) - 1]


def median_ratio(above: Sequence[float], below: Sequence[float]) -> float:
    """Round by round, because a shared machine's speed drifts."""
    return statistics.median(a / b for a, b in zip(above, below, strict=True))


def machine() -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cores = len(os.sched_getaffinity(0))
    return {
        "Hardware": f"{next(models, platform.machine())}, {cores} cores, {memory:.0f} GiB",
        "Load average before the run": f"{os.getloadavg()[0]:.1f}",
        "System": f"Linux {platform.release()}, Python {platform.python_version()}",
        "Scoregate": f"{version('scoregate')} {_commit()}".strip(),
        "mitmproxy": version("mitmproxy"),
    }


def _commit() -> str:
    command = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    except OSError:
        return ""


@dataclass
class Row:
    measure: str
    result: str
    target: str
    met: bool | None
    """None where there is no target."""


@dataclass
class Report:
    setting: dict[str, str]
    rows: list[Row] = field(default_factory=list)
    contenders: dict[str, dict[str, float]] = field(default_factory=dict)
    """Figures by measure, then by contender."""
    samples: dict[str, list[float]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Scenarios that gave no figures, with the cause."""

    def add(self, measure: str, result: str, target: str = "", met: bool | None = None) -> None:
        self.rows.append(Row(measure, result, target, met))

    def markdown(self) -> str:
        verdicts = {True: "met", False: "**missed**", None: ""}
        rows = [[row.measure, row.result, row.target, verdicts[row.met]] for row in self.rows]
        rows += [[name, cause, "", "**failed**"] for name, cause in self.failures.items()]
        parts = [_table(["Measure", "Result", "Target", "Verdict"], rows)] if rows else []
        if self.contenders:
            names = list(dict.fromkeys(name for own in self.contenders.values() for name in own))
            figures = [
                [measure, *(figure(own[name]) if name in own else "" for name in names)]
                for measure, own in self.contenders.items()
            ]
            parts.append(_table(["Measure", *names], figures))
        parts.append("\n".join(f"- {key}: {value}" for key, value in self.setting.items()))
        return "\n\n".join(parts) + "\n"


def figure(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = (head, ["---"] * len(head), *rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
