"""`scoregate demo`, left running."""

import re
import subprocess
from collections import Counter

import httpx2

from tests.support.running import BIN, environment, until


def traits(events):
    spans = (span for event in events for score in event["scores"] for span in score["spans"])
    found = {event["applied"] for event in events} | {event["app"] for event in events}
    if max(Counter(span["digest"] for span in spans).values(), default=0) > 1:
        found.add("repeated")
    for event in events:
        found.add("streamed" if event["stream"] else "buffered")
        found.add("scanned" if event["scanned"] else "unscanned")
        found.add("enforced" if event["enforced"] else "shadow")
        found.update(piece["channel"] for piece in event["pieces"])
        found.update(score["scorer"] for score in event["scores"] if score["value"])
    return found


def test_the_demo_fills_the_console_quietly(tmp_path):
    wanted = {"pass", "log", "redact", "block", "storefront", "helpdesk", "ops-agent", "repeated"}
    wanted |= {"streamed", "buffered", "unscanned", "shadow", "tool_call", "secrets", "overpromise"}
    wanted |= {"checkout", "pseudonymize"}
    output = tmp_path / "output"
    command = [BIN / "scoregate", "demo", "--port", "0", "--console-port", "0"]
    with output.open("wb") as sink:
        demo = subprocess.Popen(command, env=environment(), stdout=sink, stderr=sink, cwd=tmp_path)
    try:
        link = until(lambda: re.search(r"(\S+)/#token=(\S+)\n", output.read_text()), "the link")
        headers = {"authorization": f"Bearer {link[2]}"}
        with httpx2.Client(base_url=link[1], headers=headers, trust_env=False) as client:
            until(
                lambda: wanted <= traits(client.get("/api/events").json()["events"]),
                "every kind of traffic",
                seconds=60,
            )
        demo.terminate()
        assert demo.wait(20) == 0
    finally:
        demo.kill()
    assert output.read_text().splitlines()[-1].startswith("  Base URL")
