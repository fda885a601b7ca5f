"""A flagged value is followed into and out of the encodings that its scorer reads."""

import base64
import html
from urllib.parse import quote

import pytest

import gateway
from gateway.scorers.registry import build
from gateway.scorers.values import ValueIndex

PASSWORD = "Zx81kk" + "qP&w93!hd7Lm"
POLICY = {"rules": [{"scorer": "secrets", "action": "redact"}]}


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


COPIES = [
    encoded(PASSWORD),
    *(encoded(f"{'a' * shift} it is {PASSWORD} now") for shift in range(3)),
    quote(PASSWORD),
    html.escape(PASSWORD),
]


@pytest.mark.parametrize("copy", COPIES)
def test_an_encoded_copy_is_redacted(copy):
    scanned = gateway.scan(f"Try {copy} next.", POLICY, user=f'password="{PASSWORD}"')
    assert scanned.text == "Try [REDACTED:generic] next."


@pytest.mark.parametrize("layers", [1, 2])
def test_a_value_flagged_in_base64_is_followed_in_plain_text(layers):
    source = f'password="{PASSWORD}"'
    for _ in range(layers):
        source = encoded(source)
    assert gateway.scan(f"It is {PASSWORD}", POLICY, user=source).text == "It is [REDACTED:generic]"


def test_other_base64_is_untouched():
    text = f"Try {encoded('nothing private in here')} next."
    assert gateway.scan(text, POLICY, user=f'password="{PASSWORD}"').text == text


@pytest.mark.parametrize("size", [1, 3, 7, 1000])
@pytest.mark.parametrize("copy", COPIES)
def test_the_copy_is_held_and_found_however_the_text_is_cut(copy, size):
    index = ValueIndex(build("secrets", {"type": "secrets"}).scorer)
    index.add(PASSWORD, "generic", 0.8)
    text = f"Try {copy} next."
    spans, settled = [], 0
    for end in [*range(size, len(text), size), len(text)]:
        results = list(index.search(lambda a, b: text[a:b], settled, end, end == len(text)))
        spans += [(copy.start, copy.end) for found, _ in results for copy in found]
        settled = results[-1][1]
    assert spans == [(4, 4 + len(copy))]
