import asyncio

from gateway.bus.transport import Rank
from gateway.scorers.quota import urgent
from gateway.worker.semaphore import SharedTurns
from tests.bus.helpers import eventually

HELD, URGENT, BACKGROUND = Rank


async def test_an_urgent_ticket_passes_those_that_wait_but_not_one_that_is_held(open_bus):
    turns = open_bus().transport.turns
    assert await turns("j", "a", {"a1": BACKGROUND, "a2": BACKGROUND}, 1) == ["a1"]
    assert await turns("j", "b", {"b1": URGENT}, 1) == []
    assert await turns("other", "c", {"c1": BACKGROUND}, 1) == ["c1"]
    assert await turns("j", "a", {"a2": BACKGROUND}, 1) == []
    assert await turns("j", "b", {"b1": URGENT}, 1) == ["b1"]


async def test_a_busy_worker_cannot_keep_a_turn_from_one_that_has_waited(open_bus):
    turns = open_bus().transport.turns
    await turns("j", "a", {"a1": BACKGROUND}, 1)
    await turns("j", "b", {"b1": BACKGROUND}, 1)
    await asyncio.sleep(0.005)
    assert await turns("j", "a", {"a2": BACKGROUND}, 1) == []
    assert await turns("j", "b", {"b1": BACKGROUND}, 1) == ["b1"]


async def test_a_dead_workers_turn_comes_free(open_bus):
    await open_bus(lease=0.05).transport.turns("j", "a", {"a1": HELD}, 1)
    turns = open_bus().transport.turns
    assert await eventually(lambda: turns("j", "b", {"b1": BACKGROUND}, 1)) == ["b1"]


async def test_a_call_keeps_its_turn_past_the_lease_and_a_waiting_job_is_next(open_bus):
    first, second = (SharedTurns(open_bus(lease=1), "j") for _ in range(2))
    order = []

    async def call(turns, name):
        urgent.set(name == "waiting")
        async with turns.take(1):
            order.append(name)

    async with first.take(1):
        named = ((first, "background"), (first, "cancelled"), (second, "waiting"))
        calls = [asyncio.create_task(call(*pair)) for pair in named]
        await asyncio.sleep(1.5)
        calls.pop(1).cancel()
        assert order == []
    await asyncio.gather(*calls)
    await asyncio.gather(first.syncing, second.syncing)
    assert order == ["waiting", "background"]
    assert await open_bus().transport.turns("j", "c", {"c1": BACKGROUND}, 1) == ["c1"]
