"""What one huge reply does to the small streams beside it."""

import asyncio
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from benchmarks.chat import EVENT_GAP, Chat, Wrong
from benchmarks.contenders import Contender
from benchmarks.report import percentile
from benchmarks.rig import Rig
from benchmarks.texts import KB
from benchmarks.usage import MB

STREAMS = 4
"""Few, so that they do not fill the core by themselves."""
GROWTH_MS = 50


async def _gaps(rig: Rig, gateway: Contender, large: Chat) -> tuple[list[float], list[float]]:
    """The small streams' gaps in ms: before the large exchange, and while it lasts."""
    small: list[Chat] = []

    def endless() -> Iterator[Chat]:
        while not large.ended:
            small.append(Chat(rig.texts.take(), stream=True))
            yield small[-1]

    async with asyncio.TaskGroup() as group:
        group.create_task(gateway.target.run(endless(), STREAMS, stagger=EVENT_GAP))
        await asyncio.sleep(1.5)
        try:
            await asyncio.wait_for(gateway.target.run([large]), rig.size(180, 35))
        except TimeoutError:
            got, sent = sum(len(data) for _, data in large.arrivals), sum(map(len, large.reply))
            way = "streamed" if large.stream else "buffered"
            raise Wrong(f"the {way} reply timed out at {got:,} of about {sent:,} bytes") from None
    await gateway.settle()
    large.check_redacted()
    before, during = [], []
    for chat in small:
        chat.check()
        # From the request, so that a stall before the first event counts too.
        for start, end in pairwise([chat.began, *sorted({time for time, _ in chat.tokens()})]):
            if end < large.began:
                before.append((end - start) * 1e3)
            elif start < large.ended:
                during.append((end - start) * 1e3)
    return before, during


async def large_reply(rig: Rig) -> None:
    size = rig.size(10, 1)
    async with rig.gateway() as gateway:
        await rig.warm(gateway)
        for name, stream in (("buffered", False), ("in 1 KB events", True)):
            alone, beside, worst, took = [], [], 0.0, []
            for _ in range(1 if stream else rig.size(3, 1)):
                large = Chat(rig.texts.planted(size * MB), stream=stream, gap=0, event_chars=KB)
                before, during = await _gaps(rig, gateway, large)
                alone.append(percentile(before, 99))
                beside.append(percentile(during, 99))
                worst = max(worst, *during)
                took.append(large.seconds)
            growth = median(b - a for a, b in zip(alone, beside, strict=True))
            rig.report.add(
                f"A {size} MB reply, {name}, beside {STREAMS} small streams",
                f"p99 gap {growth:+.0f} ms, from {median(alone):.0f}; worst gap {worst:.0f} ms; "
                f"the reply took {median(took):.1f} s",
                f"p99 gap grows ≤ {GROWTH_MS} ms",
                growth <= GROWTH_MS,
            )
