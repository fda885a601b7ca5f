import json
import random
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from gateway.cli import exec as exec_command
from gateway.cli import main
from gateway.cli.exec.base_urls import rebased, unread
from gateway.cli.exec.remote import RunningGateway
from gateway.cli.exec.variables import for_child, inherited_proxy
from tests.proxy.peers import Authority
from tests.support import chat, fakes
from tests.support.provider import Provider
from tests.support.running import BIN, Running, environment, scoregate

KEY = fakes.openai_key(random.Random(5))
OPENAI_SCRIPT = """
import openai
messages = [{"role": "user", "content": "Hello"}]
reply = openai.OpenAI().chat.completions.create(model="m", messages=messages)
print(reply.choices[0].finish_reason)
"""
BOTOCORE_SCRIPT = """
import sys, botocore.session
client = botocore.session.Session().create_client(
    "bedrock-runtime", "us-east-1", endpoint_url=sys.argv[1],
    aws_access_key_id="test-id", aws_secret_access_key="test-secret")
messages = [{"role": "user", "content": [{"text": "Hello"}]}]
print(client.converse(modelId="m", messages=messages)["stopReason"])
"""


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def provider(authority):
    with Provider(authority.server()) as provider:
        yield provider


@pytest.fixture(scope="module")
def local():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def running(tmp_path_factory, authority, provider, local):
    policy = {
        "upstreams": {"mock": {"url": provider.url}, "local": {"url": local.url}},
        "apps": {"lab": {"tokens": ["lab:token"]}},
        "rules": [{"scorer": "secrets", "action": "block", "except_apps": ["lab"]}],
    }
    folder = tmp_path_factory.mktemp("running")
    with Running(folder, policy, "--upstream-ca", authority.root) as running:
        yield running


def through(running, *program, flags=(), **variables):
    arguments = ("exec", "--port", running.port, *flags, "--", *program)
    return scoregate(*arguments, cwd=running.folder, **variables)


def curl(provider):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    return "curl", "-sS", f"{provider.url}/v1/chat/completions", "-d", json.dumps(chat.request())


def test_an_unmodified_script_has_its_leak_blocked(tmp_path, authority, provider):
    provider.reply([chat.completion(KEY)])
    policy = {
        "mode": "shadow",
        "upstreams": {"mock": {"url": provider.url}},
        "rules": [{"scorer": "secrets", "action": "block"}],
    }
    (tmp_path / "policy.yaml").write_text(json.dumps(policy))
    result = scoregate(
        *("exec", "--port", 0, "--config", "policy.yaml", "--enforce"),
        *("--upstream-ca", authority.root, "--", sys.executable, "-c", OPENAI_SCRIPT),
        cwd=tmp_path,
        OPENAI_BASE_URL=f"{provider.url}/v1",
        OPENAI_API_KEY="unused",
        NO_PROXY="localhost,127.0.0.1",
    )
    assert (result.returncode, result.stdout) == (0, "content_filter\n"), result.stderr
    assert "1 LLM call: 1 blocked." in result.stderr and "secrets:block (1)" in result.stderr
    assert len(provider.requests) == 1
    assert "Got out" not in result.stderr


def test_the_summary_and_the_log_say_that_a_value_got_out(tmp_path, authority, provider):
    provider.reply([chat.completion(KEY)])
    rules = [{"scorer": "secrets", "action": "log"}]
    policy = {"upstreams": {"mock": {"url": provider.url}}, "rules": rules}
    with Running(tmp_path, policy, "--upstream-ca", authority.root) as running:
        result = through(running, *curl(provider))
    assert "Got out    a flagged value, in 1 of 1 LLM call\n" in result.stderr
    assert '"escaped": true' in running.output


def test_a_running_gateway_is_used_and_only_this_command_is_counted(running, provider):
    provider.reply([chat.completion(KEY)])
    running.post(chat.request())
    result = through(running, *curl(provider))
    assert "content_filter" in result.stdout, result.stderr
    assert "1 LLM call: 1 blocked." in result.stderr and running.url in result.stderr


def test_botocore_goes_through(running, provider):
    message = {"role": "assistant", "content": [{"text": KEY}]}
    provider.reply(
        [json.dumps({"output": {"message": message}, "stopReason": "end_turn"}).encode()]
    )
    result = through(running, sys.executable, "-c", BOTOCORE_SCRIPT, provider.url)
    assert result.stdout.strip() in ("guardrail_intervened", "content_filtered"), result.stderr


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_nodes_fetch_goes_through(running, provider):
    provider.reply([chat.completion(KEY)])
    script = (
        "fetch(process.argv[1], {method: 'POST', body: process.argv[2]})"
        ".then((reply) => reply.text()).then(console.log)"
    )
    url = f"{provider.url}/v1/chat/completions"
    result = through(running, "node", "-e", script, url, json.dumps(chat.request()))
    assert "content_filter" in result.stdout and "1 blocked" in result.stderr, result.stderr


NODE_MODULES = """
const [name, url, body] = process.argv.slice(1);
if (name === "http2") {
  const session = require(name).connect(url);
  const request = session.request({ ":method": "POST", ":path": new URL(url).pathname });
  request.on("end", () => session.unref()).end(body).pipe(process.stdout);
} else {
  const { Agent, request } = require(name);
  const options = { method: "POST", agent: new Agent({ keepAlive: true }) };
  request(url, options, (reply) => reply.pipe(process.stdout)).end(body);
}
"""


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
@pytest.mark.parametrize("module", ["http", "https", "http2"])
def test_nodes_own_modules_go_through(running, provider, local, module):
    server = local if module == "http" else provider
    server.reply([chat.completion(KEY)])
    url, body = f"{server.url}/v1/chat/completions", json.dumps(chat.request())
    result = through(running, "node", "-e", NODE_MODULES, module, url, body)
    assert "content_filter" in result.stdout and "1 blocked" in result.stderr, result.stderr


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_node_reaches_other_hosts_as_before(running):
    with Provider() as other:
        result = through(running, "node", "-e", NODE_MODULES, "http", other.url, "")
    assert result.stdout == "{}" and "Not read" not in result.stderr, result.stderr


def test_a_client_that_skips_the_proxy_for_localhost_goes_through_by_base_url(running, local):
    local.reply([chat.completion(KEY)])
    script = OPENAI_SCRIPT.replace("OpenAI()", "OpenAI(http_client=httpx2.Client(trust_env=False))")
    variables = {"OPENAI_BASE_URL": f"http://localhost:{local.port}/v1", "OPENAI_API_KEY": "unused"}
    result = through(running, sys.executable, "-c", f"import httpx2{script}", **variables)
    assert result.stdout == "content_filter\n", result.stderr
    result = through(running, sys.executable, "-c", OPENAI_SCRIPT, **variables)
    assert result.stdout == "content_filter\n" and "1 blocked" in result.stderr, result.stderr
    assert [seen.path for seen in local.requests] == ["/v1/chat/completions"] * 2


UPSTREAMS = {
    "openai": "https://llm.test:443",
    "team": "http://127.0.0.1:8000/team",
    "ollama": "http://127.0.0.1:11434",
}


@pytest.mark.parametrize(
    ("name", "given", "path"),
    [
        ("OPENAI_BASE_URL", "http://localhost:11434/v1", "/ollama/v1"),
        ("ANTHROPIC_BASE_URL", "http://127.0.0.1:8000/team/", "/team/"),
        ("OPENAI_BASE_URL", "http://127.0.0.1:8000/teamwork", None),
        ("OPENAI_BASE_URL", "http://127.0.0.1:8001/team", None),
        ("OPENAI_BASE_URL", "http://ana:word@127.0.0.1:8000/team", None),
        ("OPENAI_BASE_URL", "https://llm.test/v1", None),
        ("OPENAI_BASE_URL", "http://localhost:port", None),
        ("OPENAI_BASE_URL", "", None),
        ("OLLAMA_HOST", "", "/ollama"),
        ("OLLAMA_HOST", "localhost", "/ollama"),
        ("OLLAMA_HOST", "gpu.test:11434", None),
    ],
)
def test_a_base_url_never_changes_its_destination(monkeypatch, tmp_path, name, given, path):
    monkeypatch.chdir(tmp_path)
    changed = rebased({name: given}, ["app"], "http://gateway", UPSTREAMS)
    assert changed.get(name) == (path and f"http://gateway{path}")


def test_ollamas_default_is_kept_where_it_would_mean_something_else(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert rebased({}, ["ollama", "serve"], "http://gateway", UPSTREAMS) == {}
    assert rebased({}, ["app"], "http://gateway", {"ollama": "http://gpu.test:11434"}) == {}
    (tmp_path / ".env").write_text("OLLAMA_HOST=gpu.test")
    assert rebased({}, ["app"], "http://gateway", UPSTREAMS) == {}


def test_a_local_base_url_that_the_policy_does_not_cover_is_named():
    inherited = {
        "OPENAI_BASE_URL": "http://127.0.0.1:8080/openai/v1",
        "ANTHROPIC_BASE_URL": "http://localhost:9000/anthropic",
        "OPENAI_API_BASE": "http://localhost:11434/v1",
        "CO_API_URL": "https://cohere.test",
        "GOOGLE_GEMINI_BASE_URL": "no address",
    }
    upstreams = {"ollama": "http://127.0.0.1:11434"}
    assert unread(inherited, "http://127.0.0.1:9000", upstreams) == ["OPENAI_BASE_URL"]


JAVAS_VIEW = """
import os, shlex
from cryptography.hazmat.primitives.serialization import Encoding, pkcs12
flags = dict(flag[2:].split("=") for flag in shlex.split(os.environ["JAVA_TOOL_OPTIONS"]))
store = pkcs12.load_pkcs12(open(flags["javax.net.ssl.trustStore"], "rb").read(), None)
print(flags["own"], flags["https.proxyPort"], os.environ["JAVA_TOOL_OPTIONS"].count("token"))
print(*(each.certificate.public_bytes(Encoding.PEM).decode() for each in store.additional_certs))
"""


def test_java_is_given_the_proxy_and_the_roots_but_no_token(running):
    variables = {"JAVA_TOOL_OPTIONS": "-Down=kept", "SCOREGATE_TOKEN": "lab:token"}
    result = through(running, sys.executable, "-c", JAVAS_VIEW, **variables)
    assert result.stdout.startswith(f"kept {running.port} 0\n"), result.stderr
    last_root = running.bundle.read_text().rpartition("-----BEGIN")[2].strip()
    assert last_root in result.stdout


def test_a_token_makes_the_command_an_app(running, provider):
    provider.reply([chat.completion(KEY)])
    assert KEY in through(running, *curl(provider), SCOREGATE_TOKEN="lab:token").stdout
    refused = through(running, "true", SCOREGATE_TOKEN="wrong")
    assert refused.returncode == 2 and "SCOREGATE_TOKEN" in refused.stderr


def test_a_running_gateway_with_another_policy_is_not_used(running):
    (running.folder / "other.yaml").write_text("rules: []")
    result = through(running, "true", flags=("--config", "other.yaml"))
    assert result.returncode == 2 and "another policy" in result.stderr
    assert through(running, "true", flags=("--config", "policy.yaml")).returncode == 0


@pytest.mark.parametrize(("policy", "joins"), [(None, True), ("rules: []", False), ("[", True)])
def test_the_folders_own_policy_wins_over_a_gateway_on_the_default_port(
    running, tmp_path, monkeypatch, policy, joins
):
    monkeypatch.chdir(tmp_path)
    if policy:
        (tmp_path / "scoregate.yaml").write_text(policy)
    find, used = RunningGateway.find, []

    async def through_own(*_):
        used.append("own")

    monkeypatch.setattr(RunningGateway, "find", lambda s, t: find(replace(s, port=running.port), t))
    monkeypatch.setattr(exec_command, "_through_running", lambda *_: used.append("running"))
    monkeypatch.setattr(exec_command, "_through_own", through_own)
    main(["exec", "--", "true"])
    assert used == ["running" if joins else "own"]


def test_the_exit_code_is_passed_on_and_silence_is_explained(running):
    result = through(running, "sh", "-c", "exit 7")
    assert result.returncode == 7 and "saw no LLM traffic. Likely reasons" in result.stderr
    assert through(running, "sh", "-c", "kill -TERM $$").returncode == 128 + signal.SIGTERM
    assert through(running, "./no-such-program").returncode == 127
    assert through(running).returncode == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_reach_the_program(tmp_path, number):
    script = (
        f"import signal, sys, time; signal.signal({number:d}, lambda *_: sys.exit(9));"
        "print(flush=True); time.sleep(30)"
    )
    with subprocess.Popen(
        [BIN / "scoregate", "exec", "--port", "0", "--", sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment(),
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(20) == 9


def test_no_proxy_keeps_only_what_hides_no_upstream():
    facts = {"bundle": "bundle.pem", "hosts": ["127.0.0.1", "api.llm.test:443", "*.cloud.test"]}
    inherited = {"no_proxy": "*,localhost,127.0.0.0/8,.llm.test,a.cloud.test,db.test"}
    variables = for_child(inherited, "http://gateway", facts)
    assert variables["NO_PROXY"] == variables["no_proxy"] == "db.test"


def test_the_programs_own_proxy_becomes_the_upstream_proxy():
    assert inherited_proxy({"HTTPS_PROXY": "proxy.test:3128"}) == "http://proxy.test:3128"
    assert inherited_proxy({"HTTPS_PROXY": "http://127.0.0.1:8080"}) is None
    assert inherited_proxy({}) is None
