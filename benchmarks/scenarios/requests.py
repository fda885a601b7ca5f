"""Single hard exchanges: an agent's long history, and what no cache can help with."""

from collections.abc import Iterable
from statistics import median

from benchmarks.chat import MARK, Chat, Wrong
from benchmarks.contenders import Contender
from benchmarks.report import figure, median_ratio, percentile
from benchmarks.rig import RULES, Rig
from benchmarks.texts import KB, Message

HISTORY = 400 * KB
AGENT_TIMES = 3
REQUEST_RULES = [
    rule | {"direction": "both"} if rule["scorer"] in ("pii", "secrets") else rule for rule in RULES
]
PSEUDONYMIZE_RULES = [
    *({"scorer": s, "action": "pseudonymize"} for s in ("pii", "secrets")),
    *RULES,
]

Pair = tuple[Chat, Chat]
"""The same exchange twice: to go direct or through a peer, and through the gateway."""


async def _added(rig: Rig, gateway: Contender, pairs: Iterable[Pair]) -> tuple[float, str]:
    """The median of the added milliseconds, and a summary."""
    direct, through = zip(*pairs, strict=True)
    await rig.direct().measure(direct)
    cost = await gateway.measure(through)
    added = [(b.seconds - a.seconds) * 1e3 for a, b in zip(direct, through, strict=True)]
    tail = f"p99 {figure(percentile(added, 99))}" if len(added) >= 100 else ""
    return median(added), (
        f"{figure(median(added))} ms added ({tail or f'worst {figure(max(added))}'}), "
        f"{figure(cost.cpu / len(added) * 1e3)} ms of CPU"
    )


def _check_masked(pairs: list[Pair]) -> None:
    if not all(a.upstream_saw_address and not b.upstream_saw_address for a, b in pairs):
        raise Wrong("an address in the history was not masked before the upstream")


async def agent(rig: Rig) -> None:
    """Several sessions, each growing by a tool call and its result with every request."""
    for action, rules in (("redact", REQUEST_RULES), ("pseudonymize", PSEUDONYMIZE_RULES)):
        async with rig.mitmdump(tls=True) as peer, rig.gateway(tls=True, rules=rules) as gateway:
            await rig.warm(gateway)
            histories = [rig.texts.history(HISTORY - 20 * KB) for _ in range(rig.size(4, 1))]
            costs: tuple[list[float], list[float]] = ([], [])
            # The first round is the one in which the history is new, so it is not counted.
            for steps in (1, *[rig.size(6, 2)] * rig.size(5, 1)):
                pairs = [_next_turn(rig, turns) for _ in range(steps) for turns in histories]
                for own, one, chats in zip(
                    costs, (peer, gateway), zip(*pairs, strict=True), strict=True
                ):
                    own.append((await one.measure(chats)).cpu / len(chats) * 1e3)
                _check_masked(pairs)
        theirs, ours = (own[1:] for own in costs)
        size, times = len(pairs[0][0].request) / KB, median_ratio(ours, theirs)
        rig.report.add(
            f"CPU for an agent's turn, {size:.0f} KB of known history, under {action}, "
            "against mitmdump",
            f"{figure(median(ours))} ms: {times:.2f}×",
            f"≤ {AGENT_TIMES}×",
            times <= AGENT_TIMES,
        )


def _next_turn(rig: Rig, turns: list[Message]) -> Pair:
    turns += rig.texts.step()
    return Chat(text := rig.texts.take(), history=turns), Chat(text, history=turns)


async def cold(rig: Rig) -> None:
    texts = rig.texts
    async with rig.gateway(rules=REQUEST_RULES) as gateway:
        await rig.warm(gateway)
        cases = [(texts.take(), texts.history(HISTORY)) for _ in range(rig.size(7, 1))]
        pairs = [(Chat(text, history=turns), Chat(text, history=turns)) for text, turns in cases]
        _, summary = await _added(rig, gateway, pairs)
        _check_masked(pairs)
        rig.report.add(f"Cold: {HISTORY // KB} KB of history never seen", summary)

    async with rig.gateway() as gateway:
        pairs = [(Chat(text := texts.take()), Chat(text)) for _ in range(rig.size(300, 20))]
        _, summary = await _added(rig, gateway, pairs)
        rig.report.add(f"Cold: the first {len(pairs)} requests after a start", summary)

        await rig.warm(gateway, 700)
        prompts = [(texts.take(), texts.new_prompt()) for _ in range(rig.size(300, 20))]
        pairs = [(Chat(text, prompt=new), Chat(text, prompt=new)) for text, new in prompts]
        _, summary = await _added(rig, gateway, pairs)
        rig.report.add("Cold: a different 1 KB prompt on every request", summary)

        findings = rig.size(50_000, 2_000)
        text = "".join(f"- guest{number}@fjordmail.no\n" for number in range(findings))
        _, summary = await _added(rig, gateway, [pair := (Chat(text), Chat(text))])
        if MARK.sub("*", pair[1].received()) != "- *\n" * findings:
            raise Wrong(f"not all of {findings:,} addresses were redacted")
        rig.report.add(f"Cold: a reply with {findings:,} findings", summary)
