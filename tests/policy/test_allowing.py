"""The lines that add a digest to a policy, however that is laid out."""

import pytest

from gateway.policy.allowing import allowing
from gateway.policy.loading import built_in_text, load, preset_text

DIGESTS = ["0123456789012345", "abcdef0123456789"]
RULES = "rules:\n  - {scorer: pii, action: log}\n"
LAYOUTS = [
    built_in_text(),
    preset_text("support-bot"),
    preset_text("coding-agent"),
    RULES.rstrip(),
    RULES.replace("\n", "\r\n"),
    "scorers:\n#  old: {type: pii}\n" + RULES,
    "scorers: {}\n" + RULES,
    "scorers:  # ours\n    code: {type: regex, patterns: {a: 'Zq9'}}\n" + RULES,
    RULES + "scorers:\n  pii:\n    type: pii\n",
    RULES + "scorers:\n  pii: {type: pii}\n",
    RULES + "scorers:\n  pii: {type: pii, allow: [Zq9]}\n",
    RULES + "scorers:\n  pii:\n    allow: []\n",
    RULES + "scorers:\n  pii:\n    allow:\n    - Zq9\n",
    RULES + "scorers:\n  pii:\n    allow:\n      # ours\n      - Zq9\n",
    '{"rules": [{"scorer": "pii", "action": "log"}]}',
]


@pytest.mark.parametrize("text", LAYOUTS, ids=range(len(LAYOUTS)))
def test_the_pasted_lines_allow_the_digests_and_quote_nothing(text):
    insertion = allowing(text, "pii", DIGESTS)
    assert load(insertion.applied_to(text)).scorers["pii"].scorer.allowed_digests == set(DIGESTS)
    assert "Zq9" not in insertion.text


def test_a_scorer_with_no_entry_gets_a_whole_one():
    assert allowing(RULES, "pii", DIGESTS[:1]).text == (
        'scorers:\n  pii:\n    type: pii\n    allow:\n      - {digest: "0123456789012345"}'
    )


def test_a_list_that_another_scorer_shares_is_left_to_the_operator():
    text = RULES + "scorers:\n  secrets:\n    allow: &ours [Zq9]\n  pii:\n    allow: *ours\n"
    insertion = allowing(text, "pii", DIGESTS)
    assert (insertion.line, insertion.under) == (None, "scorers.pii")
