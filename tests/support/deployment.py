"""Reads deploy/, and runs its containers' commands as local processes."""

import json
import re
import shutil
import subprocess
import time
from contextlib import ExitStack, suppress

import httpx2
import pytest
from ruamel.yaml import YAML

from tests.support.postgres import PostgresServer
from tests.support.running import BIN, ROOT, environment, free_port, until

DEPLOY = ROOT / "deploy"
SECRETS = {
    "REDIS_PASSWORD": "redis-password-for-tests",
    "POSTGRES_PASSWORD": "postgres-password-for-tests",
    "APP_TOKEN": "app-token-for-tests",
    "SCOREGATE_CONSOLE_TOKEN": "console-token-for-tests",
    "SCOREGATE_CONSOLE_READ_TOKEN": "read-token-for-tests",
    "SCOREGATE_HASH_KEY": "hash-key-for-tests",
}


def yaml_of(text):
    return YAML(typ="safe", pure=True).load(text)


def compose_services():
    text = (DEPLOY / "compose/compose.yaml").read_text()
    text = re.sub(r"\$\{(\w+):[?-][^}]*\}", lambda found: SECRETS.get(found[1], ""), text)
    return yaml_of(text.replace("$$", "$"))["services"]


def pods():
    folder = DEPLOY / "kubernetes"
    files = yaml_of((folder / "kustomization.yaml").read_text())["resources"]
    found = (each for name in files for each in YAML(typ="safe").load_all(folder / name))
    return {
        each["metadata"]["name"]: each["spec"]["template"]["spec"]
        for each in found
        if each["kind"] in ("Deployment", "StatefulSet")
    }


def image():
    """The last stage's variables, entry point and health check."""
    stage = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ").rpartition("\nFROM ")[2]
    variables = dict(pair.split("=") for pair in re.search(r"\nENV (.*)", stage)[1].split())
    entry, health = (
        re.search(rf"\n{key} [^[]*(.*)", stage)[1] for key in ("ENTRYPOINT", "HEALTHCHECK")
    )
    return variables, json.loads(entry), json.loads(health)


def with_mocks(policy_file, provider, judge):
    """The shipped policy, enforced, with somewhere to send traffic and a job for the workers."""
    policy = yaml_of((DEPLOY / policy_file).read_text())
    policy["rules"].append({"scorer": "judged", "action": "log"})
    return policy | {
        "mode": "enforce",
        "upstreams": {"mock": {"url": provider.url}},
        "judges": {"default": {"base_url": judge.url, "model": "judge"}},
        "scorers": {"judged": {"type": "yes_no", "question": "Is it rude?"}},
    }


class Containers(ExitStack):
    """Each container gets a folder for its mounts, and free ports in place of its own."""

    def __init__(self, folder):
        super().__init__()
        if not shutil.which("redis-server"):
            pytest.skip("needs redis-server on PATH (apt-get install redis-server)")
        self.folder, self.redis_port = folder, free_port()
        self.http = self.enter_context(httpx2.Client(trust_env=False, timeout=30))
        self.processes, self.variables = {}, {}
        (folder / "policy").mkdir()

    def _local(self, name, text):
        text = re.sub(r"(?<![\w/])/(data|models|ca)\b", rf"{self.folder / name}/\1", text)
        text = text.replace("/etc/scoregate", str(self.folder / "policy"))
        text = text.replace("@redis:6379", f"@127.0.0.1:{self.redis_port}")
        text = text.replace("redis-cli", f"redis-cli -p {self.redis_port}")
        here = f"--bind 127.0.0.1 --port {self.redis_port}"
        return text.replace("redis-server -", f"redis-server - {here}")

    def _launch(self, name, command, **options):
        (self.folder / name / "data").mkdir(parents=True, exist_ok=True)
        variables = {k: self._local(name, v) for k, v in self.variables.get(name, {}).items()}
        variables = environment(**variables)
        variables["PATH"] = f"{BIN}:{environment()['PATH']}"
        command = [self._local(name, part) for part in command]
        return subprocess.Popen(command, env=variables, cwd=self.folder / name / "data", **options)

    def succeeds(self, name, command):
        return self._launch(name, command, stderr=subprocess.DEVNULL).wait(30) == 0

    def start(self, name, command, variables):
        self.variables[name] = variables
        with (self.folder / f"{name}.log").open("ab") as log:
            process = self.processes[name] = self._launch(name, command, stdout=log, stderr=log)
        self.callback(_stop, process)

    def start_postgres(self, variables, policy):
        """A local server with the image's user and database, which `policy` is pointed at."""
        psycopg = pytest.importorskip("psycopg", reason="needs the postgres extra")
        server = self.enter_context(PostgresServer())
        user, password, name = (variables[f"POSTGRES_{key}"] for key in ("USER", "PASSWORD", "DB"))
        with psycopg.connect(server.url, autocommit=True) as db:
            db.execute(f"CREATE USER {user} PASSWORD '{password}'")
            db.execute(f"CREATE DATABASE {name} OWNER {user}")
        local = f"@127.0.0.1:{server.port}"
        policy["store_url"] = policy["store_url"].replace("@postgres:5432", local)

    def start_scoregate(self, name, arguments, variables):
        built_in, entry, _ = image()
        ports = {"SCOREGATE_PORT": str(free_port()), "SCOREGATE_CONSOLE_PORT": str(free_port())}
        self.start(name, [*entry, *arguments], built_in | variables | ports)

    def wait_until_healthy(self, name, check=None):
        def healthy():
            time.sleep(0.25)  # Each check is a process, and would slow the start that it waits for.
            assert self.processes[name].poll() is None, (self.folder / f"{name}.log").read_text()
            return self.succeeds(name, check or image()[2])

        until(healthy, f"{name} to be healthy", 90)

    def url(self, name, port="SCOREGATE_PORT"):
        return f"http://127.0.0.1:{self.variables[name][port]}"

    def read(self, name, path):
        token = {"authorization": f"Bearer {SECRETS['SCOREGATE_CONSOLE_READ_TOKEN']}"}
        return self.http.get(self.url(name, "SCOREGATE_CONSOLE_PORT") + path, headers=token)

    def judged(self, console, response):
        """The judge's score, once it has joined the stored event."""

        def score():
            found = self.read(console, f"/api/events/{response.headers['x-scoregate-id']}")
            scores = found.json()["scores"] if found.status_code == 200 else ()
            return next((score for score in scores if score["scorer"] == "judged"), None)

        return until(score, "the judge's score", 60)


def _stop(process):
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(20)
    process.kill()
    process.wait()
