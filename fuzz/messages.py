"""A bus message is `InvalidMessage`, or is something that can be sent on and read again."""

from functools import cache
from random import Random

from fuzz.mutation import JSON_WORDS, mutate_document
from gateway.bus.messages import InvalidMessage, decode, encode
from gateway.core.status import Status
from gateway.runtime.policy_record import record_of
from tests.support import chat, dialects
from tests.support.engine import buffered, policy

WORDS = [*JSON_WORDS, b"Infinity", b'"inf"']


@cache
def seeds() -> list[bytes]:
    rules = policy(
        "pii redact",
        "judged log",
        scorers={"judged": {"type": "refusal_judge"}},
        judges={"default": {"base_url": "http://judge.test/v1", "model": "m"}},
        record="masked",
    )
    run = buffered(rules, chat.completion(dialects.SENTENCE))
    job, status = run.jobs[0], Status(process="p", time=1, dropped={"full": 1})
    items = run.event, job, job.report(run.event.scores), status, record_of(rules)
    return [encode(item).body for item in items]


def mutate(data: bytes, random: Random) -> bytes:
    return mutate_document(data, random.choice(seeds()), random)


def check(data: bytes) -> None:
    try:
        item = decode(data)
    except InvalidMessage:
        return
    assert type(decode(encode(item).body)) is type(item)
