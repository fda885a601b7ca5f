import asyncio
import json
from itertools import permutations

import pytest

from gateway.bus import dead
from gateway.bus.messages import decode, encode
from gateway.bus.transport import DEAD, EVENTS, BusMessage, job_stream
from gateway.cli import main
from gateway.console.store.sqlite import SqliteStore
from gateway.core.reply import Piece, Reply
from tests.bus.helpers import event, eventually, job, report, running, take

IMAGE = Reply((Piece("0", "", media="image", data=b"picture"),))


async def bury(bus, item):
    await bus.send([message := encode(item)])
    await bus.set_aside((await take(bus, message.stream))[0], "it failed", item)


@pytest.fixture
def command(tmp_path, redis_url, capsys):
    rules = [{"scorer": "secrets", "action": "log"}]
    policy = tmp_path / "policy.yaml"
    policy.write_text(json.dumps({"version": 1, "rules": rules, "redis_url": redis_url}))

    async def run(*arguments):
        capsys.readouterr()
        flags = ["--config", str(policy), "--data-dir", str(tmp_path)]
        code = await asyncio.to_thread(main, ["dead", *arguments, *flags])
        return code, "".join(capsys.readouterr())

    return run


async def test_a_waiting_job_is_retried_in_the_background_and_keeps_its_letters_id(open_bus):
    bus = open_bus()
    for _ in range(2):  # It was delivered twice.
        await bury(bus, job(reply_to="replies:gone", expires=1))
    (letter,) = await dead.letters(bus.transport)
    assert await dead.retry(bus.transport, letter) is None
    assert await dead.letters(bus.transport) == []
    (delivery,) = await bus.transport.receive(job_stream("default"), 5)
    assert decode(delivery.body) == job(id="j1+retried")
    await bus.set_aside(delivery, "again", decode(delivery.body))
    assert [again.id for again in await dead.letters(bus.transport)] == [letter.id]


@pytest.mark.parametrize(
    ("fields", "why"),
    [({"raw": True}, "raw job"), ({"reply": IMAGE}, "media"), ({"media": {"0": "ref"}}, "media")],
)
async def test_nothing_unmasked_is_kept(open_bus, command, fields, why):
    await bury(bus := open_bus(), job(**fields))
    code, output = await command("retry", "--all")
    assert code == 1 and "cannot be retried" in output and why in output
    assert (await take(bus, DEAD))[0].body.endswith(b"}\n")


async def test_the_command_shows_no_text_and_acts_only_on_what_is_named(open_bus, command):
    bus = open_bus()
    await bury(bus, job())
    await bus.send([BusMessage(EVENTS, b"the moon, damaged"), BusMessage(DEAD, b"the moon")])
    await bus.set_aside((await take(bus, EVENTS))[0], "unreadable")
    _, output = await command("list")
    assert "misinfo on event e1  it failed" in output and "moon" not in output
    first, _, third = (line.split()[0] for line in output.splitlines())
    for mistake in (["drop"], ["drop", first, "--all"], ["drop", first, "unknown"]):
        assert (await command(*mistake))[0] == 2
    code, output = await command("retry", third, "--json")
    assert (code, json.loads(output)) == (0, {"id": third, "result": "retried", "error": None})
    assert (await take(bus, EVENTS))[0].body == b"the moon, damaged"
    assert (await command("drop", "--all"))[1].count("dropped") == 2
    assert await command("list") == (0, "There are no dead letters.\n")


async def test_a_letter_stays_if_its_queue_is_full(open_bus):
    bus = open_bus(queue_messages=1)
    await bury(bus, job())
    await bus.send([encode(job(id="j2"))])
    (letter,) = await dead.letters(bus.transport)
    assert await dead.retry(bus.transport, letter) == "its queue is full"
    assert await dead.letters(bus.transport) == [letter]


async def test_the_oldest_letters_go_by_number_and_by_age(open_bus, monkeypatch):
    monkeypatch.setattr("gateway.bus.bus.TIDY_INTERVAL", 0.01)
    bus = open_bus(dead_letters=60)
    await bus.send([BusMessage(DEAD, b"{}\n%d" % number) for number in range(300)])

    async def left():
        return [int(letter.body) for letter in await dead.letters(bus.transport)]

    async def trimmed():
        return await left() == list(range(240, 300))

    async with running(bus.tidy):
        await eventually(trimmed)
    await eventually(lambda: bus.transport.trim(DEAD, 60, 0.001))
    assert (await left(), await bus.transport.backlog()) == ([], {})


async def test_a_retried_score_replaces_the_null_once_in_any_order(tmp_path):
    items = (event(pending=("misinfo",)), job().failed("down"), report("j1+retried"))
    for number, order in enumerate(permutations(items)):
        store = SqliteStore(tmp_path / str(number))
        changes = [change for item in order * 2 for change in await store.add([item])]
        store.close()
        assert (changes[-1].event.scores, changes[-1].event.pending) == (report().scores, ())


async def test_a_retry_adds_nothing_to_a_job_that_also_succeeded(tmp_path):
    store = SqliteStore(tmp_path)
    await store.add([event(pending=("misinfo",)), report()])
    assert await store.add([report("j1+retried")]) == []
    store.close()
