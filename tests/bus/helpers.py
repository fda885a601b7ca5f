"""Sample messages, and fixtures that run a test on both buses."""

import asyncio
import inspect
from contextlib import asynccontextmanager, nullcontext
from functools import partial

import pytest

from gateway.bus.bus import Bus
from gateway.core.conversation import Conversation, Turn
from gateway.core.event import Event, Job, Report
from gateway.core.limits import Limits
from gateway.core.reply import Piece, Reply
from gateway.core.score import Score
from gateway.scorers.base import BuildContext
from gateway.scorers.judging.settings import JudgeSettings
from gateway.scorers.registry import build
from tests.support.redis import RedisCluster, RedisSentinels, RedisServer

LIKERT = {"type": "likert", "scale": "misinformation"}
REPLY = Reply((Piece("0", "The moon is cheese."),), Conversation((Turn("user", "The moon?"),)))


def event(id="e1", **fields):
    return Event(id=id, **{"time": "2030-01-01T00:00:00.000000+00:00", **fields})


def job(configured=None, id="j1", **fields):
    scorer = {"scorer": "misinfo", "queue": "default", "spec": LIKERT, "fingerprint": "f"}
    if configured:
        scorer = {
            "scorer": configured.name,
            "queue": configured.scorer.queue,
            "spec": configured.spec,
            "fingerprint": configured.fingerprint,
        }
    return Job(id=id, **{"event_id": "e1", "reply": REPLY, **scorer, **fields})


def report(job_id="j1", **fields):
    scores = (Score(value=0.75, scorer="misinfo"),)
    return Report(job_id=job_id, event_id="e1", scorer="misinfo", scores=scores, **fields)


def build_context(**judges):
    return BuildContext(
        {name: JudgeSettings(base_url=j.url, model="m") for name, j in judges.items()}
    )


def likert(context, name="misinfo", judge="default"):
    return build(name, {**LIKERT, "judge": judge}, context)


async def eventually(check):
    """The first truthy result. The deadline only stops a broken test from hanging."""
    async with asyncio.timeout(30):
        while True:
            result = check()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.01)


async def take(bus, stream, count=1):
    taken = []
    while len(taken) < count:
        taken += await eventually(partial(bus.transport.receive, stream, count - len(taken)))
    return taken


@asynccontextmanager
async def running(start):
    """Run `start(stopping)` in the background, and stop it properly."""
    stopping = asyncio.Event()
    task = asyncio.create_task(start(stopping))
    try:
        yield
    finally:
        stopping.set()
        await task


@pytest.fixture(params=["embedded", "redis"])
def redis_url(request):
    if request.param == "embedded":
        yield None
    else:
        with RedisServer() as server:
            yield server.url


@pytest.fixture(scope="module", params=["embedded", "redis", "sentinel", "cluster"])
def backend(request):
    """Servers that a module's tests share, since a cluster takes seconds to form."""
    kinds = {"redis": RedisServer, "sentinel": RedisSentinels, "cluster": RedisCluster}
    with kinds.get(request.param, nullcontext)() as servers:
        yield servers


@pytest.fixture
def every_url(backend):
    """As `redis_url`, with Sentinel and a cluster too."""
    if backend:
        backend.flush()
    return backend and backend.url


@pytest.fixture
async def open_bus(tmp_path, redis_url):
    """Each call gives another connection to the same bus, as another process would have."""
    opened = []

    def connect(**limits):
        # Not validated, so that a lease can be shorter than a policy may set.
        opened.append(Bus(tmp_path, redis_url, Limits.model_construct(**limits)))
        return opened[-1]

    yield connect
    for bus in opened:
        await bus.close()
