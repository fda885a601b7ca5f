"""The loader raises only `PolicyError`, and a stored policy keeps no credential."""

import warnings
from collections.abc import Mapping
from random import Random
from typing import Any
from unittest.mock import patch

from ruamel.yaml import YAML

from fuzz.mutation import mutate_document
from gateway.policy.loading import built_in_text, load
from gateway.policy.mistakes import PolicyError
from gateway.policy.schema import PolicyFile, RuleEntry
from gateway.runtime.policy_record import record_of
from gateway.scorers import registry
from gateway.scorers.base import BuildContext, ConfiguredScorer, OptionError

# No option of these types names a file, a model or code.
HARMLESS = {"keywords", "regex", "pii", "secrets", "prompt_leak", "markdown_exfiltration"}
HARMLESS |= {"all", "any", "majority", "max", "min", "mean", "not", "threshold", "fallback"}
HARMLESS |= {"yes_no", "refusal_judge"}
CANARY = "plainwords"
"""A credential that no scorer would flag."""

WORDS = [f"{key}: ".encode() for key in (*PolicyFile.model_fields, *RuleEntry.model_fields)]
WORDS += [name.encode() for name in sorted(HARMLESS)]
WORDS += [f"!!{tag} ".encode() for tag in ("binary", "set", "omap", "pairs", "str", "int", "bool")]
WORDS += [b"!!float ", b"!!timestamp ", b"&a ", b"*a", b"<<: ", b"? ", b"|\n", b">-\n", b"---\n"]
WORDS += [b"%YAML 1.1\n---\n", b"${SET}", b"${UNSET:-", b".inf", b".nan", b"2030-01-31", b" #"]
WORDS += [b'"\\ud83d"', b"\\U00110000", b"\xef\xbb\xbf", b"\xc2\x85", b"\r\n", b"null", b"[]"]

_SEEDS = [
    f"apps:\n  a: {{tokens: [{CANARY}, '${{SET}}']}}  # old\nrules: []\n",
    f"apps:\n  a:\n    tokens:\n    - &a {CANARY}\nnotice: |\n  No # {{id}}\nrules: []\n",
    f'redis_url: "redis://:{CANARY}@redis/0"\nretention: {{days: 3, size: 1GiB}}\nrules: []\n',
    f'{{"judges": {{"default": {{"base_url": "http://judge.test/v1", "model": "m", "api_key": '
    f'"{CANARY}"}}}}, "scorers": {{"j": {{"type": "refusal_judge"}}}}, '
    '"rules": [{"scorer": "j", "action": "block", "wait": 2, "threshold": 0.7}]}',
    '{"scorers": {"r": {"type": "regex", "patterns": {"a": "b+"}, "allow": [{"regex": "bb"}]}, '
    '"c": {"type": "any", "of": ["r", "pii"]}}, "rules": [{"scorer": "c", "action": "log"}]}',
    '{"upstreams": {"u": {"url": "http://u.test:1/v1", "hosts": ["*.u.test"], "pass_paths": "/a"}},'
    ' "tunnel_hosts": ["a.test:22"], "limits": {"pieces": 5}, "rules": [{"name": "n", "scorer": '
    '"pii", "action": "redact", "categories": ["email"], "models": "g*", "channels": ["text"]}], '
    '"alerts": [{"rules": ["n"], "webhook": "http://hook.test/a", '
    '"secret": "c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LXNlY3I="}]}',
]
_build = registry.build


def seeds() -> list[bytes]:
    return [text.encode() for text in (built_in_text(), *_SEEDS)]


def mutate(data: bytes, random: Random) -> bytes:
    if data.startswith(b"{"):
        return mutate_document(data, random.choice(_SEEDS[3:]).encode(), random)
    places = [at + 1 for at, byte in enumerate(data) if byte in b" \n[{"]
    at = random.choice([0, *places])
    return data[:at] + random.choice(WORDS) + data[at:]


def _build_if_harmless(
    name: str, spec: Mapping[str, Any], setting: BuildContext | None = None
) -> ConfiguredScorer:
    if spec["type"] not in HARMLESS and spec != {"type": "refusal"}:
        raise OptionError("the fuzzer does not build this")
    return _build(name, spec, setting)


def check(data: bytes) -> None:
    text = data.decode(errors="ignore")
    with (
        patch.object(registry, "build", _build_if_harmless),
        patch.object(registry, "_installed", dict),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            policy = load(text, variables={"SET": "from-a-variable"})
        except PolicyError:
            return
        stored = record_of(policy).text
        content = YAML(typ="safe", pure=True).load(text)
    if text.count(CANARY) == 1 and CANARY in _credentials(content):
        assert CANARY not in stored, stored


def _credentials(content: dict[str, Any]) -> str:
    tokens = [app["tokens"] for app in (content.get("apps") or {}).values()]
    keys = [judge.get("api_key") for judge in (content.get("judges") or {}).values()]
    return repr([tokens, keys, content.get("redis_url")])
