"""Recorded provider replies, cut at random, through the running proxy."""

import random

from tests.support import chat, shared
from tests.support.running import Running

# Each guards, and so holds and releases every frame, but none can fire on these rows.
NEVER = [
    {"scorer": "pii", "action": "redact", "categories": ["us_ssn", "iban"]},
    {"scorer": "secrets", "action": "block", "categories": ["shopify"]},
    {"scorer": "prompt_leak", "action": "block", "categories": ["secret"]},
    {"scorer": "refusal", "action": "log"},
]


def test_every_row_passes_byte_for_byte_and_is_scanned(tmp_path, provider):
    rows = [row for row in shared.rows("traffic") if row["format"] == "openai_chat"]
    rng = random.Random(0)
    with Running(
        tmp_path, {"upstreams": {"mock": {"url": provider.url}}, "rules": NEVER}
    ) as gateway:
        responses = []
        for row in rows:
            body = row["body"].encode()
            chunks = chat.recut(body, rng, rng.choice([20, 300]) + len(body) // 200)
            provider.reply(chunks, row["content_type"], row["status"])
            response = gateway.post(row["request"], f"/mock{row['path']}")
            assert (response.status_code, response.content) == (row["status"], body), row["id"]
            responses.append(response)
        for row, response in zip(rows, responses, strict=True):
            event = gateway.event(response)
            assert (event["scanned"], event["error"]) == (True, None), row["id"]
    assert len(rows) > 200
