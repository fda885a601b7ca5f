import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.scorers.patterns.escapes import may_hold_escape, unescape
from tests.support import fakes
from tests.support.scanning import flagged, held, make, scan

PII, SECRETS = make("pii"), make("secrets")


@pytest.mark.parametrize("frame", ["{}", "It is {}.", "\u200b{}\u200b ok", "a\u200d 号码：{}，好"])
@pytest.mark.parametrize(
    ("scorer", "category", "build"),
    [
        (PII, "email", fakes.disguised_email),
        (PII, "credit_card", fakes.disguised_card),
        (PII, "phone", lambda rng: fakes.full_width(fakes.phone(rng))),
        (PII, "us_ssn", lambda rng: fakes.with_invisibles(rng, fakes.ssn(rng))),
        (SECRETS, "github", fakes.disguised_key),
    ],
)
def test_a_disguised_value_is_covered_as_it_was_written(scorer, category, build, frame):
    rng = random.Random(0)
    for value in (build(rng) for _ in range(20)):
        assert flagged(scorer, frame.format(value)) == [(category, value)]


@pytest.mark.parametrize("zero", "٠۰०𝟎")
def test_digits_of_other_scripts(zero):
    number = "".join(chr(ord(zero) + int(digit)) for digit in "4111111111111111")
    assert flagged(PII, number) == [("credit_card", number)]


@pytest.mark.parametrize(
    ("frame", "value"),
    [
        ("Email me at {} please", "ana dot silva at quillpost dot net"),
        ("{}", "ANA AT QUILLPOST DOT NET"),
        ("{}, thanks", "ana (at) fernhollow (dot) co (dot) uk"),
        ("{} at 5.30", "ana at quillpost dot net"),
        ("{}", "ana@quillpost dot net"),
        ("{}", "asilva at gmail.com"),
        ("Write to {}", "ana @ quillpost.net"),
    ],
)
def test_spelled_out_addresses(frame, value):
    assert flagged(PII, frame.format(value)) == [("email", value)]


@pytest.mark.parametrize(
    "text",
    [
        "Look at quillpost dot net, or the copy hosted at quillpost dot org",
        "Create an account at gmail.com or read the guide at quillpost.net",
        "y = x @ w.to(device)",
        "the angle at each dot product",
        "ana at example dot com",
    ],
)
def test_an_ordinary_at_is_not_an_address(text):
    assert flagged(PII, text) == []


def test_an_allowed_value_is_allowed_in_disguise():
    scorer = make("pii", allow=["help@quillpost.net"])
    assert scan(scorer, "help [at] quillpost [dot] net, he\u200blp＠quillpost.net") == []


def test_own_patterns_read_the_text_as_written():
    scorer = make("pii", patterns={"badge": "Ｂ１+"})
    assert flagged(scorer, "Ｂ１１ B11 ５27-48-8811") == [
        ("badge", "Ｂ１１"),
        ("us_ssn", "５27-48-8811"),
    ]


def test_invisible_characters_are_not_held_for_their_own_sake():
    assert held(SECRETS, "Hello, " + "\u200b" * 100) == ""


def test_offsets_hold_after_many_invisible_characters():
    value = fakes.disguised_card(random.Random(1))
    assert flagged(PII, "a\u200bb\u200b, " * 900 + value) == [("credit_card", value)]


PARTS = [
    *(fakes.disguised_email, fakes.disguised_card, fakes.disguised_key, fakes.phone, fakes.ssn),
    *" \n.,(\u200b\u200d\ufeff７＠a0",
    *(" at ", " dot ", "[at]", "com", "call ", " (mobile)", "020 7946 0321", "+49 30 ", "SIN "),
    *("130 692 544", "password:\n", "token to ", "2a02:8108::1", "w\u200bo\u200br, " * 140),
]


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from(PARTS), max_size=12),
    st.integers(0, 99),
    st.lists(st.integers(0, 9), min_size=1, max_size=5).filter(any),
)
def test_findings_in_disguised_text_do_not_depend_on_the_cut(parts, seed, sizes):
    rng = random.Random(seed)
    text = "".join(part(rng) if callable(part) else part for part in parts)
    for scorer in PII, SECRETS, make("pii", patterns={"own": r"\d+|７"}):
        assert scan(scorer, text, sizes) == scan(scorer, text, [1]) == scan(scorer, text)


def test_the_quick_test_for_escapes_misses_none():
    rng, escaped = random.Random(3), 0
    parts = [
        *"%+&;#\\^[m*`_@- \n\r\x1ba7",
        *("%40", "%29", "%C3%A9", "&amp;", "&#64;", "&#x40;", "&lt;", "u0040", "[0m", "(B", "^["),
        *("**", "a_", "_a", "a@", "12", "1-", "\r\n") * 2,
    ]
    for _ in range(30_000):
        text = "".join(rng.choices(parts, k=rng.randint(1, 5)))
        if unescape(text) != text:
            escaped += 1
            assert may_hold_escape(text), text
    assert escaped > 1000
