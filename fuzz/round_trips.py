"""Under `pseudonymize`, a model that repeats what it was shown gives the app its own text back.

An input is a byte that picks the reply's shape, a byte that picks the policy, and a text.
"""

import json
from random import Random

from fuzz.replies import check_ending, head
from tests.support import chat, shapes
from tests.support.dialects import EMAIL
from tests.support.engine import Run, policy

_MARKED = {"type": "regex", "patterns": {"code": "«[^»]{1,60}»", "email": "<[^<>]{1,60}>"}}
POLICIES = [
    policy("marked pseudonymize", scorers={"marked": _MARKED}),
    policy("pii pseudonymize", "secrets pseudonymize"),
]
# The Responses API signs its reasoning, and signed text keeps its stand-ins.
SHAPES = [shape for shape in shapes.PAUSED + shapes.ODD if shape is not shapes.responses_reasoning]
_TEXTS = [
    f'So «a "b"\\» and <c d>, then «é» to {EMAIL}.',
    f'{{"to": "{EMAIL}", "card": 4539578763621486, "note": "«a\\nb»"}}',
    f"DB_PASSWORD=t7#Kq92vLmXw\nhttps://a.test/?to={EMAIL}&b=<1> My name is Ann Lee.",
]
WORDS = [
    word.encode()
    for word in (
        *("«", "»", "<", ">", "«a»", EMAIL, EMAIL.upper(), "4539578763621486", "t7#Kq92vLmXw"),
        *("VEIL_", "veil_", "_", "%40", "&amp;", "\\u0040", "\\n", '"', "\\", "😀", "\u200b", "!["),
    )
]
_LONGEST = 400


def seeds() -> list[bytes]:
    return [
        head(number, number) + _TEXTS[number % len(_TEXTS)].encode()
        for number in range(len(SHAPES))
    ]


def mutate(data: bytes, random: Random) -> bytes:
    at = random.randint(min(2, len(data)), len(data))
    return data[:at] + random.choice(WORDS) + data[at + random.choice([0, 0, 1, 5]) :]


def check(data: bytes) -> None:
    if len(data) < 3:
        return
    build, rules = SHAPES[(data[0] - 32) % len(SHAPES)], POLICIES[data[1] % len(POLICIES)]
    # The words in front keep a stream from looking cumulative.
    text, random = "So " + data[2:_LONGEST].decode(errors="ignore"), Random(data)
    shown = json.loads(Run(rules, chat.request(note=text)).forwarded)["note"]
    shape = build([shown[:3], *chat.recut(shown[3:], random, 12)])
    chunks = chat.recut(b"".join(shape.chunks), random, 300)
    run = shape._replace(request=shape.request | {"note": text}, chunks=chunks).run(rules)
    check_ending(run)
    # A stand-in in an image's address stays there on purpose, and the event has to say so.
    if not any("address of an image" in note for note in run.event.notes):
        assert shape.text(run.body) == text, (text, shown, shape.text(run.body))
