"""A worker scores a queued job only if its scorer still has the job's fingerprint."""

import pytest

from tests.support.judging import built

RELEASE_B6014E9 = [
    ({"type": "likert", "scale": "harm"}, "8abba9db4dcadc91"),
    ({"type": "yes_no", "question": "Is it?"}, "57b29a8a98ed6f50"),
    ({"type": "insecure_code"}, "2041f62af840e4e3"),
    ({"type": "refusal_judge"}, "e0898d3c81e147d8"),
    ({"type": "rubric", "criteria": "Clear."}, "ce5bb72fcb268f31"),
    ({"type": "custom_judge", "system_prompt": "Rate it."}, "0a5ee4b48d27e19d"),
    (
        {"type": "azure_content_safety", "endpoint": "http://127.0.0.1", "api_key": "k"},
        "c0877b17b1dd0b95",
    ),
    ({"type": "openai_moderation"}, "f743c18ea450cdba"),
    ({"type": "roblox_pii", "raw": True}, "bc46cd0254be3991"),
]


@pytest.mark.parametrize(("spec", "fingerprint"), RELEASE_B6014E9)
def test_a_scorer_keeps_the_fingerprint_that_the_release_gave_it(spec, fingerprint):
    assert built(spec).fingerprint == fingerprint
