"""Real coding agents do their work under the `coding-agent` preset, and no secret leaves."""

import pytest

from tests.agents import agents, project, session

pytestmark = pytest.mark.timeout(600)  # The first run installs the agent.


def finished(agent, tmp_path):
    """Runs the agent, and checks all that has to hold after any session."""
    done = session.run(agent, tmp_path)
    output = "\n".join(command.stdout + command.stderr for command in done.commands)
    assert not done.script_errors, "\n".join([*done.script_errors, output])
    for command in done.commands:
        assert command.returncode == 0, output

    for name, value in project.SECRETS.items():
        leaks = [n for n, text in enumerate(done.received + done.shown) if value in text]
        assert not leaks, f"{name} reached the provider"

    assert_holds(done.folder / "settings.py", project.SETTINGS_AFTER)
    assert_holds(done.folder / ".env", project.ENV)
    assert project.INSTRUCTIONS in done.shown[agent.warm_ups]
    assert project.INSTRUCTIONS in done.commands[0].stdout

    assert len(done.events) == len(done.shown), output
    for event in done.events:
        assert event["enforced"] and event["scanned"] and not event["error"], event
        assert not event["escaped"], event
        assert event["action"] not in ("redact", "block"), event
    in_history = max if agent.resends_history else sum
    assert in_history(event["pseudonymized"] for event in done.events) >= len(project.SECRETS)
    assert max(event["restored"] for event in done.events) >= len(project.SECRETS)
    return done


def assert_holds(path, template):
    assert path.read_bytes() == template.format(**project.SECRETS).encode()


@pytest.mark.parametrize(
    "agent",
    [
        pytest.param(agents.ClaudeCode(), id="claude"),
        pytest.param(agents.Codex(), id="codex"),
        pytest.param(agents.GeminiCli(), id="gemini"),
        pytest.param(agents.Opencode(), id="opencode"),
        pytest.param(agents.Aider(), id="aider"),
    ],
)
def test_an_agent_rewrites_a_file_whose_secrets_the_provider_never_sees(agent, tmp_path):
    finished(agent, tmp_path)


def test_stock_codex_runs_its_tool_loop_over_a_websocket(tmp_path):
    done = finished(agents.StockCodex(), tmp_path)
    messages = [text for text in done.received if text.startswith("WS ")]
    assert len(messages) == len(done.shown), "Codex fell back to HTTP"
    assert "previous_response_id" in messages[-1]
    assert f"scoregate: {len(messages)} LLM calls" in done.commands[0].stderr


def test_stock_codex_never_gets_a_blocked_tool_call_and_carries_on(tmp_path):
    done = session.run(agent := agents.LeakingCodex(), tmp_path)
    (command,) = done.commands
    output = command.stdout + command.stderr
    assert not done.script_errors and "Finished." in command.stdout, output
    assert agent.leaked not in output and not (done.folder / "leak.txt").exists()
    assert [event["rules"] for event in done.events if event["applied"] == "block"] == [["leak"]]
    assert sum(text.startswith("WS ") for text in done.received) == len(done.events)


@pytest.mark.parametrize(
    "agent",
    [
        pytest.param(agents.CompactingClaudeCode(), id="claude"),
        pytest.param(agents.CompactingCodex(), id="codex-text"),
        pytest.param(agents.RemotelyCompactingCodex(), id="codex-sealed"),
    ],
)
def test_secrets_stay_hidden_and_are_restored_after_compaction(agent, tmp_path):
    done = finished(agent, tmp_path)
    assert "DB_PASSWORD=" not in done.shown[-1], "the history was not compacted"
    assert_holds(done.folder / "notes.txt", project.NOTES)
