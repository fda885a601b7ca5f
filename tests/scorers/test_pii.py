import random

import pytest

from gateway.scorers.base import OptionError
from tests.support import fakes
from tests.support.scanning import flagged, make, scan

PII = make("pii")
VISA = "4111 1111 1111 1111"


@pytest.mark.parametrize(
    "frame", ["{}", "It is {}.", "**{}**", '{{"v": "{}"}}', r"a\n{}\nb", "号码{}。", "\0{}\ufffd"]
)
@pytest.mark.parametrize(
    ("category", "build"),
    [
        ("email", fakes.email),
        ("phone", fakes.phone),
        ("credit_card", fakes.card),
        ("us_ssn", fakes.ssn),
        ("iban", fakes.iban),
    ],
)
def test_a_value_is_found_exactly_wherever_it_stands(category, build, frame):
    rng = random.Random(0)
    for value in (build(rng) for _ in range(10)):
        assert flagged(PII, frame.format(value)) == [(category, value)]


@pytest.mark.parametrize(
    ("category", "frame", "value"),
    [
        ("email", "to='{}'", "seán.o'neill+shop@quillpost.net"),
        ("phone", "{} is open", "(415) 682-4471"),
        ("phone", "{} 24 hours a day", "+1 415 682 4471"),
        ("phone", "{} (24 hours)", "+44 20 7946 0321"),
        ("phone", "{} 2024", "+44 20 7946 0321"),
        ("phone", "Call {} 24 hours a day", "415-682-4471"),
        ("phone", "{}", "+49 (0)30 9018 2044"),
        ("phone", "{}", "415\u2011682\u20114471"),
        ("phone", "Desk: {}.", "415.682.4471 ext. 12"),
        ("phone", "Phone:\n{}", "020 7946 0321"),
        ("phone", '{{"mobileNumber": {}}}', "4156824471"),
        ("us_ssn", "{}", "123-45-6789"),
        ("us_ssn", "SSN {}", "527488811"),
        ("credit_card", "{}", VISA),
        ("credit_card", "{} 123", VISA),
        ("credit_card", "{} 12/29", VISA),
        ("credit_card", "In 2024 {}", VISA),
        ("credit_card", '{{"card": {}}}', "4111111111111111"),
        ("credit_card", "{}", "3782-822463-10005"),
        ("credit_card", "{}", "4222 2222 2222 2"),
        ("iban", "{} then", "GB82 WEST 1234 5698 7654 32"),
        ("iban", "{} from", "be68 5390 0754 7034"),
        ("ip_address", "from {}:443", "81.2.69.142"),
        ("ip_address", "[{}]", "2a02:8108:1a40::5c1"),
    ],
)
def test_ways_of_writing_a_value(category, frame, value):
    assert flagged(PII, frame.format(value)) == [(category, value)]


def test_values_side_by_side_are_each_found():
    assert flagged(PII, f"{VISA} {VISA}") == [("credit_card", VISA)] * 2
    assert flagged(PII, "415-682-4471 212-640-9913") == [
        ("phone", "415-682-4471"),
        ("phone", "212-640-9913"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "The card was charged at 1748503543012",
        '{"created": 1748503543, "id": 4156824471}',
        "4111 1111 1111 1112",
        "0.4111111111111111 and 4111111111111111.5",
        "https://social.test/status/4111111111111111",
        "GB82 WEST 1234 5698 7654 33",
        "ISBN 978-0-306-40615-7",
        "Call me on 2024-03-15 10:30",
        "a change of +12345.678901",
        "512 256 1024",
        "version 12.4.1.77, or 81.2.69.142.7",
        "git@github.com:org/repo and logo@2x.png",
        "postgres://app:pw@db.quillpost.net/shop",
    ],
)
def test_look_alikes_give_no_finding(text):
    assert scan(PII, text) == []


@pytest.mark.parametrize(
    "text",
    ["ana@example.com", "(212) 555-0142", "192.168.1.20", "2001:db8::1", "8.8.8.8", "000-12-3456"],
)
def test_placeholders_score_under_a_half(text):
    (finding,) = scan(PII, text)
    assert finding.value < 0.5


def test_categories_pick_detectors_and_patterns_add_to_them():
    scorer = make("pii", categories=["us_ssn"], patterns={"badge": r"B-\d{4}"})
    assert scorer.categories == {"us_ssn", "badge"}
    assert flagged(scorer, f"{VISA}, 123-45-6789, B-1234") == [
        ("us_ssn", "123-45-6789"),
        ("badge", "B-1234"),
    ]


@pytest.mark.parametrize(("name", "meant"), [("emial", "email"), ("card", "credit_card")])
def test_an_unknown_category_gets_a_suggestion(name, meant):
    with pytest.raises(OptionError, match=f"Did you mean '{meant}'") as caught:
        make("pii", categories=["iban", name])
    assert caught.value.key == ("categories", 1)


def test_an_allowed_value_survives_reformatting():
    scorer = make("pii", allow=["+44 20 7946 0321", {"regex": r".*@quillpost\.net"}])
    text = "Call +44-20-7946-0321, help@quillpost.net or help@quillpost.net.au"
    assert flagged(scorer, text) == [("email", "help@quillpost.net.au")]
