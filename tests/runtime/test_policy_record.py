import pytest
from ruamel.yaml import YAML

from gateway.policy.loading import built_in_text, load
from gateway.runtime.policy_record import record_of

TEXT = """\
# api_key: hunter-in-a-comment
apps:
  shop:
    tokens:
      - hunter-one  # was hunter-zero
      # - hunter-old
      - "${TOKEN}"
      - ${OTHER:-hunter-default}
  key: {tokens: hunter-two}
notice: &said hunter-aliased
redis_url: redis://:hunter-three@127.0.0.1:9
judges:
  default:
    base_url: https://127.0.0.1:9/v1?code=hunter-four
    api_key: >
      hunter-five
    model: m
  other: {base_url: "https://me:hunter-six@127.0.0.1:9/", model: m, api_key: *said}
scorers:
  canary: {type: keywords, words: [hunterseven]}
rules:
  - {scorer: canary, action: block, threshold: 0.7}
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_credentials_are_masked_and_variables_stay_unexpanded(ending):
    record = record_of(load(TEXT.replace("\n", ending), variables={"TOKEN": "hunter-variable"}))
    assert "hunter" not in record.text
    assert '"${TOKEN}"' in record.text and "action: block, threshold: 0.7" in record.text
    assert record.rules[0].trigger.threshold == 0.7


def test_a_policy_with_nothing_to_hide_keeps_its_meaning():
    kept = record_of(load(built_in_text())).text
    assert YAML(typ="safe").load(kept) == YAML(typ="safe").load(built_in_text())
