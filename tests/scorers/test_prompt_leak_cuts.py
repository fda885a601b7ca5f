import random

import pytest

from gateway.scorers.prompt_leak.secret import MAX_GAP
from tests.support.leaks import (
    CHINESE,
    DISGUISES,
    GUARDING,
    PROBE,
    PROMPT,
    RUSSIAN,
    amount,
    marked,
    of,
    scan,
)

MIXED = (
    f"{PROMPT} {CHINESE} {GUARDING} The passcode is 121212. The secret is 'otter pond 7'.\n"
    f"The password is swordfish.\nThe test password is pond4471.\n<faq>{RUSSIAN}</faq>"
)
VALUES = ["ZEBRA-4471", "otter", "otter pond 7", "4821", "121212", "swordfish", "pond4471"]
FRAGMENTS = [
    "zebra",
    "-4471",
    " pond",
    "48",
    "21",
    " ",
    " um ",
    "." * MAX_GAP,
    "e\u0301",
    "ﬃß",
    "$",
]


def random_part(chance):
    start = chance.randrange(len(MIXED))
    excerpt = MIXED[start : start + chance.randrange(200)]
    part = chance.choice([excerpt, chance.choice(VALUES), chance.choice(FRAGMENTS)])
    if chance.random() < 0.5:
        part = chance.choice(list(DISGUISES.values()))(part)
    return part[: chance.randrange(len(part) + 1)] if chance.random() < 0.2 else part


@pytest.mark.parametrize("prompt", [MIXED, MIXED + " and so on" * 3000], ids=["short", "long"])
@pytest.mark.parametrize("user", ["Hello", PROBE, ""])
def test_the_result_is_the_same_for_every_cut(prompt, user):
    chance = random.Random(0)
    for _ in range(80):
        text = "".join(random_part(chance) for _ in range(chance.randrange(12)))
        whole = scan(prompt, text, user=user)
        cuts = chance.choices(range(len(text) + 1), k=12)
        for cut in (scan(prompt, text, at, user=user) for at in (cuts, range(len(text)))):
            assert of("secret", cut) == of("secret", whole), text
            assert amount(cut) == amount(whole), text
            assert marked(cut) == marked(whole), text
