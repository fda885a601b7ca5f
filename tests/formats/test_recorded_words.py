"""A rule on a word of a recorded reply leaves that word nowhere in what the client gets."""

import json
import random
import re
from urllib.parse import unquote

import pytest

from tests.support import chat, corpus, shared
from tests.support.engine import Run, policy

SPOKEN = {
    *("content", "text", "delta", "refusal", "reasoning", "reasoning_content", "thinking"),
    *("arguments", "partial_json", "input", "transcript", "tool_plan", "response", "code"),
    *("outputText", "generation", "completion", "output"),
}
NOTICE = "-"
# Words of the APIs and of the marker, which any reply may hold whatever the model said.
SYNTAX = (
    "redacted word content_filter incomplete completed refusal assistant message_start scoregate "
    "output_text content_block_delta input_json_delta response guardrail_intervened explanation"
)


def candidates(row):
    """Words that the model said, and that no key, label or part of the request also holds."""
    found = corpus.documents(corpus.body_of(row), row["content_type"])
    places = corpus.joined_strings(found)
    spoken = {
        place: text
        for place, text in places.items()
        if place[-1] in SPOKEN or {"args", "input", "arguments"} & set(place[:-1])
        if not {"moderation", "tools", "prompt", "error", "amazon-bedrock-trace"} & set(place)
    }
    labels = " ".join(
        text
        for place, text in places.items()
        if re.fullmatch(r"[\w./:=+-]+", text) and place not in spoken
    )
    keys = " ".join(re.findall(r'"([^"]*)": ', json.dumps(found)))
    echoed = json.dumps(row["request"]) if row["format"] == "openai_responses" else ""
    taken = f"{labels} {keys} {echoed} {SYNTAX}".lower()
    words = re.findall(r"(?<![\w\\])[A-Za-z]{4,}(?!\w)", " ".join(spoken.values()))
    # Joining the items of a list can make up a word, such as ParisSunny.
    return sorted({word for word in words if word.lower() not in taken and word[1:].islower()})


@pytest.mark.parametrize(
    "name",
    [
        *("openai_chat", "openai_completions", "openai_responses", "anthropic", "gemini"),
        *("ollama", "bedrock_converse", "bedrock_invoke", "cohere"),
    ],
)
def test_the_word_is_gone_and_the_reply_still_parses(name):
    rows = [row for row in shared.rows("traffic") if row["format"] == name and row["status"] == 200]
    rng, tried = random.Random(0), 0
    for row in rows:
        if not (words := candidates(row)):
            continue
        word, body = rng.choice(words), corpus.body_of(row)
        tried += 1
        scorers = {"word": {"type": "regex", "patterns": {"word": word}}}
        for action in ("redact", "block"):
            rules = policy(f"word {action}", scorers=scorers, notice=NOTICE)
            run = Run(rules, row["request"], unquote(row["path"].partition("?")[0]))
            run.begin(row["content_type"]).feed(*chat.recut(body, rng, 50 + len(body) // 20)).end()
            case = (row["id"], word, action)
            assert run.event.action in (action, "block"), case
            assert (run.head.status, run.closed.cut, run.event.scanned) == (200, False, True), case
            content_type = run.head.headers.get("content-type") or row["content_type"]
            found = corpus.documents(run.body, content_type)
            assert word not in json.dumps(found), case
            assert all(word not in text for text in corpus.joined_strings(found).values()), case
    assert tried > len(rows) / 2
