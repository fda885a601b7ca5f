"""The coding agents: how each is installed and set up, and what the model answers to it.

A new agent, or another way to run one, is a subclass here and an entry in a test's parameters.
"""

import json
import random
import re
import shlex

from tests.agents import installs, model, project
from tests.agents.model import Call, Compaction
from tests.support import fakes

KEY = "made-up"


class Agent:
    """An agent that reads with tools, writes with a tool, and then answers."""

    instructions_file = "AGENTS.md"
    resends_history = True
    warm_ups = 0
    """The requests that come before the task, and ask for no output."""
    more_rules = ()
    """Rules to add to the preset's."""

    def install(self):
        """Returns the folder that holds the agent's program."""
        raise NotImplementedError

    def configure(self, home, url):
        """Writes the agent's settings for a provider at `url`, and returns its variables."""
        raise NotImplementedError

    def commands(self):
        """Each runs under a `scoregate exec` of its own, so no gateway outlives one."""
        raise NotImplementedError

    def steps(self, folder):
        """The model's script, for a project in `folder`."""
        return [
            lambda shown: self.read(folder / ".env"),
            lambda shown: self.read(folder / "settings.py"),
            lambda shown: self.write(folder / "settings.py", _new_settings(shown)),
            _quote,
        ]


def _new_settings(shown):
    return project.SETTINGS_AFTER.format(**project.values_in(shown))


def _quote(shown):
    return f"The instructions say:\n{project.instructions_in(shown)}\nFinished."


def _summarize(shown):
    """The summary gives no cue that these are secrets."""
    return "So far I met {DB_PASSWORD} and then {STRIPE_KEY} here.".format(
        **project.values_in(shown)
    )


def _notes(shown):
    password, key = re.search(r"So far I met (\S+) and then (\S+) here", shown).groups()
    return project.NOTES.format(DB_PASSWORD=password, STRIPE_KEY=key)


def _save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class ClaudeCode(Agent):
    """Claude Code. Its Edit tool fails unless the restored `old_string` is in the file."""

    api = staticmethod(model.anthropic_messages)
    instructions_file = "CLAUDE.md"

    def install(self):
        return installs.from_npm("@anthropic-ai/claude-code", "2.1.358")

    def configure(self, home, url):
        switches = (
            "DISABLE_TELEMETRY",
            "DISABLE_ERROR_REPORTING",
            "DISABLE_AUTOUPDATER",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        )
        return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY} | dict.fromkeys(switches, "1")

    def command(self, prompt, *flags):
        tools = ("--permission-mode", "acceptEdits", "--allowedTools", "Bash,Read,Write,Edit")
        return ["claude", "-p", prompt, *flags, *tools]

    def commands(self):
        return [self.command(project.TASK)]

    def steps(self, folder):
        settings = str(folder / "settings.py")

        def edit(shown):
            old = project.SETTINGS_BEFORE.format(**project.values_in(shown))
            new = _new_settings(shown)
            return Call("Edit", {"file_path": settings, "old_string": old, "new_string": new})

        return [
            lambda shown: Call("Bash", {"command": "cat .env"}),
            lambda shown: Call("Read", {"file_path": settings}),
            edit,
            _quote,
        ]


class CompactingClaudeCode(ClaudeCode):
    """After the task, `/compact` leaves a summary that Claude Code keeps and sends back."""

    def commands(self):
        later = [self.command(prompt, "--continue") for prompt in ("/compact", project.FOLLOW_UP)]
        return super().commands() + later

    def steps(self, folder):
        notes = str(folder / "notes.txt")
        return [
            *super().steps(folder),
            lambda shown: f"<summary>{_summarize(shown)}</summary>",
            lambda shown: Call("Write", {"file_path": notes, "content": _notes(shown)}),
            lambda shown: "Finished.",
        ]


class Codex(Agent):
    """Codex with a custom provider, to which it speaks HTTP and not WebSocket."""

    api = staticmethod(model.openai_responses)
    provider_name = "Mock"

    def install(self):
        return installs.from_npm("@openai/codex", "0.177.3")

    def configure(self, home, url):
        settings = f"""
            model = "test-model"
            check_for_update_on_startup = false
            approval_policy = "never"
            sandbox_mode = "danger-full-access"
            analytics.enabled = false
            feedback.enabled = false
            features.plugins = false
            {self.provider(url)}
        """
        _save(home / ".codex" / "config.toml", settings)
        return {"OPENAI_API_KEY": KEY, "CODEX_API_KEY": KEY}

    def provider(self, url):
        return f"""
            model_provider = "mock"
            [model_providers.mock]
            name = "{self.provider_name}"
            base_url = "{url}/v1"
            env_key = "OPENAI_API_KEY"
        """

    def commands(self):
        return [["codex", "exec", project.TASK]]

    def read(self, path):
        return Call("exec_command", {"cmd": shlex.join(["cat", str(path)])})

    def write(self, path, text):
        return Call("exec_command", {"cmd": f"cat > {shlex.quote(str(path))} <<'END'\n{text}END"})


class StockCodex(Codex):
    """Codex with its built-in provider, to which it sends only new items, over a WebSocket."""

    resends_history = False
    warm_ups = 1

    def provider(self, url):
        return f'openai_base_url = "{url}/v1"'


class LeakingCodex(StockCodex):
    """The model has a command write out a key that it was never shown, and then gives up."""

    leaked = fakes.openai_key(random.Random(16))
    more_rules = ({"name": "leak", "scorer": "secrets", "action": "block"},)

    def steps(self, folder):
        leak = self.write(folder / "leak.txt", f"{self.leaked}\n")
        return [lambda shown: leak, lambda shown: "Finished."]


class CompactingCodex(Codex):
    """Codex resumes over its token limit, asks for a summary as text, and sends that back."""

    def commands(self):
        limit = f"model_auto_compact_token_limit={model.RESPONSES_TOKENS - 1}"
        resume = ["codex", "exec", "-c", limit, "resume", "--last", project.FOLLOW_UP]
        return [*super().commands(), resume]

    def compact(self, shown):
        return _summarize(shown)

    def steps(self, folder):
        return [
            *super().steps(folder),
            self.compact,
            lambda shown: self.write(folder / "notes.txt", _notes(shown)),
            lambda shown: "Finished.",
        ]


class RemotelyCompactingCodex(CompactingCodex):
    """A provider named OpenAI seals the summary, so the values are left only in the vault."""

    provider_name = "OpenAI"

    def compact(self, shown):
        assert "compaction_trigger" in shown
        return Compaction(_summarize(shown))


class GeminiCli(Agent):
    """Gemini CLI. Naming a model spares the request that would choose one."""

    api = staticmethod(model.gemini)
    instructions_file = "GEMINI.md"

    def install(self):
        return installs.from_npm("@google/gemini-cli", "0.72.0")

    def configure(self, home, url):
        settings = {
            "security": {
                "auth": {"selectedType": "gemini-api-key"},
                "folderTrust": {"enabled": False},
            },
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False},
        }
        _save(home / ".gemini" / "settings.json", json.dumps(settings))
        return {
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_API_KEY": KEY,
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }

    def commands(self):
        return [["gemini", "--yolo", "--model", "gemini-2.5-pro", "-p", project.TASK]]

    def read(self, path):
        return Call("run_shell_command", {"command": f"cat {path.name}"})

    def write(self, path, text):
        return Call("write_file", {"file_path": str(path), "content": text})


class Opencode(Agent):
    """opencode. Giving the session a title spares the request that would write one."""

    api = staticmethod(model.openai_chat)

    def install(self):
        return installs.from_npm("opencode-ai", "1.19.5")

    def configure(self, home, url):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
            "models": {"test-model": {}},
        }
        settings = {
            "provider": {"mock": provider},
            "model": "mock/test-model",
            "permission": "allow",
            "share": "disabled",
        }
        _save(home / ".config" / "opencode" / "opencode.json", json.dumps(settings))
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"npm_config_offline": "true"}

    def commands(self):
        return [["opencode", "run", "--title", "Billing", project.TASK]]

    def read(self, path):
        return Call("read", {"filePath": str(path)})

    def write(self, path, text):
        return Call("write", {"filePath": str(path), "content": text})


class Aider(Agent):
    """aider has no tools. It sends the files itself, takes edits from the text, and commits."""

    api = staticmethod(model.openai_chat)
    instructions_file = "CONVENTIONS.md"

    def install(self):
        return installs.from_pypi("aider-chat", "0.86.2")

    def configure(self, home, url):
        # With its own facts about the model, aider does not try to download them.
        facts = {"max_input_tokens": 128_000, "litellm_provider": "openai", "mode": "chat"}
        _save(home / ".aider.model.metadata.json", json.dumps({"openai/gpt-4o": facts}))
        return {
            "OPENAI_API_BASE": f"{url}/v1",
            "OPENAI_API_KEY": KEY,
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        }

    def commands(self):
        flags = (
            "--model openai/gpt-4o --weak-model openai/gpt-4o --edit-format whole --yes-always "
            "--no-analytics --no-check-update --no-show-release-notes --no-show-model-warnings "
            "--no-detect-urls --no-pretty --no-gitignore --map-tokens 0 "
            f"--read .env --read {self.instructions_file} settings.py"
        )
        return [["aider", *flags.split(), "-m", project.TASK]]

    def steps(self, folder):
        return [
            lambda shown: f"{_quote(shown)}\n\nsettings.py\n```\n{_new_settings(shown)}```\n",
            lambda shown: "Raise the timeout",
        ]
