"""The lines that send an app through a proxy, for the start-up banner and the Connect view."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from gateway.policy.policy import Policy

_TOKEN = "$SCOREGATE_TOKEN"


@dataclass(frozen=True, slots=True)
class SetupLines:
    """Lines to paste into a shell, for each way in. None holds a token's value."""

    base_url: tuple[str, ...] = ()
    forward_proxy: tuple[str, ...] = ()
    tokens: tuple[str, ...] = ()
    """How each way in sends a token. Empty if the policy has no apps."""
    token_required: bool = False


def setup_lines(url: str, bundle: Path | None, token_required: bool, policy: Policy) -> SetupLines:
    """The lines for the proxy at `url`, whose clients trust the roots in `bundle`."""
    own = [u.name for u in policy.upstreams if u.address and u.name in policy.upstreams.configured]
    with_token = url.replace("://", f"://app:{_TOKEN}@", 1)
    tokens = (
        f"# By base URL, send the header x-scoregate-token: {_TOKEN}",
        "# As a forward proxy, the token is the password:",
        f'export HTTPS_PROXY="{with_token}" HTTP_PROXY="{with_token}"',
    )
    return SetupLines(
        base_url=(
            f"export OPENAI_BASE_URL={url}/openai/v1",
            f"export ANTHROPIC_BASE_URL={url}/anthropic",
            f"export GOOGLE_GEMINI_BASE_URL={url}/gemini",
            f"export OLLAMA_HOST={url}/ollama",
            *(f"# {name}: {url}/{name}/..." for name in own),
        ),
        forward_proxy=(
            f"export HTTPS_PROXY={url} HTTP_PROXY={url}",
            f"export SSL_CERT_FILE={shlex.quote(str(bundle))}",
        ),
        tokens=tokens if policy.apps else (),
        token_required=token_required,
    )
