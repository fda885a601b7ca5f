"""LiteLLM's proxy with its content filter, in an environment of its own."""

import subprocess
import sys
from pathlib import Path

from benchmarks.chat import MODEL, Wrong
from benchmarks.client import KEY
from benchmarks.contenders import ROOT

VERSION = "1.108.22"
PATTERNS = ("email", "us_ssn", "us_phone", "credit_card", "aws_access_key", "github_token")
VARIABLES = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_TELEMETRY": "False",
}

_ENVIRONMENT = ROOT / ".tools" / f"litellm-{VERSION}"


def install() -> Path:
    """Its command. The first call installs it from PyPI."""
    done, python = _ENVIRONMENT / ".installed", _ENVIRONMENT / "bin/python"
    if not done.exists():
        print(f"Installing LiteLLM {VERSION} into {_ENVIRONMENT}", file=sys.stderr)
        uv, package = ROOT / ".tools/bin/uv", f"litellm[proxy]=={VERSION}"
        try:
            subprocess.run([uv, "venv", "-qc", "-p", sys.executable, _ENVIRONMENT], check=True)
            subprocess.run([uv, "pip", "install", "-q", "-p", python, package], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise Wrong(f"LiteLLM did not install; --no-litellm leaves it out: {error}") from None
        done.touch()
    return _ENVIRONMENT / "bin/litellm"


def variables(authority: Path) -> dict[str, str]:
    """Its environment. It trusts only the certificate authority in this file."""
    return {**VARIABLES, "SSL_CERT_FILE": str(authority)}


def config(url: str) -> dict[str, object]:
    """The filter reads replies only, as the gateway's rules do. There is no database."""
    model = {"model": f"openai/{MODEL}", "api_base": f"{url}/v1", "api_key": KEY}
    patterns = [{"pattern_type": "prebuilt", "pattern_name": p, "action": "MASK"} for p in PATTERNS]
    guardrail = {
        "guardrail": "litellm_content_filter",
        "mode": "post_call",
        "default_on": True,
        "patterns": patterns,
    }
    return {
        "model_list": [{"model_name": MODEL, "litellm_params": model}],
        "guardrails": [{"guardrail_name": "filter", "litellm_params": guardrail}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": KEY},
    }
