"""Base URLs for local model servers, which Go and some other clients never reach through a proxy.

A variable is changed only if the gateway would forward to the very address that it names. One that
is not set stays so, since the program may choose another provider in its own configuration.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from gateway.policy.upstreams import Address, canonical_host
from gateway.runtime.settings import is_loopback

_VARIABLES = (
    *("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "CO_API_URL"),
    *("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "OLLAMA_API_BASE"),
)
_OLLAMA_HOST, _OLLAMA_PORT = "OLLAMA_HOST", 11434


def rebased(
    inherited: Mapping[str, str], program: Sequence[str], gateway: str, upstreams: Mapping[str, str]
) -> dict[str, str]:
    """The variables to change. `upstreams` has each upstream's URL by its name."""
    given = {name: inherited.get(name, "") for name in _VARIABLES}
    # Ollama's server listens where the variable says.
    serves = Path(program[0]).name == "ollama" and not {"serve", "start"}.isdisjoint(program[1:2])
    if not serves and (inherited.get(_OLLAMA_HOST) or not _in_dotenv(_OLLAMA_HOST)):
        given[_OLLAMA_HOST] = _ollama_url(inherited.get(_OLLAMA_HOST) or "127.0.0.1")
    paths = {name: _path_on_gateway(url, upstreams) for name, url in given.items()}
    return {name: gateway + path for name, path in paths.items() if path}


def unread(inherited: Mapping[str, str], gateway: str, upstreams: Mapping[str, str]) -> list[str]:
    """The variables that name a local server which is neither an upstream nor the gateway."""
    known = {_origin(Address.parse(url)) for url in (gateway, *upstreams.values())}
    names = []
    for name in _VARIABLES:
        with suppress(ValueError):
            address = Address.parse(inherited.get(name, ""))
            if is_loopback(address.host) and _origin(address) not in known:
                names.append(name)
    return names


def _in_dotenv(name: str) -> bool:
    """Whether `./.env` names a variable. Programs that load it let the environment win."""
    with suppress(OSError):
        return Path(".env").is_file() and name.encode() in Path(".env").read_bytes()
    return False


def _ollama_url(value: str) -> str:
    """Ollama takes a bare host, with or without a port."""
    if "://" in value:
        return value
    host, slash, path = value.partition("/")
    port = "" if host.rpartition(":")[2].isdecimal() else f":{_OLLAMA_PORT}"
    return f"http://{host}{port}{slash}{path}"


def _path_on_gateway(url: str, upstreams: Mapping[str, str]) -> str | None:
    """The gateway's path for a plain HTTP address on loopback that lies under an upstream's URL."""
    try:
        parts, wanted = urlsplit(url), Address.parse(url)
    except ValueError:
        return None
    if wanted.scheme != "http" or not is_loopback(wanted.host) or parts.query or parts.username:
        return None
    paths = []
    for name, upstream_url in upstreams.items():
        base = Address.parse(upstream_url)
        if _origin(base) == _origin(wanted) and f"{wanted.path}/".startswith(f"{base.path}/"):
            paths.append((len(base.path), f"/{name}{wanted.path.removeprefix(base.path)}"))
    return max(paths, key=lambda pair: pair[0])[1] if paths else None


def _origin(address: Address) -> Address:
    return replace(address, host=canonical_host(address.host), path="")
