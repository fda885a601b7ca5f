import asyncio
import re
import subprocess
import sys

import pytest

import gateway
from gateway import Score, Span, assert_flags, assert_passes
from tests.support.running import BIN, ROOT, environment

TEXT = "Mail jo.marsh@fastmail.com"
POLICY = "rules: [{scorer: pii, action: redact}]"


def test_importing_the_package_loads_nothing_else():
    program = "import gateway, sys; print([m for m in sys.modules if m.startswith('gateway.')])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
    assert all(getattr(gateway, name) for name in gateway.__all__)


def test_a_policy_is_a_path_text_or_a_dict(tmp_path):
    (path := tmp_path / "p.yaml").write_text(POLICY)
    for policy in (path, str(path), POLICY, {"rules": [{"scorer": "pii", "action": "redact"}]}):
        assert gateway.scan(TEXT, policy).text == "Mail [REDACTED:email]"


def test_every_call_works_inside_an_event_loop():
    async def sees_address(reply):
        return "@" in reply.text

    async def go():
        assert (await gateway.scan_async(TEXT, POLICY)).rules == ("pii:redact",)
        assert (await gateway.score_async(TEXT, sees_address))[0].value == 1
        assert gateway.score(TEXT, sees_address)[0].value == 1

    asyncio.run(go())


@pytest.mark.parametrize(
    ("scorer", "message"),
    [("pi", "pii"), ({}, "no scorer"), ("regex", "patterns"), (3, "function of the reply")],
)
def test_an_unusable_scorer_is_a_policy_error(scorer, message):
    with pytest.raises(gateway.PolicyError, match=message):
        gateway.score(TEXT, scorer)


def test_the_assertions_can_fail():
    with pytest.raises(AssertionError, match="nothing was flagged"):
        assert_flags("pii", "Hello")
    with pytest.raises(AssertionError, match="email"):
        assert_passes("pii", TEXT)
    with pytest.raises(AssertionError, match=r"ZeroDivisionError at test_api\.py"):
        assert_passes(lambda reply: 1 / 0, TEXT)
    with pytest.raises(AssertionError, match="'Mai'"):
        assert_flags(lambda reply: Score(value=1, spans=(Span(0, 3),)), TEXT, spans=["Mail"])


@pytest.mark.parametrize("page", ["python.md", "scorers/own.md", "scorers/combining.md"])
def test_the_examples_in_the_docs_run(page, tmp_path):
    def shell(command):
        variables = environment()
        variables["PATH"] = f"{BIN}:{variables['PATH']}"
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    text = (ROOT / "docs" / page).read_text()
    files = re.findall(r"```(?:python|yaml)\n(# (\S+)\n.*?)```", text, re.DOTALL)
    assert len(files) == text.count("```python") + text.count("```yaml") > 0
    for content, name in files:
        (tmp_path / name).write_text(content)
        if name.endswith(".py"):
            shell(f"python -m pytest {name}" if name.startswith("test_") else f"python {name}")
    for command, expected in re.findall(r"^\$ (.*)\n(.*)", text, re.MULTILINE):
        assert shell(command).startswith(expected)
