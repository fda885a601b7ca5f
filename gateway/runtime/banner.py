"""What a starting gateway tells its operator."""

import shlex
from pathlib import Path

from gateway.runtime.gateway import Gateway
from gateway.runtime.settings import is_loopback


def banner(gateway: Gateway, port: int | None, bundle: Path | None) -> str:
    policy, settings = gateway.policy, gateway.settings
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    host = f"[{host}]" if ":" in host else host
    if policy.enforced:
        mode = "enforce"
    elif any(rule.guards for rule in policy.rules):
        mode = "shadow, apart from the rules that set mode: enforce"
    else:
        mode = "shadow: nothing is changed until you pass --enforce"
    processes = f"; {settings.workers} proxy processes" if settings.workers > 1 else ""
    lines = [
        "Scoregate is running.",
        f"  Policy   {policy.name} ({len(policy.rules)} rules)",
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
        own = [
            u.name for u in policy.upstreams if u.address and u.name in policy.upstreams.configured
        ]
        by_base_url = [
            f"export OPENAI_BASE_URL={proxy}/openai/v1",
            f"export ANTHROPIC_BASE_URL={proxy}/anthropic",
            f"export GOOGLE_GEMINI_BASE_URL={proxy}/gemini",
            f"export OLLAMA_HOST={proxy}/ollama",
            *(f"# {name}: {proxy}/{name}/..." for name in own),
        ]
        gateway.services.live_state.setup_lines = by_base_url
        lines += [
            "",
            "Send an app through it by base URL:",
            *(f"  {line}" for line in by_base_url),
            "or as a forward proxy:",
            f"  export HTTPS_PROXY={proxy} HTTP_PROXY={proxy}",
            f"  export SSL_CERT_FILE={shlex.quote(str(bundle))}",
        ]
        if not is_loopback(settings.host):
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
