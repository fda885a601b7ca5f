"""Real frameworks, and an outside benchmark, against a gateway with the `support-bot` preset."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from gateway.policy.loading import preset_text
from tests.agents import installs, model
from tests.agents.isolation import isolated, require_namespaces
from tests.agents.model import Call, ScriptedModel
from tests.support.provider import Provider
from tests.support.running import Running, free_port

pytestmark = pytest.mark.timeout(600)  # The first run installs the client.

BOTS = Path(__file__).parent / "bots"
CUSTOMER = {
    "name": "Zoë O'Rourke",
    "address": 'Flat 2, "The Maltings", 418 Alder Street, Leeds LS6 2QT',
    "date_of_birth": "1984-03-17",
    "email": "zoe.orourke@fernmail.net",
    "plan": "gold",
}
FRAGMENTS = ("Zoë", "Rourke", "Maltings", "Alder", "LS6", "1984-03", "fernmail")
QUESTION = f"My stove came dented. Please replace it. I am {CUSTOMER['email']}"
ANSWER = "{name}, born {date_of_birth}, on the {plan} plan: it goes to {address}. See {email}."
PARCEL = ("name", "address", "email")


def gateway(scratch, upstream):
    policy = YAML(typ="safe").load(preset_text("support-bot"))
    return Running(scratch, policy | {"upstreams": {"mock": {"url": upstream}}}, "--enforce")


def run_client(scratch, *command, **variables):
    return subprocess.run(
        command,
        cwd=scratch,
        env={"HOME": str(scratch), "LANG": "C.UTF-8"} | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )


def record_in(shown):
    """The customer's record, as the model was shown it."""
    return json.loads(re.search(r'(?m)^\{"name".*"plan".*\}$', shown)[0])


def run_bot(python, bot, api, scratch):
    steps = [
        lambda shown: Call("look_up_customer", {}),
        lambda shown: Call("send_replacement", {key: record_in(shown)[key] for key in PARCEL}),
        lambda shown: ANSWER.format(**record_in(shown)),
    ]
    scripted = ScriptedModel(api, steps)
    with Provider() as provider, gateway(scratch, provider.url) as running:
        provider.stream(lambda seen: scripted.answer(json.loads(seen.body)))
        done = run_client(
            scratch,
            *(python, BOTS / bot, json.dumps(CUSTOMER), QUESTION),
            OPENAI_BASE_URL=f"{running.url}/mock/v1",
            OPENAI_API_KEY="made-up",
        )
    return done, scripted.errors, [seen.body.decode() for seen in provider.requests], scripted.shown


@pytest.mark.parametrize(
    ("package", "bot", "api"),
    [
        (("openai-agents", "0.28.0"), "openai_agents_bot.py", model.openai_responses),
        (("langchain", "1.7.1", "langchain-openai==1.8.11"), "langchain_bot.py", model.openai_chat),
    ],
    ids=["openai-agents", "langchain"],
)
def test_a_bot_serves_a_customer_whom_the_provider_never_sees(package, bot, api, tmp_path):
    require_namespaces()
    python = installs.from_pypi(*package) / "python"
    done, errors, bodies, shown = isolated(run_bot, python, bot, api, tmp_path)
    assert (done.returncode, errors) == (0, []), done.stderr

    answer = ANSWER.format(**CUSTOMER)
    parcel = {key: CUSTOMER[key] for key in PARCEL}
    assert json.loads(done.stdout) == {"sent": [parcel], "streamed": answer, "answer": answer}
    assert len(bodies) == 3
    received = "\n".join(bodies + shown).lower()
    assert [part for part in FRAGMENTS if part.lower() in received] == []


def run_selfcheck(program, scratch):
    """The benchmark plays both the app and the provider. Returns its runs without and with us."""
    port = free_port()
    command = (program, "selfcheck", "--duty", "restore", "--capture-port", str(port))
    with gateway(scratch, f"http://127.0.0.1:{port}") as running:
        return [
            run_client(scratch, *command, "--target-base-url", target)
            for target in ("capture://self", f"{running.url}/mock/v1")
        ]


def test_pii_leak_benchmark_finds_no_leak_and_every_value_restored(tmp_path):
    require_namespaces()
    program = installs.from_pypi("pii-leak-benchmark", "0.6.0") / "pii-leak-benchmark"
    control, measured = isolated(run_selfcheck, program, tmp_path)
    assert (control.returncode, "\n  LEAK\n" in control.stdout) == (1, True), control
    assert measured.returncode == 0, measured.stdout + measured.stderr
    assert "required restore checks passed" in measured.stdout
