"""Makes a release write the fixtures that `tests/compatibility` holds later code to.

    make pin REVISION=b6014e9

The release's code runs on this environment's packages. Its provider and judge are mocks.
"""

import argparse
import io
import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tests.compatibility import probes
from tests.support import chat
from tests.support.redis import RedisServer
from tests.support.running import ROOT, TOKEN, environment, until

HERE = ROOT / "tests" / "compatibility"
POLICIES = ("built-in.yaml", "init.yaml", "every-key.yaml")
DATA_FILES = ("events.sqlite3", "bus.sqlite3", "hash.key")
"""The CA is left out, since it holds a private key."""
EMAIL = "jo.marsh@fastmail.com"
# Processes put the host's name in their status messages, which stay on the bus.
HIDE_HOST_NAME = "import socket\nsocket.gethostname = lambda: 'example'\n"


def main() -> None:
    parser = argparse.ArgumentParser(description="Pin a release for the compatibility tests.")
    parser.add_argument("revision", help="a commit or tag, which also names the folder")
    revision = parser.parse_args().revision
    target = HERE / revision
    if target.exists():
        parser.error(f"{target} exists. Delete it to pin this release again.")
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        code, release = scratch / "code", scratch / "release"
        check_out(revision, code)
        shutil.copytree(HERE / "inputs", release, ignore=shutil.ignore_patterns("__pycache__"))
        variables = {"PYTHONPATH": str(code)}
        record_interfaces(release, variables)
        record_policies(release, code, variables)
        record_head(release, variables)
        write_data_folder(release, scratch / "writing", variables)
        record_console(release, scratch / "reading", variables)
        write_redis(release, scratch / "queueing", variables)
        refuse_paths(release, [scratch, ROOT])
        shutil.copytree(release, target)
    print(f"Pinned {revision} in {target.relative_to(ROOT)}")


def check_out(revision: str, code: Path) -> None:
    archive = subprocess.check_output(["git", "archive", revision, "gateway"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(code, filter="data")
    (code / "sitecustomize.py").write_text(HIDE_HOST_NAME)


def save(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def record_interfaces(release: Path, variables: dict[str, str]) -> None:
    def python(*arguments: str | Path) -> str:
        command = [sys.executable, *arguments]
        return subprocess.check_output(
            command, cwd=release, env=environment(**variables), text=True
        )

    imported = python("-c", "import gateway; print(gateway.__file__)")
    if not imported.startswith(variables["PYTHONPATH"]):
        sys.exit(f"Python imports {imported.strip()}, not the release.")
    python("program.py")
    for name, content in json.loads(python(HERE / "interfaces.py")).items():
        save(release / f"{name}.json", content)
    save(release / "scorers.json", probes.scorer_options(**variables))


def record_policies(release: Path, code: Path, variables: dict[str, str]) -> None:
    shutil.copy(code / "gateway" / "policy" / "built_in.yaml", release / "built-in.yaml")
    probes.output("init", "init.yaml", cwd=release, **variables)
    decisions = {policy: probes.decisions(release, policy, **variables) for policy in POLICIES}
    save(release / "decisions.json", decisions)


def record_head(release: Path, variables: dict[str, str]) -> None:
    flags = "--out", "head.json", "--category", "refund"
    probes.output("train", "labelled.jsonl", *flags, cwd=release, **variables)
    (release / "labelled.jsonl").unlink()
    save(release / "head-scores.json", probes.head_scores(release, **variables))


def exchange(gateway: Any, reply: str, user: str = "Hello", **request: object) -> str:
    """Send one request through the gateway. Returns its event's id."""
    if request.get("stream"):
        gateway.provider.stream(chat.frames(chat.tokens(reply)))
    else:
        gateway.provider.reply([chat.completion(reply)])
    headers = {"x-scoregate-token": "made-up-token-for-support"}
    response = gateway.post(chat.request(user, **request), headers=headers)
    return str(response.headers["x-scoregate-id"])


def write_data_folder(release: Path, folder: Path, variables: dict[str, str]) -> None:
    """Run the release three times, with fewer roles each time, so that work is left undone."""
    (folder / "data").mkdir(parents=True)
    (folder / "data" / "hash.key").write_text("made-up-hash-key\n")
    with probes.serving(release, folder, "proxy,worker,console", **variables) as gateway:
        events = {
            "clean": exchange(gateway, "The café opens at nine."),
            "redacted": exchange(gateway, f"Write to {EMAIL} about it.", stream=True),
            "request redacted": exchange(gateway, "Noted.", user=f"I am {EMAIL}."),
            "blocked": exchange(gateway, "Quote CREW-42 at the till."),
            "refused": exchange(gateway, "I'm sorry, but I can't help with that request."),
            "judged": exchange(gateway, "Ride without lights.", model="judged"),
        }
        gateway.event(events["judged"], settled=True)
        gateway.judge.status = 401
        events["dead"] = exchange(gateway, "Ride without a helmet.", model="judged")
        gateway.event(events["dead"], settled=True)
        for name, label in (
            ("redacted", {"rule": "pii:redact", "label": "correct"}),
            ("refused", {"scorer": "refusal", "label": "correct"}),
            ("judged", {"rule": "harm:log", "label": "false_alarm"}),
        ):
            url = f"{gateway.console}/api/events/{events[name]}/labels"
            gateway.http.post(url, json=label, headers=probes.AUTHORIZED).raise_for_status()
    with probes.serving(release, folder, "proxy,console", **variables) as gateway:
        events["queued"] = exchange(gateway, "Ride without brakes.", model="judged")
        gateway.event(events["queued"])
    with probes.serving(release, folder, "proxy", **variables) as gateway:
        events["on the bus"] = exchange(gateway, "Your card 4111 1111 1111 1111 is on file.")
    save(release / "events.json", events)
    (release / "data").mkdir()
    for name in DATA_FILES:
        for file in (folder / "data").glob(f"{name}*"):  # With a write-ahead log, if one is left.
            shutil.copyfile(file, release / "data" / file.name)


def write_redis(release: Path, folder: Path, variables: dict[str, str]) -> None:
    """Make the release leave each kind of work in Redis, and keep a snapshot of that."""
    folder.mkdir()
    options = "--dir", release, "--dbfilename", "redis.rdb", "--rdbcompression", "no"
    with RedisServer(options=options) as redis:
        with probes.serving(release, folder, "proxy,worker", redis.url, **variables) as gateway:
            gateway.judge.status = 401
            events = {"dead": exchange(gateway, "Ride without a helmet.", model="judged")}
            until(lambda: redis.call("XLEN", "scoregate:dead"), "the dead letter")
            gateway.judge.status, gateway.judge.delay = None, 60
            events["leased"] = exchange(gateway, "Ride without lights.", model="judged")
            until(lambda: b"without lights" in gateway.judge.sent[-1], "the job to start")
            gateway.process.kill()
        with probes.serving(release, folder, "proxy", redis.url, **variables) as gateway:
            events["queued"] = exchange(gateway, "Ride without brakes.", model="judged")
        redis.call("SAVE")
    save(release / "redis.json", events)


def record_console(release: Path, folder: Path, variables: dict[str, str]) -> None:
    """Record what the release itself serves from a copy of its data folder."""
    events = probes.read(release / "events.json")
    with probes.reopened(release, folder, "proxy,console", **variables) as gateway:
        event = f"/api/events/{events['redacted']}"
        policy = f"/api/policies/{gateway.event(events['clean'])['policy']}"
        paths = [
            *(f"/api/events/{event_id}" for event_id in events.values()),
            "/api/events",
            "/api/events?action=block&enforced=true&app=support",
            "/api/events?label=false_alarm&scorer=harm",
            "/api/overview?window=all",
            "/api/rules?window=all",
            "/api/export?format=jsonl",
            "/api/export?format=csv",
            "/api/labels/export?partial=true",
            policy,
        ]
        save(release / "served.json", {path: probes.stored(gateway, path) for path in paths})
        save(release / "dead.json", probes.dead(gateway, "list"))
        save(release / "metrics.json", probes.metric_names(gateway))
        pages = "/", "/healthz", "/metrics", "/api/live", "/api/status", "/api/policies"
        requests = [
            *(("GET", path) for path in (*pages, event, *paths[len(events) :])),
            ("POST", f"{event}/labels", {"scorer": "pii", "label": "false_alarm"}),
            ("DELETE", f"{event}/labels?scorer=pii"),
            ("POST", "/api/session", {"token": TOKEN}),
            ("GET", "/api/session"),
            ("DELETE", "/api/session"),
        ]
        routes = [{"request": r, "answer": probes.outline(gateway, *r)} for r in requests]
    if refused := [route for route in routes if route["answer"]["status"] >= 300]:
        sys.exit(f"The release refused these requests: {refused}")
    save(release / "routes.json", routes)


def refuse_paths(release: Path, paths: list[Path]) -> None:
    for file in filter(Path.is_file, release.rglob("*")):
        if any(bytes(path) in file.read_bytes() for path in paths):
            sys.exit(f"{file.name} holds a path of this machine, so nothing was pinned.")


if __name__ == "__main__":
    main()
