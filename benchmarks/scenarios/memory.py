"""Memory under many streams, over a long run, over reloads and in a flood, in fresh gateways."""

import asyncio
import copy
import json
import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median

from benchmarks.chat import Chat, Wrong
from benchmarks.client import Target
from benchmarks.contenders import PATIENCE
from benchmarks.rig import Rig
from benchmarks.scorers import PROMPT
from benchmarks.texts import KB
from benchmarks.usage import MB
from gateway.core.limits import Limits

STREAMS_MB = 300
SOAK_SAMPLES = "Resident memory over the long run, MB"
FLAT_MB = 5


async def streams(rig: Rig) -> None:
    """They are slow, since one worker cannot relay 100,000 events a second."""
    texts = [rig.texts.planted(rig.size(KB, 100)) for _ in range(rig.size(1000, 50))]
    chats = [Chat(text, stream=True, gap=0.25) for text in texts]
    async with rig.gateway() as gateway:
        await rig.warm(gateway)
        await gateway.measure(chats, len(chats), stagger=rig.size(5, 1))
        peak = gateway.memory(peak=True)
        await gateway.measure(buffered := [Chat(text) for text in texts], 4)
    if max(chat.arrivals[0][0] for chat in chats) > min(chat.ended for chat in chats):
        raise Wrong("the streams were never all open at once")
    for chat, whole in zip(chats, buffered, strict=True):
        chat.check_redacted()
        if chat.received() != whole.received():
            raise Wrong("a stream's text differs from the same reply, buffered")
    result, target = f"all correct, {peak:.0f} MB at peak", f"all correct, under {STREAMS_MB} MB"
    rig.report.add(f"{len(chats):,} open streams", result, target, peak < STREAMS_MB)


async def _twenty(rig: Rig, target: Target) -> None:
    """16 buffered (one with a new prompt, one redacted), 2 streamed and 2 aborted."""
    texts = rig.texts
    chats = [Chat(texts.take(), prompt=PROMPT if n else texts.new_prompt()) for n in range(15)]
    chats += [Chat(texts.take(100), stream=True, gap=0) for _ in range(2)]
    await target.run([*chats, planted := Chat(texts.planted())])
    for chat in chats:
        chat.check()
    planted.check_redacted()
    async with target.connect() as connection:
        await connection.send(chat := Chat(texts.take(), stream=True))
        await connection.receive(chat, only=2)
    async with target.connect() as connection:
        await connection.send(Chat(texts.take()), only=KB // 2)


async def soak(rig: Rig) -> None:
    """Flat: the median of the last tenth is within `FLAT_MB` of that of the third tenth."""
    samples, batches, lanes = rig.size(100, 10), rig.size(10, 1), rig.size(5, 1)
    resident = rig.report.samples[SOAK_SAMPLES] = []
    async with rig.gateway() as gateway:
        for _ in range(samples):
            for _ in range(batches):
                await asyncio.gather(*(_twenty(rig, gateway.target) for _ in range(lanes)))
            resident.append(gateway.memory())
        await gateway.settle()
    tenth = samples // 10
    warm, last = median(resident[2 * tenth : 3 * tenth]), median(resident[-tenth:])
    rig.report.add(
        f"{samples * batches * lanes * 20:,} exchanges, a tenth aborted",
        f"{warm:.1f} MB in the third tenth, {last:.1f} MB in the last",
        f"flat: grows ≤ {FLAT_MB} MB",
        last - warm <= FLAT_MB,
    )


async def _reload(folder: Path, notice: str) -> None:
    """Change the policy's file, and wait until the gateway says that it has loaded it."""
    policy, log = folder / "policy.yaml", folder / "output.log"
    with log.open("rb") as output:
        output.seek(0, os.SEEK_END)
        policy.write_text(json.dumps(json.loads(policy.read_text()) | {"notice": notice}))
        said, deadline = b"", time.monotonic() + PATIENCE
        while b"policy reloaded" not in (said := said[-100:] + output.read()):
            if time.monotonic() > deadline:
                raise Wrong("a changed policy was not reloaded")
            await asyncio.sleep(0.02)


async def reloads(rig: Rig) -> None:
    """The store's page cache fills under any load, so a twin that never reloads gets the same."""
    count, folder, texts = rig.size(100, 10), rig.folder("reloads"), rig.texts
    prompts = [texts.new_prompt(20 * KB) for _ in range(rig.size(5, 2))]
    history, resident = texts.history(20 * KB), list[tuple[float, float]]()

    async def load(*targets: Target) -> None:
        while len(resident) < count:
            text, planted = texts.take(), texts.planted(200)
            for target in targets:
                chats = [Chat(text, prompt=prompt, history=history) for prompt in prompts]
                await target.run([*chats, streamed := Chat(planted, stream=True, gap=0)])
                for chat in chats:
                    chat.check()
                streamed.check_redacted()

    async with (
        rig.gateway(tls=True, folder=folder) as gateway,
        rig.gateway(tls=True) as twin,
        asyncio.TaskGroup() as group,
    ):
        group.create_task(load(gateway.target, twin.target))
        for number in range(count):
            await _reload(folder, f"Blocked by policy {number}.")
            resident.append((gateway.memory(), twin.memory()))
    tenth = count // 10
    grown, by_load = (
        median(own[-tenth:]) - median(own[2 * tenth : 3 * tenth])
        for own in zip(*resident, strict=True)
    )
    rig.report.add(
        f"Memory over {count} policy reloads under load, from the third tenth to the last",
        f"{grown:+.1f} MB, against {by_load:+.1f} MB with no reloads",
        f"flat: reloads add ≤ {FLAT_MB} MB",
        grown - by_load <= FLAT_MB,
    )


async def _flood_one(target: Target, chat: Chat) -> str:
    """Reads while it sends, since a refusal may come before the body is through."""
    async with target.connect() as connection:
        sending = asyncio.create_task(connection.send(chat))
        with suppress(OSError, asyncio.IncompleteReadError):
            await connection.receive(chat)
        sending.cancel()
        await asyncio.gather(sending, return_exceptions=True)
    if chat.status == 200:
        chat.check()
    if chat.status == 503 and b"\r\nretry-after:" not in chat.head.lower():
        return "503 without Retry-After"
    return str(chat.status or "no answer")


async def flood(rig: Rig) -> None:
    count, size = rig.size(200, 40), rig.size(30, 3)
    budget = rig.size(Limits().memory_bytes, Limits().memory_bytes // 10)
    text = rig.texts.take(size * MB).encode()[: size * MB].decode(errors="ignore")
    model = Chat(rig.texts.take(), history=[{"role": "user", "content": text}])
    # They share one body, and so one ticket, which has to outlast the first of them to end.
    chats = [copy.copy(model) for _ in range(count)]
    for number, chat in enumerate(chats):
        chat.ticket, chat.arrivals = -number, []
    rig.upstream.expected[model.ticket] = model
    async with rig.gateway(limits={"memory_bytes": budget}) as gateway:
        await rig.warm(gateway)
        idle = gateway.memory()
        answers = Counter(await asyncio.gather(*(_flood_one(gateway.target, c) for c in chats)))
        await gateway.target.run([after := Chat(rig.texts.planted())])
        after.check_redacted()
        peak = gateway.memory(peak=True)
    del rig.upstream.expected[model.ticket]
    measure, most = f"{count} requests of {size} MB at once", idle + budget / MB
    target = f"≤ {most:.0f} MB: {idle:.0f} idle and {budget / MB:.0f} of budget"
    rig.report.add(f"{measure}: memory", f"{peak:.0f} MB at peak", target, peak <= most)
    result = ", ".join(f"{number} got {answer}" for answer, number in sorted(answers.items()))
    met = set(answers) == {"200", "503"}
    rig.report.add(f"{measure}: answers", result, "some are served; the excess gets 503", met)
