"""How long one heavy exchange stalls the small streams beside it."""

import asyncio
import base64
import random
from collections.abc import Callable, Iterator
from itertools import pairwise

from benchmarks.chat import EVENT_GAP, Chat, Wrong
from benchmarks.contenders import Contender
from benchmarks.rig import RULES, Rig
from benchmarks.texts import KB, Message
from benchmarks.usage import MB

STREAMS = 4
"""Few, so that they do not fill the core by themselves."""
STALL_MS = 50

_PROBE = "Yes. " * 100
"""No scorer holds this text back for long, so a gap between its events is a stall."""
_RULES = [
    rule | {"direction": "both"} if rule["scorer"] in ("pii", "secrets") else rule for rule in RULES
]


async def _longest_stall(rig: Rig, gateway: Contender, heavy: list[Chat]) -> float:
    """The small streams' longest gap in ms, less the upstream's own, until `heavy` is stored."""
    small: list[Chat] = []
    is_over = False

    def endless() -> Iterator[Chat]:
        while not is_over:
            small.append(Chat(_PROBE, stream=True))
            yield small[-1]

    async with asyncio.TaskGroup() as group:
        group.create_task(gateway.target.run(endless(), STREAMS, stagger=EVENT_GAP))
        await asyncio.sleep(0.3)
        try:
            await asyncio.wait_for(gateway.target.run(heavy), rig.size(180, 35))
        except TimeoutError:
            raise Wrong("a heavy exchange timed out") from None
        await asyncio.sleep(0.5)  # An exchange's event is built after its reply has left.
        is_over = True
    await gateway.settle()
    for chat in heavy:
        chat.check_redacted()
    longest = 0.0
    for chat in small:
        chat.check()
        # From the request, so that a stall before the first event counts too.
        for start, end in pairwise([chat.began, *(time for time, _ in chat.arrivals)]):
            if end > heavy[0].began:
                longest = max(longest, end - start)
    return (longest - EVENT_GAP) * 1e3


def _cases(rig: Rig) -> dict[str, Callable[[], list[Chat]]]:
    """For each row, what makes its heavy exchanges."""
    texts, pixels = rig.texts, random.Random(7)
    request_mb, reply_mb = rig.size(5, 1), rig.size(10, 1)

    def prompts() -> list[Chat]:
        return [Chat(texts.planted(), prompt=texts.new_prompt(100 * KB)) for _ in range(3)]

    def history() -> list[Chat]:
        """A session's first request, and its next."""
        turns = texts.history(request_mb * MB)
        return [Chat(texts.planted(), history=own) for own in (turns, turns + texts.step())]

    def image() -> list[Chat]:
        data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + pixels.randbytes(request_mb * MB * 3 // 4))
        part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data.decode()}"}}
        turn: Message = {"role": "user", "content": [{"type": "text", "text": texts.take()}, part]}
        return [Chat(texts.planted(), history=[turn])]

    def reply(stream: bool) -> list[Chat]:
        return [Chat(texts.planted(reply_mb * MB), stream=stream, gap=0, event_chars=KB)]

    return {
        "a new 100 KB prompt": prompts,
        f"{request_mb} MB of history": history,
        f"a {request_mb} MB image": image,
        f"a {reply_mb} MB reply, buffered": lambda: reply(stream=False),
        f"a {reply_mb} MB reply, in 1 KB events": lambda: reply(stream=True),
    }


async def stalls(rig: Rig) -> None:
    async with rig.gateway(tls=True, rules=_RULES) as gateway:
        await rig.warm(gateway)
        idle = await _longest_stall(rig, gateway, [Chat(rig.texts.planted())])
        rig.report.add("Longest stall of other streams: a 1 KB exchange", f"{idle:.0f} ms")
        for name, make in _cases(rig).items():
            longest = await _longest_stall(rig, gateway, make())
            measure = f"Longest stall of other streams: {name}"
            rig.report.add(measure, f"{longest:.0f} ms", f"≤ {STALL_MS} ms", longest <= STALL_MS)
