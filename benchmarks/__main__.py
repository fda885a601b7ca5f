"""Measure the gateway against its targets and its peers, on loopback. Needs Linux."""

import argparse
import asyncio
import gc
import json
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path

from benchmarks import litellm_peer, plot, scorers
from benchmarks.chat import Wrong
from benchmarks.contenders import ROOT
from benchmarks.report import Report, machine
from benchmarks.rig import Rig
from benchmarks.scenarios import (
    compare,
    growth,
    memory,
    neighbours,
    prompts,
    requests,
    start,
    streams,
)
from benchmarks.texts import PROSE, Texts, read_answers

ANSWERS = ROOT.parent / "shared/data/clean_arena_hard.jsonl"
SCENARIO_SECONDS = 1800


async def _scorers(rig: Rig) -> None:
    scorers.report(rig.texts.answers[: rig.size(len(rig.texts.answers), 40)], quick=rig.quick)


SCENARIOS: dict[str, Callable[[Rig], Awaitable[None]]] = {
    "compare": compare.peers,
    "agent": requests.agent,
    "cold": requests.cold,
    "tenants": prompts.tenants,
    "timestamps": prompts.timestamps,
    "lengths": growth.lengths,
    "rules": growth.rules,
    "findings": growth.findings,
    "encoded": growth.encoded,
    "streams": memory.streams,
    "formats": streams.formats,
    "pseudonymized": streams.pseudonymized,
    "crowd": streams.crowd,
    "stalls": neighbours.stalls,
    "flood": memory.flood,
    "start": start.ready,
    "reloads": memory.reloads,
    "soak": memory.soak,
    "scorers": _scorers,
}
DEFAULT = [name for name in SCENARIOS if name != "scorers"]


def _names(text: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    if unknown := [name for name in names if name not in SCENARIOS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(SCENARIOS)}")
    return names


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    listing = f"with commas, from: {', '.join(SCENARIOS)} (default: all but scorers)"
    add("--only", type=_names, default=DEFAULT, metavar="NAMES", help=listing)
    add("--quick", action="store_true", help="a small scale, to check that it all works")
    add("--answers", type=Path, metavar="FILE", help="JSONL of real answers, under `text`")
    add("--no-litellm", action="store_true", help="neither install nor run LiteLLM")
    out = ROOT / ".scoregate/bench"
    add("--out", type=Path, default=out, metavar="DIR", help="(default: .scoregate/bench)")
    return parser


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join((str(error) if isinstance(error, Wrong) else repr(error)).split())


async def _run(rig: Rig, names: list[str]) -> None:
    # As Ctrl-C does, so that the servers are stopped too.
    asyncio.get_running_loop().add_signal_handler(
        signal.SIGTERM, signal.raise_signal, signal.SIGINT
    )
    await rig.open()
    answers = rig.texts.answers
    for name in names:
        began = time.monotonic()
        print(f"{name}...", end=" ", file=sys.stderr, flush=True)
        # Each starts at the same text, whichever others are run.
        rig.texts = Texts(answers)
        gc.collect()
        gc.freeze()
        try:
            await asyncio.wait_for(SCENARIOS[name](rig), SCENARIO_SECONDS)
        except Exception as error:
            rig.report.failures[name] = _cause(error)
        failure = rig.report.failures.get(name, "")
        print(f"{time.monotonic() - began:.0f} s {failure}".strip(), file=sys.stderr)
    rig.upstream.close()


def main() -> int:
    """1 if a scenario failed or found a wrong answer. A missed target is only reported."""
    parser = _parser()
    arguments = parser.parse_args()
    if sys.platform != "linux":
        parser.error("CPU and memory are read from Linux's /proc")
    source = arguments.answers or (ANSWERS if ANSWERS.exists() else None)
    try:
        answers = read_answers(source) if source else [PROSE] * 50
        arguments.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"{error.filename}: {error.strerror}")
    except ValueError as error:
        parser.error(f"{source}: {error}")

    report = Report(machine())
    if with_litellm := "compare" in arguments.only and not arguments.no_litellm:
        report.setting["LiteLLM"] = f"{litellm_peer.VERSION}, {len(litellm_peer.PATTERNS)} patterns"
    report.setting["Text"] = (
        f"{len(answers)} answers, {source.name}" if source else "built-in prose"
    )
    if not source:
        print("Warning: built-in prose flatters the scorers. Give --answers.", file=sys.stderr)
    if arguments.quick:
        report.setting["Scale"] = "quick, which is too small to judge the targets by"

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Not in /tmp, which may be memory: the store should write to a disk.
    with tempfile.TemporaryDirectory(dir=arguments.out.resolve()) as scratch:
        rig = Rig(Texts(answers), report, Path(scratch), arguments.quick, with_litellm)
        try:
            asyncio.run(_run(rig, arguments.only))
        except KeyboardInterrupt:
            report.failures["The run"] = "interrupted"

    print(f"\n{report.markdown()}")
    (arguments.out / "results.md").write_text(report.markdown(), encoding="utf-8")
    (arguments.out / "results.json").write_text(json.dumps(asdict(report), indent=1))
    if not plot.draw(report, picture := arguments.out / "results.png"):
        picture.unlink(missing_ok=True)
    print(f"Written to {arguments.out}", file=sys.stderr)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
