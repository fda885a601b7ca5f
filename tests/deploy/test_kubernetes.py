"""The pods' own commands and variables as local processes, with the CA that the docs make."""

import json
import re
import ssl
import subprocess

import httpx2
import trustme

from tests.support import chat
from tests.support.deployment import DEPLOY, SECRETS, Containers, pods, with_mocks
from tests.support.dialects import MASKED, SENTENCE
from tests.support.judge import MockJudge
from tests.support.provider import Provider
from tests.support.running import until

PODS = pods()


def variables_of(container):
    variables = {}
    if "envFrom" in container:
        variables = {name: value for name, value in SECRETS.items() if "PASSWORD" not in name}
    for entry in container["env"]:
        if source := entry.get("valueFrom"):
            value = SECRETS[f"{source['secretKeyRef']['name'].upper()}_PASSWORD"]
        else:
            value = entry["value"]
        variables[entry["name"]] = re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], value)
    return variables


def publish(folder, version, policy):
    """As the kubelet updates a ConfigMap's volume: by swapping a link to a new folder."""
    (folder / version).mkdir()
    (folder / version / "policy.yaml").write_text(json.dumps(policy))
    (folder / "..next").symlink_to(version)
    (folder / "..next").replace(folder / "..data")


def make_ca(folder):
    text = (DEPLOY.parent / "docs/deploy.md").read_text().replace("\\\n", " ")
    folder.mkdir(parents=True)
    command = re.search(r"^openssl req .*", text, re.MULTILINE)[0]
    subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)
    return ssl.create_default_context(cafile=folder / "tls.crt")


def test_the_pods_sign_with_the_secrets_ca_share_redis_and_reload_the_config_map(tmp_path):
    upstream_ca, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    upstream_ca.issue_cert("localhost").configure_cert(tls)
    upstream_ca.cert_pem.write_to_path(tmp_path / "upstream.pem")
    with Provider(tls) as provider, MockJudge(score=1) as judge, Containers(tmp_path) as stack:
        provider.reply([chat.completion(SENTENCE)])
        policy = with_mocks("kubernetes/policy.yaml", provider, judge)
        stack.start_postgres(variables_of(PODS["postgres"]["containers"][0]), policy)
        publish(tmp_path / "policy", "..1", policy)
        (tmp_path / "policy/policy.yaml").symlink_to("..data/policy.yaml")
        trusting = make_ca(tmp_path / "proxy/ca")
        assert stack.succeeds("proxy", PODS["proxy"]["initContainers"][0]["command"])

        (redis,) = PODS["redis"]["containers"]
        stack.start("redis", redis["command"], variables_of(redis))
        stack.wait_until_healthy("redis", redis["readinessProbe"]["exec"]["command"])
        roots = {"SCOREGATE_UPSTREAM_CA": str(tmp_path / "upstream.pem")}
        for name in ("console", "worker", "proxy"):
            (container,) = PODS[name]["containers"]
            stack.start_scoregate(name, container["args"], variables_of(container) | roots)
            stack.wait_until_healthy(name)
            for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
                url = stack.url(name, "SCOREGATE_CONSOLE_PORT")
                # The kubelet has no token, and names the pod's address.
                assert stack.http.get(url + container[probe]["httpGet"]["path"]).status_code == 200

        proxy = stack.url("proxy").replace("//", f"//app:{SECRETS['APP_TOKEN']}@")
        with httpx2.Client(proxy=proxy, verify=trusting, trust_env=False, timeout=30) as client:

            def ask():
                return client.post(f"{provider.url}/v1/chat/completions", json=chat.request())

            response = ask()
            assert chat.assemble(response.content)["content"] == SENTENCE
            assert stack.judged("console", response)["value"] == 1
            policy["rules"].append({"scorer": "pii", "action": "redact"})
            publish(tmp_path / "policy", "..2", policy)
            until(lambda: MASKED in ask().text, "the new policy")
        stack.processes["proxy"].kill()  # Its drain delay is not waited for.
