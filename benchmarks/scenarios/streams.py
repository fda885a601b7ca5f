"""CPU for a stream event, over stock mitmdump: in each format, and with many streams at once."""

from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks.chat import EVENT_CHARS, EVENT_GAP, Chat, Wrong
from benchmarks.contenders import Contender
from benchmarks.formats import GeminiChat, ResponsesChat
from benchmarks.report import figure
from benchmarks.rig import RULES, Rig
from benchmarks.texts import ADDRESS, KB

FORMATS = {"OpenAI chat": Chat, "Responses": ResponsesChat, "Gemini": GeminiChat}
STREAMS, TIMES = 20, 1.3
CROWD, CROWD_GAP, CROWD_TIMES = 400, 0.02, 1.4
ROUNDS = 3

type _Make = Callable[..., Chat]


async def _compare(
    rig: Rig,
    measure: str,
    pair: tuple[Contender, Contender],
    make: _Make,
    target: float | None,
    streams: int = STREAMS,
    gap: float = EVENT_GAP,
) -> list[Chat]:
    """Add a row for mitmdump and the gateway, which take turns. Returns the gateway's chats."""
    mitmdump, gateway = pair
    warming = [make(rig.texts.take(), stream=True, gap=0) for _ in range(rig.size(40, 2))]
    planted = make(rig.texts.planted(), stream=True, gap=0)
    await mitmdump.measure(warming[::2], 4)
    await gateway.measure([*warming[1::2], planted], 4)
    planted.check_redacted()
    costs: dict[int, list[float]] = {0: [], 1: []}
    through = []
    for number in range(rig.size(ROUNDS, 1)):
        # A stream's cost includes its request, its connection and its stored event.
        texts = [rig.texts.take(rig.size(KB, 200)) for _ in range(streams)]
        for side in (1, 0) if number % 2 else (0, 1):
            chats = [make(text, stream=True, gap=gap) for text in texts]
            cost = await pair[side].measure(chats, streams, stagger=gap)
            costs[side].append(cost.cpu / (sum(map(len, texts)) / EVENT_CHARS) * 1e6)
            through += chats if side else []
    ratios = [own / stock for stock, own in zip(*costs.values(), strict=True)]
    rig.report.samples |= {f"{measure}: mitmdump": costs[0], f"{measure}: Scoregate": costs[1]}
    result = (
        f"{figure(median(costs[1]))} µs: {median(ratios):.2f}× "
        f"(rounds {min(ratios):.2f} to {max(ratios):.2f})"
    )
    verdict = (f"≤ {target}×", median(ratios) <= target) if target else ("", None)
    rig.report.add(f"{measure}, against mitmdump", result, *verdict)
    return through


async def formats(rig: Rig) -> None:
    async with rig.mitmdump(tls=True) as mitmdump, rig.gateway(tls=True) as gateway:
        await rig.warm(gateway)
        for name, make in FORMATS.items():
            await _compare(rig, f"CPU per stream event in {name}", (mitmdump, gateway), make, TIMES)


async def pseudonymized(rig: Rig) -> None:
    """The request holds an address, so the reply is also searched for its stand-in."""
    rules = [{"scorer": "pii", "action": "pseudonymize", "direction": "request"}, *RULES]
    make = partial(Chat, history=[{"role": "user", "content": f"My address is {ADDRESS}."}])
    async with rig.mitmdump(tls=True) as mitmdump, rig.gateway(tls=True, rules=rules) as gateway:
        measure = "CPU per stream event under `pseudonymize`"
        chats = await _compare(rig, measure, (mitmdump, gateway), make, None)
    if any(chat.upstream_saw_address for chat in chats):
        raise Wrong("an address was not replaced before the upstream")


async def crowd(rig: Rig) -> None:
    streams = rig.size(CROWD, 40)
    measure = f"CPU per event with {streams} streams at {1 / CROWD_GAP:.0f} events a second"
    async with rig.mitmdump(tls=True) as mitmdump, rig.gateway(tls=True) as gateway:
        await rig.warm(gateway)
        await _compare(rig, measure, (mitmdump, gateway), Chat, CROWD_TIMES, streams, CROWD_GAP)
