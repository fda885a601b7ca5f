import asyncio

from gateway.bus.transport import Priority
from gateway.scorers.quota import urgent
from gateway.worker.quota import SharedSemaphore
from tests.bus.helpers import eventually

HELD, URGENT, BACKGROUND = Priority


async def test_an_urgent_ticket_passes_those_that_wait_but_not_one_that_is_held(open_bus):
    lease = open_bus().transport.lease_slots
    assert await lease("j", "a", {"a1": BACKGROUND, "a2": BACKGROUND}, 1) == ["a1"]
    assert await lease("j", "b", {"b1": URGENT}, 1) == []
    assert await lease("other", "c", {"c1": BACKGROUND}, 1) == ["c1"]
    assert await lease("j", "a", {"a2": BACKGROUND}, 1) == []
    assert await lease("j", "b", {"b1": URGENT}, 1) == ["b1"]


async def test_a_busy_worker_cannot_keep_a_slot_from_one_that_has_waited(open_bus):
    lease = open_bus().transport.lease_slots
    await lease("j", "a", {"a1": BACKGROUND}, 1)
    await lease("j", "b", {"b1": BACKGROUND}, 1)
    await asyncio.sleep(0.005)
    assert await lease("j", "a", {"a2": BACKGROUND}, 1) == []
    assert await lease("j", "b", {"b1": BACKGROUND}, 1) == ["b1"]


async def test_a_dead_workers_slot_comes_free(open_bus):
    await open_bus(lease_seconds=0.05).transport.lease_slots("j", "a", {"a1": HELD}, 1)
    lease = open_bus().transport.lease_slots
    assert await eventually(lambda: lease("j", "b", {"b1": BACKGROUND}, 1)) == ["b1"]


async def test_a_renewed_slot_outlasts_its_first_lease(open_bus):
    await open_bus(lease_seconds=0.01).transport.lease_slots("j", "a", {"a1": HELD}, 1)
    lease = open_bus(lease_seconds=600).transport.lease_slots
    await lease("j", "a", {"a1": HELD}, 1)
    await asyncio.sleep(0.02)
    assert await lease("j", "b", {"b1": URGENT}, 1) == []


def watched_semaphore(bus):
    """A semaphore that renews often, though its leases are long, and what it has told the bus."""
    bus.limits = bus.limits.model_copy(update={"lease_seconds": 0.03})
    lease, told = bus.transport.lease_slots, []

    async def recording(name, owner, tickets, limit):
        held = await lease(name, owner, tickets, limit)
        told.append(list(tickets.values()))
        return held

    bus.transport.lease_slots = recording
    return SharedSemaphore(bus, "j"), told


async def test_a_call_renews_its_slot_and_a_waiting_job_is_next(open_bus):
    first, first_told = watched_semaphore(open_bus(lease_seconds=600))
    second, second_told = watched_semaphore(open_bus(lease_seconds=600))
    order = []

    async def call(semaphore, name):
        urgent.set(name == "waiting")
        async with semaphore.take(1):
            order.append(name)

    async with first.take(1):
        await eventually(lambda: first_told.count([HELD]) >= 3)
        named = ((first, "background"), (first, "cancelled"), (second, "waiting"))
        calls = [asyncio.create_task(call(*pair)) for pair in named]
        await eventually(lambda: [HELD, BACKGROUND, BACKGROUND] in first_told and second_told)
        calls.pop(1).cancel()
        assert order == []
    await asyncio.gather(*calls)
    await asyncio.gather(first.syncing, second.syncing)
    assert order == ["waiting", "background"]
    assert await open_bus().transport.lease_slots("j", "c", {"c1": BACKGROUND}, 1) == ["c1"]
