"""`scoregate exec`"""

import asyncio
import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gateway.cli.exec import base_urls, child, java, variables
from gateway.cli.exec.remote import RunningGateway
from gateway.policy.mistakes import PolicyError
from gateway.proxy.counts import TrafficCounts
from gateway.runtime import logs
from gateway.runtime.gateway import Gateway
from gateway.runtime.policy_file import policy_path, read_text
from gateway.runtime.settings import ROLES, Settings, StartError

LOG_FILE = "exec.log"

_SHOWN = 8
_REASONS = (
    "The program made no LLM call, or failed before it did.",
    "Its HTTP client ignores HTTPS_PROXY, as aiohttp does by default. "
    "Point its base URL at `scoregate run`.",
    "Its provider is not an upstream. Add the host under `upstreams` in the policy. "
    "A preset has no file until `scoregate init --preset NAME` writes one.",
    "It sends no proxy credentials, as Java does, so a running gateway cannot tell its calls "
    "from others. Pass --port 0 to count them.",
)


def main(arguments: Namespace) -> int:
    program: list[str] = arguments.program
    program = program[1:] if program[:1] == ["--"] else program
    if not program:
        raise StartError("name a program, as in: scoregate exec -- python app.py")
    settings = Settings.from_variables(flags=vars(arguments))
    token = os.environ.get("SCOREGATE_TOKEN") or None

    def given(name: str) -> bool:
        return bool(getattr(arguments, name) or os.environ.get(f"SCOREGATE_{name.upper()}"))

    remote = RunningGateway.find(settings, token) if settings.port else None
    if remote:
        with closing(remote):
            difference = _difference(remote, settings, arguments)
            if difference is None and (given("port") or not _misses_own_file(remote, settings)):
                return _through_running(remote, program, token)
        if given("port"):
            raise StartError(
                f"the gateway on port {settings.port} {difference}. "
                "Pass --port 0 to start another for this command."
            )
    # Free ports by default: a second command must not come to rely on a gateway about to stop.
    own = replace(
        settings,
        host="127.0.0.1",
        port=settings.port if given("port") else 0,
        console_port=settings.console_port if given("console_port") else 0,
        roles=frozenset(ROLES),
        workers=1,
        upstream_proxy=settings.upstream_proxy or variables.inherited_proxy(os.environ),
        tls_cert=None,
        tls_key=None,
    )
    return asyncio.run(_through_own(Gateway(own), program, token))


def _difference(remote: RunningGateway, settings: Settings, arguments: Namespace) -> str | None:
    """Why the running gateway is not the one that was asked for."""
    if remote.facts.get("processes", 1) > 1:
        return "has several workers, so it cannot count one command's traffic"
    if settings.enforce and not remote.facts["enforced"]:
        return "is in shadow mode"
    if (settings.config or settings.preset) and _has_another_policy(remote, settings):
        return "has another policy"
    if arguments.upstream_ca or arguments.upstream_proxy:
        return "has its own upstream settings"
    if not os.access(remote.facts["bundle"], os.R_OK):
        return "keeps its CA where this user cannot read it"
    return None


def _has_another_policy(remote: RunningGateway, settings: Settings) -> bool:
    text = read_text(policy_path(settings.config, settings.preset), settings.preset)
    return remote.facts["policy_hash"] not in {text.load(enforce).hash for enforce in (False, True)}


def _misses_own_file(remote: RunningGateway, settings: Settings) -> bool:
    """Whether this folder has a policy file that the running gateway would not apply."""
    try:
        return bool(policy_path(None, settings.preset)) and _has_another_policy(remote, settings)
    except (PolicyError, StartError):  # It may need variables that only the gateway was given.
        return False


def _through_running(remote: RunningGateway, program: list[str], token: str | None) -> int:
    url = variables.proxy_address(remote.url, remote.run, token or remote.run)
    code = asyncio.run(_run(program, remote.url, url, remote.facts))
    print(_summary(remote.counts(), remote.facts, f"the gateway at {remote.url}"), file=sys.stderr)
    return code


async def _through_own(gateway: Gateway, program: list[str], token: str | None) -> int:
    # Imported late: with a gateway already running, mitmproxy would only slow the start.
    from gateway.cli.serving import serving
    from gateway.proxy.control import describe

    if token and gateway.policy.app_for(token) is None:
        raise StartError("SCOREGATE_TOKEN does not belong to any app in the policy.")
    log = gateway.settings.data_dir / LOG_FILE
    try:
        log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        logs.configure(descriptor=os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600))
    except OSError as error:
        raise StartError(f"cannot write {log}: {error.strerror}.") from None
    async with serving(gateway) as proxy:
        assert proxy is not None
        facts = describe(gateway.policy, proxy.bundle)
        url = f"http://127.0.0.1:{proxy.port}"
        code = await _run(program, url, variables.proxy_address(url, "app", token), facts)
    print(_summary(proxy.addon.counts, facts, f"its log is {log}"), file=sys.stderr)
    return code


async def _run(program: list[str], url: str, proxy: str, facts: Mapping[str, Any]) -> int:
    """Run the program through the gateway at `url`. `proxy` is that URL with any credentials."""
    environment = variables.for_child(os.environ, proxy, facts)
    environment |= base_urls.rebased(os.environ, program, url, upstreams := facts.get("urls", {}))
    for name in base_urls.unread(os.environ, url, upstreams):
        print(
            f"scoregate: warning: {name} names a local server that is not an upstream, so this "
            "policy will not apply to calls sent there. Unset it, or add it under `upstreams`.",
            file=sys.stderr,
        )
    with TemporaryDirectory(prefix="scoregate-") as folder:
        store = Path(folder, "roots.p12")
        java.write_trust_store(Path(facts["bundle"]), store)
        flags = f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} {java.options(url, store)}"
        return await child.run(program, environment | {"JAVA_TOOL_OPTIONS": flags.strip()})


def _summary(counts: TrafficCounts | None, facts: Mapping[str, Any], where: str) -> str:
    if counts is None:
        return f"scoregate: no summary, since {where} stopped before the command did."
    total = sum(counts.outcomes.values())
    if total:
        calls = _counted(total, "LLM call")
        outcomes = ", ".join(f"{number} {name}" for name, number in counts.outcomes.items())
        lines = [f"scoregate: {calls}: {outcomes}."]
        if counts.escaped:
            lines.append(f"  {'Got out':<10} a flagged value, in {counts.escaped} of {calls}")
        if counts.pseudonymized or counts.restored:
            replaced = f"{_counted(counts.pseudonymized, 'value')} pseudonymized in requests"
            lines.append(f"  {'Stand-ins':<10} {replaced}, {counts.restored} restored in replies")
        if counts.markers_returned:
            markers = _counted(counts.markers_returned, "[REDACTED:...] marker")
            lines += [
                f"  {'Warning':<10} {markers} came back in tool calls, in place of real values.",
                f"  {'':<10} Check what the program wrote, and use pseudonymize instead of redact.",
            ]
    else:
        lines = ["scoregate: saw no LLM traffic. Likely reasons:"]
        lines += [f"  - {reason}" for reason in _REASONS]
    for label, by_name in (
        ("Upstreams", counts.upstreams),
        ("Rules", counts.rules),
        ("Problems", counts.problems),
        ("Not read", counts.unread_hosts),
    ):
        if by_name:
            shown = [f"{name} ({number})" for name, number in Counter(by_name).most_common(_SHOWN)]
            more = [f"{len(by_name) - _SHOWN} more"] if len(by_name) > _SHOWN else []
            lines.append(f"  {label:<10} {', '.join(shown + more)}")
    mode = "enforce" if facts["enforced"] else "shadow"
    lines.append(f"  {'Policy':<10} {facts['policy']}, in {mode} mode; {where}")
    return "\n".join(lines)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
