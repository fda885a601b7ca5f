"""Ten times the work. The smaller case is large already, so that no fixed cost hides a curve."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from statistics import median

from benchmarks.chat import Chat, Wrong
from benchmarks.contenders import Contender, Cost
from benchmarks.report import figure, median_ratio
from benchmarks.rig import RULES, Rig
from benchmarks.texts import KB

MOST = 12
RULE_COUNT = 20


async def lengths(rig: Rig) -> None:
    texts = rig.texts
    cases: dict[str, tuple[int, Callable[[int], Chat]]] = {
        "buffered reply": (100, lambda size: Chat(texts.planted(size))),
        "streamed reply": (10, lambda size: Chat(texts.planted(size), stream=True, gap=0)),
        "new prompt": (20, lambda size: Chat(texts.planted(), prompt=_prompt(rig, size))),
    }
    async with rig.gateway() as gateway:
        await rig.warm(gateway)
        for name, (full, make) in cases.items():
            size, costs = rig.size(full, full // 10), []
            for _ in range(rig.size(5, 1)):
                for chat in (make(size * KB), make(10 * size * KB)):
                    costs.append(await gateway.measure([chat]))
                    chat.check_redacted()
            _judge(rig, f"10× the {name}, from {size} KB", costs)


def _prompt(rig: Rig, size: int) -> str:
    # Backwards, or a reply drawn from the same answers would rightly be blocked as a leak.
    return rig.texts.new_prompt() + rig.texts.take(size - KB)[::-1]


def _with_rules(rig: Rig, count: int) -> AbstractAsyncContextManager[Contender]:
    """The usual four, and the rest each with a scorer and a pattern of its own."""
    scorers = {
        f"code{n}": {"type": "regex", "patterns": {"code": rf"\bDEPT{n}-[A-Z]{{2}}\d{{4,8}}\b"}}
        for n in range(len(RULES), count)
    }
    rules = [*RULES, *({"scorer": name, "action": "redact"} for name in scorers)]
    return rig.gateway(scorers=scorers, rules=rules)


async def rules(rig: Rig) -> None:
    counts = (RULE_COUNT, 10 * RULE_COUNT)
    async with _with_rules(rig, counts[0]) as few, _with_rules(rig, counts[1]) as many:
        await rig.warm(few, 20)
        await rig.warm(many, 20)
        for name, size, stream in (("buffered", 100, False), ("streamed", 5, True)):
            costs = []
            for _ in range(rig.size(5, 1)):
                text = rig.texts.take(rig.size(size, 1) * KB)
                for gateway, count in zip((few, many), counts, strict=True):
                    code = f"DEPT{count - 1}-QX20417"
                    chat = Chat(f"{text}\n\nQuote {code} to us.", stream=stream, gap=0)
                    costs.append(await gateway.measure([chat]))
                    if code in chat.received():
                        raise Wrong(f"the last of {count} rules did not act")
            _judge(rig, f"10× the rules, from {RULE_COUNT}, {name}", costs)


def _judge(rig: Rig, measure: str, costs: list[Cost]) -> None:
    """`costs` are the small case and the large one by turns."""
    walls, cpus = [cost.wall for cost in costs], [cost.cpu for cost in costs]
    wall, cpu = median_ratio(walls[1::2], walls[::2]), median_ratio(cpus[1::2], cpus[::2])
    small, large = (figure(median(walls[start::2]) * 1e3) for start in (0, 1))
    result = f"{wall:.1f}× the time ({small} to {large} ms), {cpu:.1f}× the CPU"
    rig.report.add(measure, result, f"≤ {MOST}×", max(wall, cpu) <= MOST)
