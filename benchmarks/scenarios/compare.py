"""The gateway beside its peers, before a TLS upstream.

They take turns, and ratios come from within each round.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack
from itertools import accumulate
from statistics import mean, median

from benchmarks.chat import EVENT_CHARS, EVENT_GAP, MARK, Chat
from benchmarks.contenders import Contender
from benchmarks.report import figure, median_ratio, percentile
from benchmarks.rig import Rig

DIRECT, MITMDUMP, GATEWAY, LITELLM = "Direct", "mitmdump", "Scoregate", "LiteLLM"
REQUEST_CPU = "CPU per buffered request, ms"
EVENT_CPU = "CPU per stream event, µs"
LATENCY = "Added latency p50, ms"
HELD = "Characters held, mean"
MEMORY = "Peak memory, MB"

LANES = 4
STREAMS = 20
MITMDUMP_TIMES = {REQUEST_CPU: 1.6, EVENT_CPU: 1.3}
EVENT_BYTES = 2000
LITELLM_THINNING = 10
"""LiteLLM gets one in this many of the buffered requests, or its turns would take minutes."""

Field = dict[str, Contender]
Samples = dict[str, list[float]]


async def peers(rig: Rig) -> None:
    async with AsyncExitStack() as stack:
        field = {DIRECT: rig.direct()}
        field[MITMDUMP] = await stack.enter_async_context(rig.mitmdump(tls=True))
        field[GATEWAY] = await stack.enter_async_context(rig.gateway(tls=True))
        if rig.with_litellm:
            field[LITELLM] = await stack.enter_async_context(rig.litellm())
        await _warm(rig, field)
        await _cpu(rig, field)
        await _latency(rig, field)
        await _first_tokens(rig, field)
        rig.report.contenders[MEMORY] = {n: c.memory(peak=True) for n, c in field.items() if c.pid}
        stored, asked = field[GATEWAY].stored(), field[GATEWAY].target.asked
        rig.report.add("Events stored", f"{stored:,} of {asked:,}", "each once", stored == asked)
        size = field[GATEWAY].store_bytes() / stored
        measure, target = "A stored event, with its indexes", f"≤ {EVENT_BYTES:,} bytes"
        rig.report.add(measure, f"{size:,.0f} bytes", target, size <= EVENT_BYTES)


async def _warm(rig: Rig, field: Field) -> None:
    """RE2 builds its automata as it meets new text, so the first megabyte costs more."""
    texts = [rig.texts.take() for _ in range(rig.size(1000, 6))]
    for name, contender in field.items():
        own = texts[:: 3 * LITELLM_THINNING if name == LITELLM else 1]
        streams = [Chat(text, stream=True, gap=0) for text in own[::20]]
        await contender.measure([*map(Chat, own), *streams], LANES)
        if name in (GATEWAY, LITELLM):
            await rig.check_filter(contender)


def _turns(
    rig: Rig, field: Field, rounds: int, count: int, size: int = 1000
) -> Iterator[tuple[str, Contender, list[str]]]:
    """A round gives each the same new texts. The gateway stands between its two peers."""
    for number in range(rig.size(rounds, 1)):
        texts = [rig.texts.take(size) for _ in range(count)]
        for name in reversed(field) if number % 2 else field:
            yield name, field[name], texts


def _buffered(name: str, texts: list[str]) -> list[Chat]:
    return [Chat(text) for text in texts[:: LITELLM_THINNING if name == LITELLM else 1]]


async def _cpu(rig: Rig, field: Field) -> None:
    requests: Samples = defaultdict(list)
    rates: Samples = defaultdict(list)
    for name, contender, texts in _turns(rig, field, 7, rig.size(300, 24)):
        cost = await contender.measure(chats := _buffered(name, texts), LANES)
        rates[name].append(len(chats) / cost.wall)
        if contender.pid:
            requests[name].append(cost.cpu / len(chats) * 1e3)
    _judge(rig, REQUEST_CPU, requests)

    events: Samples = defaultdict(list)
    proxies = {name: contender for name, contender in field.items() if contender.pid}
    for name, contender, texts in _turns(rig, proxies, 5, STREAMS, rig.size(1000, 100)):
        chats = [Chat(text, stream=True) for text in texts]
        cost = await contender.measure(chats, STREAMS, stagger=EVENT_GAP)
        events[name].append(cost.cpu / (sum(map(len, texts)) / EVENT_CHARS) * 1e6)
    _judge(rig, EVENT_CPU, events)
    _medians(rig, f"Requests a second, {LANES} at a time", rates)


def _medians(rig: Rig, measure: str, samples: Samples) -> None:
    rig.report.contenders[measure] = {name: median(own) for name, own in samples.items()}
    rig.report.samples |= {f"{measure}: {name}": own for name, own in samples.items()}


def _judge(rig: Rig, measure: str, samples: Samples) -> None:
    _medians(rig, measure, samples)
    title, _, unit = measure.rpartition(", ")
    own = samples[GATEWAY]
    cost = f"{figure(median(own))} {unit}"
    each = [a / b for a, b in zip(own, samples[MITMDUMP], strict=True)]
    result = f"{cost}: {median(each):.2f}× (rounds {min(each):.2f} to {max(each):.2f})"
    most = MITMDUMP_TIMES[measure]
    rig.report.add(f"{title}, against mitmdump", result, f"≤ {most}×", median(each) <= most)
    if LITELLM in samples:
        share = median_ratio(samples[LITELLM], own)
        rig.report.add(f"{title}, against LiteLLM", f"{cost}: 1/{share:.1f}")


async def _latency(rig: Rig, field: Field) -> None:
    """One request at a time, so that none waits behind another."""
    times: Samples = defaultdict(list)
    for name, contender, texts in _turns(rig, field, 5, rig.size(240, 12)):
        await contender.measure(chats := _buffered(name, texts))
        times[name] += [chat.seconds * 1e3 for chat in chats]
    for measure, rank in ((LATENCY, 50), ("Added latency p99, ms", 99)):
        direct = percentile(times[DIRECT], rank)
        rig.report.contenders[measure] = {n: percentile(t, rank) - direct for n, t in times.items()}


async def _first_tokens(rig: Rig, field: Field) -> None:
    """One stream at a time, so that what is held is not confused with what is queued."""
    waits: Samples = defaultdict(list)
    held: Samples = defaultdict(list)
    for name, contender, texts in _turns(rig, field, 4, rig.size(3, 2), rig.size(250, 100)):
        await contender.measure(chats := [Chat(text, stream=True) for text in texts])
        for chat in chats:
            waits[name].append((chat.tokens()[0][0] - chat.began) * 1e3)
            if not MARK.search(chat.received()):
                held[name] += _held(chat)
    _medians(rig, "Time to first token p50, ms", waits)
    rig.report.contenders[HELD] = {name: mean(own) for name, own in held.items() if own}
    rig.report.contenders["Characters held, p99"] = {
        name: percentile(own, 99) for name, own in held.items() if own
    }


def _held(chat: Chat) -> Iterator[int]:
    """How far the client is behind, each time that the upstream is about to send more."""
    tokens = chat.tokens()
    times = [time for time, _ in tokens]
    received = [0, *accumulate(len(text) for _, text in tokens)]
    for sent, time in enumerate(chat.departures[1:], 1):
        yield min(sent * EVENT_CHARS, len(chat.text)) - received[bisect_right(times, time)]
