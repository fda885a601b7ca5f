"""How cost grows with ten times the work, and with text that is harder to scan than prose.

The smaller case is large already, so that no fixed cost hides a curve.
"""

import base64
import random
import string
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from itertools import product
from statistics import median

from benchmarks.chat import EVENT_GAP, Chat, Wrong
from benchmarks.contenders import Contender, Cost
from benchmarks.report import figure, median_ratio
from benchmarks.rig import RULES, Rig
from benchmarks.texts import ADDRESS, KB, Message

MOST = 12
RULE_COUNT = 20
FINDINGS = 200
MOST_OVER_PROSE = 3
STREAMS = 20


async def lengths(rig: Rig) -> None:
    texts = rig.texts
    cases: dict[str, tuple[int, Callable[[int], Chat]]] = {
        "buffered reply": (100, lambda size: Chat(texts.planted(size))),
        "streamed reply": (10, lambda size: Chat(texts.planted(size), stream=True, gap=0)),
        "new prompt": (20, lambda size: Chat(texts.planted(), prompt=_prompt(rig, size))),
    }
    async with rig.gateway(tls=True) as gateway:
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
    return rig.gateway(tls=True, scorers=scorers, rules=rules)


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


async def findings(rig: Rig) -> None:
    rng, count = random.Random(7), rig.size(FINDINGS, 10)
    for action in ("redact", "pseudonymize"):
        rule = {"name": "requests", "scorer": "pii", "action": action, "direction": "request"}
        async with rig.gateway(tls=True, rules=[*RULES, rule]) as gateway:
            await rig.warm(gateway, 20)
            await gateway.measure([Chat("Done.", history=_addresses(rng, count, True, True))])
            for distinct, apart in product((True, False), repeat=2):
                costs = []
                for size in (count, 10 * count) * rig.size(3, 1):
                    chat = Chat("Done.", history=_addresses(rng, size, distinct, apart))
                    costs.append(await gateway.measure([chat]))
                    if chat.upstream_saw_address:
                        raise Wrong(f"an address reached the upstream under {action}")
                values = "distinct values" if distinct else "one value"
                case = f"{action}, {values}, {'a turn each' if apart else 'one turn'}"
                _judge(rig, f"10× the findings in a request, from {count}: {case}", costs)


def _addresses(rng: random.Random, count: int, distinct: bool, apart: bool) -> list[Message]:
    """Turns that no cache has seen. Each address ends in `ADDRESS`, so the upstream sees a miss."""

    def word() -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=7))

    names = [word() for _ in range(count)] if distinct else [word()] * count
    lines = [f"Write to {name}.{ADDRESS} about {word()}." for name in names]
    texts = lines if apart else ["\n".join(lines)]
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def _encodings(rig: Rig) -> dict[str, Callable[[int], str]]:
    """Each makes new text, of at least the size that it is given."""
    rng = random.Random(7)

    def digits(size: int) -> str:
        return "".join(rng.choices(string.digits, k=size))

    return {
        "base64": lambda size: base64.b64encode(rng.randbytes(size)).decode(),
        "base64 in lines": lambda size: base64.encodebytes(rng.randbytes(size)).decode(),
        "base64 of text": lambda size: base64.b64encode(rig.texts.take(size).encode()).decode(),
        "hex": lambda size: rng.randbytes(size).hex(),
        "hex in lines": lambda size: rng.randbytes(size).hex("\n", -32),
        "digits": digits,
        "digits in lines": lambda size: "\n".join(digits(60) for _ in range(size // 60 + 1)),
        "spaced numbers": lambda size: " ".join(digits(rng.randint(1, 6)) for _ in range(size)),
    }


async def encoded(rig: Rig) -> None:
    """Paced events are scanned one at a time. Those of a burst are scanned together."""
    ways = {
        "paced": (rig.size(STREAMS, 2), rig.size(400, 100), EVENT_GAP),
        "in a burst": (1, rig.size(10, 1) * KB, 0.0),
    }
    async with rig.gateway(tls=True) as gateway:
        await rig.warm(gateway)

        async def cpu(make: Callable[[int], str], streams: int, size: int, gap: float) -> float:
            texts = (f"{make(size)[:size]}\n\nWrite to {ADDRESS}." for _ in range(streams))
            chats = [Chat(text, stream=True, gap=gap) for text in texts]
            cost = await gateway.measure(chats, streams)
            for chat in chats:
                chat.check_redacted()
            return cost.cpu

        for way, shape in ways.items():
            await cpu(rig.texts.take, *shape)
            ratios: dict[str, list[float]] = {}
            makers = _encodings(rig)
            for _ in range(rig.size(2 if shape[-1] else 3, 1)):
                prose = median([await cpu(rig.texts.take, *shape) for _ in range(2)])
                for name, make in makers.items():
                    ratios.setdefault(name, []).append(await cpu(make, *shape) / prose)
            medians = {name: median(own) for name, own in ratios.items()}
            result = ", ".join(f"{name} {ratio:.1f}×" for name, ratio in medians.items())
            measure = f"CPU for streamed base64, hex or digits over prose, {way}"
            met = max(medians.values()) <= MOST_OVER_PROSE
            rig.report.add(measure, result, f"≤ {MOST_OVER_PROSE}×", met)


def _judge(rig: Rig, measure: str, costs: list[Cost]) -> None:
    """`costs` are the small case and the large one by turns."""
    walls, cpus = [cost.wall for cost in costs], [cost.cpu for cost in costs]
    wall, cpu = median_ratio(walls[1::2], walls[::2]), median_ratio(cpus[1::2], cpus[::2])
    small, large = (figure(median(walls[start::2]) * 1e3) for start in (0, 1))
    result = f"{wall:.1f}× the time ({small} to {large} ms), {cpu:.1f}× the CPU"
    rig.report.add(measure, result, f"≤ {MOST}×", max(wall, cpu) <= MOST)
