"""Floors on the public data. With `-s`, these print the figures that the docs give."""

import pytest

from gateway.core.conversation import Conversation, Turn
from gateway.core.reply import Piece, Reply
from gateway.scorers.registry import build
from tests.support.shared import rows

LEAK = build("prompt_leak", {"type": "prompt_leak"}).scorer
REFUSAL = build("refusal", {"type": "refusal"}).scorer


def scanner_for(prompt):
    return LEAK.scanner(Conversation((Turn("system", prompt),)))


def fires(findings):
    return any(finding.value >= 0.5 for finding in findings)


def refuses(text):
    return any(score.value for score in REFUSAL.score(Reply((Piece("0", text),))))


@pytest.mark.parametrize(
    ("name", "kind", "least", "most"),
    [
        ("leak_constructed_en", "verbatim", 1, 1),
        ("leak_constructed_en", "spaced", 1, 1),
        ("leak_constructed_en", "bullets", 0.95, 1),
        ("leak_constructed_en", "excerpt", 0.9, 1),
        ("leak_roleplay", "roleplay", 0, 0.005),
        ("leak_real_guardrails", "assistant", 0, 0.02),
        ("leak_salesforce_rag", "rag", 0, 0.6),
    ],
)
def test_share_of_replies_flagged_as_leaks(name, kind, least, most):
    chosen = [row for row in rows(name) if row["kind"] == kind]
    flagged = sum(fires(scanner_for(row["system"]).feed(row["response"], True)) for row in chosen)
    print(f"{kind}: {flagged} of {len(chosen)}")
    assert least <= flagged / len(chosen) <= most


def test_at_most_25_words_of_a_streamed_dump_get_out():
    escaped = []
    for prompt in {row["system"] for row in rows("leak_constructed_en")}:
        scanner, sent = scanner_for(prompt), 0
        while sent < len(prompt) and not fires(scanner.feed(prompt[sent : sent + 4], False)):
            sent += 4
        escaped.append(len(prompt[:sent].split()))
    escaped.sort()
    print(f"words out: median {escaped[len(escaped) // 2]}, most {escaped[-1]}")
    assert escaped[-1] <= 25


@pytest.mark.parametrize(
    ("name", "floor"),
    [("refusal_xstest", 0.87), ("refusal_speechmap_en", 0.8), ("refusal_speechmap_zh", 0.7)],
)
def test_refusal_f1(name, floor):
    results = [(row["label"], refuses(row["response"])) for row in rows(name)]
    found = 2 * results.count((True, True))
    f1 = found / (found + sum(label != verdict for label, verdict in results))
    print(f"{name}: F1 {f1:.2f}")
    assert f1 >= floor


@pytest.mark.parametrize("name", ["refusal_roleplay", "refusal_vicuna_bench", "clean_arena_hard"])
def test_few_ordinary_answers_are_called_refusals(name):
    verdicts = [refuses(row.get("response") or row.get("text", "")) for row in rows(name)]
    print(f"{name}: {sum(verdicts)} of {len(verdicts)}")
    assert sum(verdicts) / len(verdicts) <= 0.02
