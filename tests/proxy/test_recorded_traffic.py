"""Recorded provider replies, cut at random, through the running proxy."""

import random

from tests.support import chat, corpus, shared
from tests.support.running import Running

# Each guards, and so holds and releases every frame, but none can fire on these rows.
NEVER = [
    {"scorer": "pii", "action": "redact", "categories": ["us_ssn", "iban"]},
    {"scorer": "secrets", "action": "block", "categories": ["shopify"]},
    {"scorer": "prompt_leak", "action": "block", "categories": ["secret"]},
    {"scorer": "refusal", "action": "log"},
]


def test_every_row_passes_byte_for_byte_and_is_scanned(tmp_path, provider):
    rows, rng = shared.rows("traffic"), random.Random(0)
    policy = {"upstreams": {"mock": {"url": provider.url}}, "rules": NEVER}
    with Running(tmp_path, policy) as gateway:
        responses = []
        for row in rows:
            body = corpus.body_of(row)
            chunks = chat.recut(body, rng, rng.choice([20, 300]) + len(body) // 200)
            provider.reply(chunks, row["content_type"], row["status"])
            response = gateway.post(row["request"], f"/mock{row['path']}")
            assert (response.status_code, response.content) == (row["status"], body), row["id"]
            responses.append(response)
        for row, response in zip(rows, responses, strict=True):
            event = gateway.event(response)
            seen = (event["format"], event["scanned"], event["error"])
            assert seen == (row["format"], True, None), row["id"]
    assert len(rows) == 600
