"""The CPU of a request when long system prompts are many, or change with every request."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import count, cycle, repeat

from benchmarks.chat import Chat, Wrong
from benchmarks.contenders import Contender
from benchmarks.report import figure
from benchmarks.rig import Rig
from benchmarks.scorers import PROMPT
from benchmarks.texts import KB, Texts

PROMPT_SIZE = 20 * KB
TENANTS_RATIO = 1.5
TIMESTAMP_RATIO = 2
_START = datetime(2026, 3, 2, 9, 59, 30, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1_234_567)


async def _cpu_ms(
    rig: Rig, gateway: Contender, kinds: Sequence[Iterator[str]], requests: int, rounds: int = 3
) -> list[float]:
    """A request's CPU under each series of prompts. They take turns, and get the same replies."""
    totals = [0.0] * len(kinds)
    for _ in range(rounds):
        replies = [rig.texts.take() for _ in range(requests)]
        for number, prompts in enumerate(kinds):
            cost = await gateway.measure([Chat(text, prompt=next(prompts)) for text in replies])
            totals[number] += cost.cpu
    return [total / (rounds * requests) * 1e3 for total in totals]


async def _check_blocked(gateway: Contender, prompt: str) -> None:
    await gateway.target.run([chat := Chat(prompt[:KB], prompt=prompt)])
    if PROMPT[200:300] in chat.received():
        raise Wrong("a reply that recited its prompt was not blocked")


def _add(rig: Rig, measure: str, cpu: float, alone: float, most: float) -> None:
    result = f"{figure(cpu / alone)}x: {figure(cpu)} ms against {figure(alone)} ms"
    rig.report.add(measure, result, f"≤ {most}x", cpu <= most * alone)


async def tenants(rig: Rig) -> None:
    """The tenants ask in turn, so a cache that is one short of holding them all would never hit."""
    few, many = rig.size(30, 3), rig.size(1000, 6)
    # The prompts use up the text many times over, and a reply from its own prompt would be blocked.
    half = len(rig.texts.answers) // 2
    written, rig.texts = Texts(rig.texts.answers[:half]), Texts(rig.texts.answers[half:])
    prompts = [written.new_prompt(PROMPT_SIZE) for _ in range(many)]
    async with rig.gateway(tls=True) as gateway:
        await rig.warm(gateway, 100)
        idle = gateway.memory()
        await gateway.measure([Chat(rig.texts.take(), prompt=prompt) for prompt in prompts], 2)
        grown = gateway.memory() - idle
        kinds = cycle(prompts), repeat(prompts[0]), cycle(prompts[:few])
        of_many, alone, of_few = await _cpu_ms(rig, gateway, kinds, rig.size(120, 6))
        await _check_blocked(gateway, prompts[-1])
    measure = f"tenants with {PROMPT_SIZE // KB} KB prompts, over one tenant"
    _add(rig, f"CPU for {few} {measure}", of_few, alone, TENANTS_RATIO)
    _add(rig, f"CPU for {many:,} {measure} ({grown:.0f} MB)", of_many, alone, TENANTS_RATIO)


def _stamped(prompt: str, at: int) -> Iterator[str]:
    for number in count():
        yield f"{prompt[:at]}\nIt is {(_START + number * _TICK).isoformat()}.\n{prompt[at:]}"


async def timestamps(rig: Rig) -> None:
    prompt = rig.texts.new_prompt(PROMPT_SIZE)
    places = {"start": 0, "middle": len(prompt) // 2, "end": len(prompt)}
    kinds = [repeat(prompt), *(_stamped(prompt, at) for at in places.values())]
    async with rig.gateway(tls=True) as gateway:
        await rig.warm(gateway, 100)
        await _cpu_ms(rig, gateway, kinds, 1, rounds=1)
        alone, *stamped = await _cpu_ms(rig, gateway, kinds, rig.size(120, 5))
        for prompts in kinds:
            await _check_blocked(gateway, next(prompts))
    worst, place = max(zip(stamped, places, strict=True))
    measure = f"CPU with a new timestamp in each {PROMPT_SIZE // KB} KB prompt, over a fixed prompt"
    _add(rig, f"{measure} (worst at its {place})", worst, alone, TIMESTAMP_RATIO)
