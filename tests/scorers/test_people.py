"""The optional categories of `pii`. The examples are model-labelled; «» marks each value."""

import json
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gateway
from gateway.policy.loading import load
from gateway.scorers.masking import Masker
from gateway.scorers.pii.people import CATEGORIES
from tests.support import chat
from tests.support.engine import Run, stream
from tests.support.scanning import flagged, held, make, scan

PEOPLE = make("pii", categories=CATEGORIES)

MARKED = {
    "person": [
        '{"first_name": "«Odalys»", "lastName": "«Brandt-Okoye»"}',
        '{"name": "«Dana Reyes»"}',
        '"full_name": "«Robert "Bobby" Lindqvist»", "plan": "Gold"',  # With escapes decoded.
        '{"name": "«Tendai Moyo»", "email": "t@example.com"}',
        '{"customers": [{"name": "«Tendai Moyo»"}, {"name": "«Ikram Sow»"}]}',
        '{"name": {"first": "«Tendai»", "last": "«Moyo»"}}',
        '{"guest_names": ["«Tendai Moyo»", "«Ikram Sow»"]}',
        '{"full_name": "«Jos\\u00e9 Garc\\u00eda»"}',
        '{"full_name": "«REYES, DANA M.»", "plan": "Gold"}',
        '{"body": "{\\"customer_name\\": \\"«Ikram Sow»\\", \\"n\\": 1}"}',
        "{'surname': '«O'Neill»', 'n': 2}",
        '{"name": "«Dana Reyes»", "company": "Acme"}',
        "patient:\n  name: «Ikram Sow»\n  ward: 4\n",
        "<customer><name>«Ikram Sow»</name></customer>",
        '<row firstName="«Ikram»" total="4"/>',
        '<field name="last_name">«Sow»</field>',
        'id,name,email\n1,«Ikram Sow»,a@example.com\n2,"«Moyo, Tendai»",b@example.com\n\nDone.',
        "name\tage\r\n«Ikram Sow»\t41\r\n",
        '{"csv":"name,age\\n«Ikram Sow»,41\\n«Tendai Moyo»,30"}',
        "| First Name | Job Title |\n|---|---|\n| «Ikram» | Head Chef |\n",
        "| Field | Value |\n|---|---|\n| Full name | «Ikram Sow» |\n| Eye Colour | Grey |",
        "- **Patient Name:** «Ludwig van der Berg»\n- **Ward:** 4",
        "Name: «Dana Reyes», Age: 41",
        '{"id": 1, "name": "«Zofia Kowalska»", "emergency_contact": "«Pim Vos»"}',
        "<person>\n <name>\n  «Ikram Sow»\n </name>\n</person>",
        "guest_names:\n  - «Pim Vos»\n  - «Ikram Sow»\nroom: Blue Suite",
        "first_name: «ikram»\n",
        "Cardholder: «Dana Reyes»",
        "姓名：«王小明»\n",
        "Hello, my name is «Ikram Sow» and I need help.",
        "Please ask Dr. «Okonkwo». She knows.",
        "Kind regards,\n«Tendai Moyo»\nSales",
        "I, «Ikram Sow», agree.",
        "Hi «Dana», it shipped.",
        "Dear «Dana», it shipped.",
        "Dear Ms. «Okonkwo», it shipped.",
        "Mr. «Vos» has an appointment at nine, and Mrs. «Sow» cancelled hers.",
        "Dr. «Okonkwo» will see you at nine.",
        "It belongs to Mrs. «Ikram Sow».",
        "I'm «Dana», a nurse.",
    ],
    "address": [
        '"address": "«Flat 2, "The Maltings", Leeds»", "plan": "Gold"',
        "my address is «77 birch lane, dover, de 19901»",
        '{"address": "«Flat 2, 9 Mill Wynd, Yarm»"}',
        '{"address": {"line1": "«9 Mill Wynd»", "city": "«Yarm»", "zip": "«02139»"}}',
        '{"to": {"zip": "«02139»"}, "state": "Open"}',
        "Shipping address:\n«9 Mill Wynd\nYarm\nTS15 9AF»\n\nThanks",
        "address: |\n  «9 Mill Wynd\n  Yarm»\nphone: none",
        'id,address\n1,"«9 Mill Wynd, Yarm»"\n',
        "Send it to «4410 N. Alder Ave, Apt 3B, Tacoma, WA 98407» by Friday.",
        "We are at «17 Harcourt Road, Sheffield S10 1DH». Ring twice.",
        "Sie wohnt in der «Lindenstraße 14, 10969 Berlin».",
        "Écrivez au «8 rue des Tanneurs, 67000 Strasbourg».",
        "It is on «Via Mazzini 31, 40138 Bologna» now.",
        "Use «PO Box 771, Helena, MT 59624».",
        "Ship to «17 Harcourt Road», Dana will sign.",
        "Address: «9 Mill Wynd, Yarm»\nThanks",
        "Bitte an «Am Mühlbach 3, 79114 Freiburg» senden.",
        "GET /map?q=«17%20Harcourt%20Road»",
        "i live at «52 birch street» now",
        "«12 Elm Dr Springfield, IL 62704»",
        "Pim Vos\n«Oude Vest 12\n2312 XR Leiden\nNetherlands»\n\nThanks",
        "«Lindenstraße 14\nD-10969 Berlin\nGermany»",
        "A cím: «Petőfi Sándor utca 9, 1052 Budapest».",
        "It goes to «Jalan Kemang Raya No. 8, Jakarta 12730» today.",
        "Write to «Travessa do Carmo 4, 1200-095 Lisboa».",
        "«Apt. 4, Solbakkestien 6, 4000 Roskilde»",
        "«17 Harcourt Road\nSheffield\nUnited Kingdom»\nRing twice.",
        "«8 rue des Tanneurs Apt. 12, Colmar»",
        "«14 rue des tanneurs, 67000 Strasbourg»",
        "The flat is on the corner of «Alder Street and 9th Avenue».",
    ],
    "date_of_birth": [
        "The patient (b. «1962-08-30») is stable.",
        '{"dob": "«1984-07-03»", "order_date": "2024-01-05"}',
        '{"birthDate": "«1984-07-03T00:00:00Z»"}',
        '{"dob": {"year": «1984», "month": «7»}}',
        "<DateOfBirth>«03/07/1984»</DateOfBirth>",
        "Date of birth (DD/MM/YYYY): «03.07.1984»",
        "id;dob;joined\n7;«19840703»;2020-01-01\n",
        "She was born on «3rd of July 1984» and joined on 1 May 2020.",
        "He was born in Leeds on «July 3, 1984».",
        "My birthday is «March 9».",
        "You gave «6 June 1988» as your date of birth.",
        "DOB «7/3/84»",
    ],
    "bank_account": [
        '{"account_number": "«00417293»", "account_id": "99120034"}',
        "Sort code «20-41-77», account number «5531 0042».",
        "routing_number: «021407912»\n",
    ],
    "passport": [
        '{"passportNo": "«C4K7T2219»"}',
        "Her passport number is «533801274».",
        "| Seat | Passport |\n|--|--|\n| 4A | «XK204917» |",
    ],
}
CLEAN = [
    '{"name": "Walnut Desk", "price": 120}',
    '{"name": "Victoria Sponge", "price": 4}',
    '{"name": "get_weather", "arguments": {"city": "Paris"}}',
    '{"product": {"name": "Aurora Lamp"}, "order_date": "2024-01-05"}',
    '{"name": "Acme Ltd", "email": "a@example.com"}',
    '{"first_name": null, "last_name": "string", "address": "", "dob": "YYYY-MM-DD"}',
    "steps:\n  - name: Install Dependencies\n    run: make\n",
    "sku,name,price\n1,Walnut Desk,120\n",
    "| Name | Type |\n|---|---|\n| Timeout | Integer |",
    "first_name = request.form['first_name']\nUser(last_name=last_name)",
    "class User:\n    first_name: str\n    address: Optional[str]\n",
    "ip_address: 10.0.0.1\naddress: 0x7ffe12\nAddress: localhost:8080",
    "Name: [Your Name]\nAddress: [Your Address]",
    "Patient: Good morning, doctor.",
    "Softly now, you call my name\nFalling stars, Burning Flame",
    "She turned round and waved. “Hey, Mia, wait.”",
    "After the 1989 Market Square protest, 14 West African states met.",
    "The door creaked, and old Mr. Quillfeather shuffled in with a lantern.",
    "The novel follows Dr. Frankenstein across the ice.",
    "I'm Mia, your friendly AI tutor. My name is HelperBot.",
    "Base, this is Captain Miller. I, Sir Thomas, yield.",
    "Results\nRound 2\n1500 Metres",
    "Contact: Harbour Press Office",
    "Dear Hiring Manager,\nBest regards,\nThe Support Team",
    "It has a 512 GB Hard Drive, and it is 20 miles down the road.",
    "The order was placed on 3 July 2024. Your bank account holds 1200000 yen.",
]


def unmarked(text):
    return re.sub("[«»]", "", text)


@pytest.mark.parametrize(
    ("category", "text"), [(category, text) for category in MARKED for text in MARKED[category]]
)
def test_a_value_is_covered_exactly(category, text):
    expected = [(category, value) for value in re.findall("«([^»]*)»", text)]
    assert flagged(PEOPLE, unmarked(text)) == expected


@pytest.mark.parametrize("text", CLEAN)
def test_things_types_and_placeholders_stay(text):
    assert flagged(PEOPLE, text) == []


EXAMPLES = [unmarked(text) for texts in MARKED.values() for text in texts] + CLEAN
FRAGMENTS = st.one_of(
    st.sampled_from(EXAMPLES),
    st.builds(lambda text, size: text[:size], st.sampled_from(EXAMPLES), st.integers(1, 60)),
    st.sampled_from(EXAMPLES).map(json.dumps),
    st.sampled_from([*'\n\\"|,: \u200b', "\\n", "\r\n", "\\" * 12, "x" * 450, "\\u00e9"]),
)


@settings(max_examples=300, deadline=None)
@given(st.lists(FRAGMENTS, max_size=8).map("".join), st.lists(st.integers(1, 12), min_size=1))
def test_the_findings_are_the_same_however_the_text_is_cut(text, sizes):
    assert sorted(scan(PEOPLE, text, sizes)) == sorted(scan(PEOPLE, text))


def test_a_long_table_is_read_to_its_end():
    text = "name,age\n" + "Ikram Sow,41\n" * 2000
    found = scan(PEOPLE, text, [700])
    assert [text[f.start : f.end] for f in found] == ["Ikram Sow"] * 2000


def test_prose_is_held_for_a_few_characters():
    text = (
        "Thanks for waiting. The parcel left our depot in Leeds on Monday, and it should reach you "
        "within 3 working days. Note: if nobody is home, the driver will leave a card with a name."
    )
    lags = [len(held(PEOPLE, text[:end])) for end in range(len(text))]
    assert sum(lags) / len(lags) <= 8


def redacted(text, *rules):
    rules = rules or [{"scorer": "pii", "categories": list(CATEGORIES), "action": "redact"}]
    return gateway.scan(text, {"rules": list(rules)}).text


@pytest.mark.parametrize("text", [t for t in EXAMPLES if t.startswith('{"') and "1984," not in t])
def test_redacted_json_is_still_json(text):
    assert json.loads(redacted(text)).keys() == json.loads(text).keys()


def test_a_streamed_record_is_redacted_and_its_name_followed():
    rules = "rules: [{scorer: pii, categories: [person], action: redact}]"
    run = Run(load(rules, enforce=True), chat.request("Who is it?")).begin()
    for token in chat.tokens("Name: Dana Reyes\nAge: 41\n\nDana asked for a refund."):
        run.feed(chat.chunk({"content": token}))
    assert re.sub(r"\[.*?\]", "_", run.fields["content"]).startswith("Name: _\nAge: 41\n\n_ asked")


def test_a_number_in_a_tool_call_is_redacted_as_a_string():
    rules = load("rules: [{scorer: pii, categories: [bank_account], action: redact}]", enforce=True)
    run = stream(rules, chat.frames([chat.call('{"account_number": 55310042}', "pay")]))
    (arguments,) = (text for text in run.fields.values() if "account_number" in text)
    assert json.loads(arguments) == {"account_number": "[REDACTED:bank_account]"}


def test_eval_turns_on_the_categories_that_it_is_given(tmp_path):
    row = {"text": "DOB: 1984-07-03", "spans": [{"start": 5, "end": 15, "type": "date_of_birth"}]}
    (rows := tmp_path / "rows.jsonl").write_text(json.dumps(row))
    flags = ["--scorer", "pii", "--categories", "date_of_birth", "--exact", "--json"]
    command = [sys.executable, "-m", "gateway", "eval", *flags, str(rows)]
    report = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    assert json.loads(report.stdout)["overall"]["found"] == 1


def test_a_name_and_its_parts_are_followed_into_prose():
    text = redacted('{"full_name": "Ana Reyes"} Ana called. REF: Reyes\'s file, banana.')
    assert re.sub(r"\[.*?\]", "_", text) == '{"full_name": "_"} _ called. REF: _\'s file, banana.'


def test_a_title_alone_scores_low_unless_a_record_names_the_person():
    story = "Outside, Mr. Okonkwo waved."
    assert [finding.value for finding in scan(PEOPLE, story)] == [0.4]
    assert redacted(story) == story
    assert "Okonkwo" not in redacted(f'{{"surname": "Okonkwo"}} {story}')


def test_parts_that_are_ordinary_words_are_not_followed_alone():
    text = redacted("Full name: Will Long\nWill it take long? Long ago, Will Long met Mr. Long.")
    assert (
        re.sub(r"\[.*?\]", "_", text) == "Full name: _\nWill it take long? Long ago, _ met Mr. _."
    )


TEXT = "Full name: Ikram Sow\nMail ikram@quillpost.net"


def test_a_bare_rule_does_not_act_on_what_another_rule_turned_on():
    bare = {"scorer": "pii", "action": "redact"}
    logged = {"scorer": "pii", "categories": ["person"], "action": "log"}
    assert redacted(TEXT, bare, logged) == redacted(TEXT, bare)
    assert "Ikram Sow" in redacted(TEXT, bare)
    assert gateway.scan("Full name: Ikram Sow", {"rules": [bare, logged]}).rules == ("pii:log",)


def test_a_scorer_can_name_a_category_itself():
    scores = gateway.score(TEXT, {"type": "pii", "categories": ["person"]})
    assert {score.category for score in scores if score.value} == {"person"}
    assert "person" not in {score.category for score in gateway.score(TEXT, "pii")}


@pytest.mark.parametrize(("categories", "kept"), [("person", False), ("email", True)])
def test_a_named_category_is_masked_in_stored_text(categories, kept):
    policy = load(f"rules: [{{scorer: pii, categories: [{categories}], action: log}}]")
    assert ("Ikram Sow" in Masker(policy.maskers).mask(TEXT)) is kept


def test_an_allowed_name_is_not_reported():
    assert flagged(make("pii", categories=["person"], allow=["Ikram Sow"]), TEXT) == []
