"""What a starting gateway tells its operator."""

from functools import partial
from pathlib import Path

from gateway.console.connecting import setup_lines
from gateway.policy.mode import exceptions_to_mode
from gateway.runtime.gateway import Gateway
from gateway.runtime.settings import is_loopback


def banner(gateway: Gateway, port: int | None, bundle: Path | None) -> str:
    policy, settings = gateway.policy, gateway.settings
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    host = f"[{host}]" if ":" in host else host
    if exceptions := exceptions_to_mode(policy):
        mode = f"{'enforce' if policy.enforced else 'shadow'}, but {exceptions}"
    elif policy.enforced:
        mode = "enforce"
    else:
        mode = "shadow: nothing is changed until you pass --enforce"
    processes = f"; {settings.workers} proxy processes" if settings.workers > 1 else ""
    lines = [
        "Scoregate is running.",
        f"  Policy   {policy.name} ({len(policy.rules)} rule{'s' * (len(policy.rules) != 1)})",
        f"  Mode     {mode}",
        f"  Roles    {', '.join(sorted(settings.roles))}{processes}",
        f"  Bus      {'Redis' if policy.redis_url else 'embedded'}; data in {settings.data_dir}",
    ]
    if "console" in settings.roles and policy.store_url:
        lines += ["  Store    PostgreSQL"]
    if "console" not in settings.roles:
        lines += [f"  Health   http://{host}:{gateway.console_port}/healthz"]
    if port is not None:
        proxy = f"{'https' if settings.tls_cert else 'http'}://{host}:{port}"
        # The console makes the lines afresh, since a reload can change upstreams and apps.
        lines_for = partial(setup_lines, proxy, bundle, not is_loopback(settings.host))
        gateway.services.live_state.setup_lines = lines_for
        setup = lines_for(policy)
        lines += [
            "",
            "Send an app through it by base URL:",
            *(f"  {line}" for line in setup.base_url),
            "or as a forward proxy:",
            *(f"  {line}" for line in setup.forward_proxy),
        ]
        if setup.token_required:
            lines += [
                "Each request needs an app's token: the proxy password, or x-scoregate-token."
            ]
    if "console" in settings.roles:
        # A token from the environment is the operator's secret, and logs get collected.
        token = "$SCOREGATE_CONSOLE_TOKEN" if settings.console_token else gateway.console_token
        console = f"http://{host}:{gateway.console_port}"
        link = "/" if settings.console_token else f"/#token={token}"
        lines += [
            "",
            "See what it saw:",
            f"  {console}{link}",
            f'  curl -H "Authorization: Bearer {token}" {console}/api/events',
        ]
    return "\n".join(lines) + "\n"
