import random

import pytest

from gateway.scorers.base import OptionError
from gateway.scorers.pii import detected_types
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
        ("phone", "Try ({})", "020 7946 0321"),
        ("phone", "{} (24 hours)", "(02) 9374 4000"),
        ("phone", "{}", "06 41 27 93 58"),
        ("phone", "{}", "090-4412-8871"),
        ("phone", "{}", "0044 20 7946 0321"),
        ("phone", "{}", "(+44) 20 7946 0321"),
        ("phone", "{}", "(11) 96123-8842"),
        ("phone", "{} (mobile)", "612 408 775"),
        ("phone", "电话：{}，谢谢", "13844718826"),
        ("phone", "His number is {}.", "4156824471"),
        ("phone", "For reference: {}", "415-682-4471"),
        ("credit_card", "{}", fakes.with_check_digit("67594471882")),
        ("credit_card", "{}", fakes.with_check_digit("220044718826093157")),
        ("credit_card", "UATP {}", fakes.with_check_digit("12204471882609")),
        ("credit_card", "{}", "4111.1111.1111.1111"),
        ("ip_address", "{}", "6e40:4041:c617:e898:c11:40d2:c669:2eb4"),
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


def test_national_numbers_side_by_side_are_each_found():
    numbers = ["020 7946 0321", "0161 496 0734"]
    assert flagged(PII, " ".join(numbers)) == [("phone", number) for number in numbers]


@pytest.mark.parametrize(
    ("category", "name", "value"),
    [
        ("au_tfn", "TFN", "876 543 210"),
        ("br_cpf", "", "390.533.447-05"),
        ("ca_sin", "Social Insurance Number", "130692544"),
        ("cn_resident_id", "", "360426199101010071"),
        ("de_tax_id", "Steuer-ID", "36 574 261 809"),
        ("es_dni", "", "54362315K"),
        ("es_dni", "NIE", "X-2482300W"),
        ("fr_nir", "", "2 95 10 99 126 111 93"),
        ("in_aadhaar", "Aadhaar card", "2341 2341 2346"),
        ("in_pan", "PAN", "ACUPA7085R"),
        ("it_fiscal_code", "", "RCCMNL83S18D969H"),
        ("kr_rrn", "", "971013-1019901"),
        ("mx_curp", "", "BOXW310820HNERXN09"),
        ("nl_bsn", "BSN", "111222333"),
        ("pl_pesel", "PESEL", "44051401359"),
        ("se_personnummer", "personnummer", "880320-0016"),
        ("uk_nhs", "NHS number", "943 476 5919"),
        ("uk_nino", "", "AB 48 27 19 C"),
    ],
)
def test_national_ids(category, name, value):
    assert flagged(PII, f"{name}: {value}.") == [(category, value)]


def test_detected_types_lists_each_category_once():
    key = fakes.github_token(random.Random(0))
    text = f"{key} {VISA}, {VISA}, ana@example.com \ud800"
    assert detected_types(text) == ["credit_card", "github"]
    assert detected_types("") == []


@pytest.mark.parametrize(
    "text",
    [
        "PESEL 44051401358, and 44051401 359",
        "a total of 130692544, or sin(130692544)",
        "Order number 415-682-4471, INV-527-48-8811",
        "The answer is 4 782 969, and sales reached 4156824471",
        "mobile users: 1 250 300",
        "The draw was 03 11 24 35 41",
        "ISBN 0-306-40615-2, ZIP 02139-4307, bits 0100 1000 0110",
        "Call 1-800-799-SAFE",
        "GET /orders/4111111111111111",
        "Firefox/3.6.28.12 needs lib>=2.14.1.33",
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
    [
        "ana@example.com",
        "(212) 555-0142",
        "192.168.1.20",
        "2001:db8::1",
        "8.8.8.8",
        "000-12-3456",
        "1-800-273-8255",
        "john.doe@email.com",
        "+1 234 567 8900",
    ],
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


@pytest.mark.parametrize(
    ("text", "category"),
    [
        ("terms = [1, 6, 720, 4111111111111111]", None),
        ("VALUES (7, 4111111111111111)", "credit_card"),
        ("{'4470': {'en': 'Fen Mobile'},\n '4471825': {}}", None),
        ("{'plan': {'id': 2},\n 'mobile': '4471825'}", "phone"),
    ],
)
def test_a_number_in_a_table_of_constants_is_not_personal(text, category):
    assert [name for name, _ in flagged(PII, text)] == ([category] if category else [])
