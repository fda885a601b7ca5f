"""Questions that are put both to a release, when it is pinned, and to today's code.

Each goes through a command or an HTTP route. `variables` reach the process, and choose the code
that runs when they hold PYTHONPATH.
"""

import csv
import io
import json
import shutil
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from tests.support.judge import MockJudge
from tests.support.provider import Provider
from tests.support.running import TOKEN, Running, scoregate

AUTHORIZED = {"authorization": f"Bearer {TOKEN}"}


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def output(*arguments, **options):
    """What a command prints. The command has to succeed."""
    done = scoregate(*arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


@contextmanager
def serving(release, folder, roles, redis_url=None, **variables):
    """A gateway in `folder` under the release's policy, with a mock provider and a mock judge."""
    with Provider() as provider, MockJudge() as judge:
        variables |= {"PROVIDER_URL": provider.url, "JUDGE_URL": judge.url}
        # The store keeps the policy's path, so a relative one is given.
        flags = "--config", "policy.yaml", "--roles", roles
        policy = read(release / "gateway.json") | ({"redis_url": redis_url} if redis_url else {})
        with Running(folder, policy, *flags, **variables) as gateway:
            gateway.provider, gateway.judge, gateway.variables = provider, judge, variables
            yield gateway


@contextmanager
def reopened(release, folder, roles, **variables):
    """A gateway on a copy of the release's data folder, once it has stored what the bus held."""
    shutil.copytree(release / "data", folder / "data")
    with serving(release, folder, roles, **variables) as gateway:
        gateway.event(read(release / "events.json")["on the bus"])
        yield gateway


def dead(gateway, *arguments):
    flags = "--json", "--config", "policy.yaml", "--data-dir", "data"
    return json_lines(output("dead", *arguments, *flags, cwd=gateway.folder, **gateway.variables))


def stored(gateway, path):
    """The answer to a GET, less the parts that depend on the time of asking."""
    response = gateway.api(path)
    assert response.status_code == 200, response.text
    if "format=csv" in path:
        return list(csv.DictReader(io.StringIO(response.text)))
    if "export" in path:
        return json_lines(response.text)
    if path.startswith("/api/overview"):
        return {key: response.json()[key] for key in ("totals", "added_ms", "digests")}
    if path.startswith("/api/rules"):
        return response.json()["rules"]
    if path.startswith("/api/policies/"):
        return {key: value for key, value in response.json().items() if key != "loaded"}
    return response.json()


def outline(gateway, method, path, body=None):
    """A route's status and content type, and the top-level keys of an answer in JSON."""
    url = gateway.console + path
    headers = AUTHORIZED | {"origin": gateway.console}
    with gateway.http.stream(method, url, json=body, headers=headers) as response:
        kind = response.headers.get("content-type", "").partition(";")[0]
        keys = json.loads(response.read()) if kind == "application/json" else ()
    return {"status": response.status_code, "type": kind, "keys": dict.fromkeys(keys, True)}


def metric_names(gateway):
    families = text_string_to_metric_families(gateway.api("/metrics").text)
    return {family.name: family.type for family in families if family.name.startswith("scoregate")}


def scanned(release, policy, **variables):
    """What `scoregate scan` makes of the release's replies, once `check` has passed the policy."""
    with MockJudge() as judge:
        options = {"cwd": release, "JUDGE_URL": judge.url, **variables}
        output("check", policy, **options)
        return json_lines(output("scan", "--json", "--config", policy, "replies.jsonl", **options))


def decisions(release, policy, **variables):
    """Scores are left out, since a later scorer may rate the same finding differently."""
    return [
        {"action": row["action"], "rules": sorted(row["rules"]), "text": row["text"]}
        for row in scanned(release, policy, **variables)
    ]


def head_scores(release, **variables):
    return [row["scores"][0]["value"] for row in scanned(release, "head.yaml", **variables)]


def scorer_options(**variables):
    """The names of each scorer type's options."""
    types = json.loads(output("scorers", "--json", **variables))
    return {entry["type"]: {option["name"]: True for option in entry["options"]} for entry in types}
