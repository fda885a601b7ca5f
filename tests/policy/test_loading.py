import re

import pytest

from gateway.policy.loading import built_in_text, load
from gateway.policy.mistakes import PolicyError

JUDGED = """\
judges: {default: {base_url: "http://127.0.0.1:9/v1", model: m}}
scorers: {slow: {type: likert, scale: misinformation}}
"""


def rule(text):
    return f"rules:\n  - {{{text}}}\n"


MISTAKES = [
    (rule("scorer: pii, action: log, treshold: 1"), "2: rules[0].treshold", "mean 'threshold'"),
    (rule("scorer: pii, action: blok"), "2: rules[0].action", "mean 'block'"),
    (rule("scorer: secret, action: log"), "2: rules[0].scorer", "mean 'secrets'"),
    (rule("scorer: regex, action: log"), "2: rules[0].scorer", "under 'scorers'"),
    (rule("scorer: pii"), "2: rules[0].action", "is missing"),
    (rule("scorer: pii, action: log, threshold: 5"), "2: rules[0].threshold", "equal to 1"),
    (rule("scorer: pii, action: log, categories: [emial]"), "2: rules[0].categories[0]", "'email'"),
    (rule("scorer: pii, action: log, channels: [tools]"), "2: rules[0].channels[0]", "'tool_"),
    (rule("scorer: pii, action: log, channels: []"), "2: rules[0].channels", "empty"),
    (rule("scorer: pii, action: block, sample: 0.5"), "2: rules[0].sample", "every reply"),
    (rule("scorer: pii, action: block, threshold: 0"), "2: rules[0].threshold", "above 0"),
    (rule("scorer: refusal, action: redact"), "2: rules[0].action", "no spans"),
    (rule("scorer: prompt_leak, action: redact"), "2: rules[0].action", "categories: [secret]"),
    (JUDGED + rule("scorer: slow, action: block"), "4: rules[0].action", "'wait'"),
    ("mode: enforce\nrule: []\n", "2: rule", "mean 'rules'"),
    ("rules: []\nversion: 2\n", "2: version", "version 1"),
    ("rules: []\nredis_url: ${NOWHERE}\n", "2: redis_url", "NOWHERE is not set"),
    ("rules: []\nlimits:\n  body_byte: 1\n", "3: limits.body_byte", "mean 'body_bytes'"),
    ("rules: []\nupstreams:\n  a: {url: 'localhost:1'}\n", "3: upstreams.a.url", "http://"),
    ("rules: []\nupstreams:\n  a: {}\n", "3: upstreams.a", "needs a 'url'"),
    ("rules: []\nscorers:\n  a: {type: regexp}\n", "3: scorers.a.type", "mean 'regex'"),
    ("rules: []\nscorers:\n  pii:\n    alow: []\n", "4: scorers.pii.alow", "mean 'allow'"),
    (
        "rules: []\nscorers:\n  a:\n    type: regex\n    patterns:\n      x: '(?=a)'\n",
        "6: scorers.a.patterns.x",
        "",
    ),
    ("rules: []\nrules: []\n", "2", "duplicate key"),
    ("rules:\n\t- a\n", "2", "not tabs"),
    ('rules: []\nnotice: "\\d"\n', "2", "single quotes"),
    ("rules: &a [*a]\n", "1: rules", "alias"),
    ("rules: []\nnotice: $NOTICE\n", "2: notice", "needs braces"),
    (rule("scorer: pii, action: log, apps: [web]"), "2: rules[0].apps[0]", "no app"),
    (rule("scorer: refusal, action: log, direction: both"), "2: rules[0].direction", "replies"),
    ("rules: []\napps: {a: {tokens: x}, b: {tokens: x}}", "2: apps.b.tokens", "its own"),
    ("", "1", "scoregate init"),
]


@pytest.mark.parametrize(("text", "place", "advice"), MISTAKES)
def test_a_mistake_gives_the_file_line_key_and_advice(text, place, advice):
    with pytest.raises(PolicyError) as caught:
        load(text, "p.yaml")
    (line,) = str(caught.value).splitlines()
    assert line.startswith(f"p.yaml:{place}: ")
    assert advice in line


def test_every_mistake_is_reported_at_once():
    with pytest.raises(PolicyError) as caught:
        load("rules:\n- {scorer: a, action: log}\n- {scorer: b, action: log}\n")
    assert len(str(caught.value).splitlines()) == 2


def test_a_mistake_does_not_quote_a_variables_value():
    text = 'rules: []\nredis_url: "${A}"\njudges: {j: {base_url: "${A}", model: m}}\nmode: "${A}"'
    with pytest.raises(PolicyError) as caught:
        load(text, variables={"A": "hunter2"})
    assert "hunter2" not in str(caught.value)


def test_variables_have_defaults_and_can_be_escaped():
    policy = load('rules: []\nnotice: "${A} ${B:-b} $${C} {id}"', variables={"A": "a: [x"})
    assert policy.notice_for("7") == "a: [x b ${C} 7"


def test_enforce_overrides_the_file_but_not_a_rule():
    text = (
        "mode: shadow\n"
        + rule("scorer: pii, action: block")
        + "  - {scorer: pii, action: block, mode: shadow}"
    )
    assert [rule.guards for rule in load(text).rules] == [False, False]
    assert [rule.guards for rule in load(text, enforce=True).rules] == [True, False]
    assert load(text).hash != load(text, enforce=True).hash


def test_the_built_in_policy_loads_with_its_examples_uncommented():
    assert not load(built_in_text()).enforced
    text = re.sub(r"(?m)^#(?=\w|  )", "", built_in_text())
    policy = load(text, variables={"OPENAI_API_KEY": "k", "REDIS_URL": "redis://127.0.0.1"})
    assert {"staff_code", "misinfo"} < {rule.scorer.name for rule in policy.rules}


def test_upstreams_are_found_by_host_and_then_by_path():
    upstreams = load(
        "rules: []\nupstreams:\n"
        "  a: {url: 'http://127.0.0.1:9/a'}\n  b: {url: 'http://localhost:9/b'}\n"
        "  openai: {url: 'http://127.0.0.1:10'}\n"
    ).upstreams
    assert upstreams.at("LOCALHOST", 9, "/b/v1").name == "b"
    assert upstreams.at("team.openai.azure.com.", 443).name == "azure"
    assert upstreams.at("api.openai.com", 443).name == "openai"
    assert upstreams.at("bedrock-runtime.us-east-1.amazonaws.com", 443).name == "bedrock"
    assert upstreams.at("bedrock-runtime.us-x.s3.amazonaws.com", 443) is None
    assert upstreams.at("127.0.0.1", 11) is None


def test_a_mistake_names_a_variable_and_not_its_value():
    text = 'rules: []\nscorers: {mine: {type: regex, patterns: {p: "${WORD}("}}}'
    with pytest.raises(PolicyError, match=r"\$\{WORD\}\(") as error:
        load(text, variables={"WORD": "swordfish"})
    assert "swordfish" not in str(error.value)
