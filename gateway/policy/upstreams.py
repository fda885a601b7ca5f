"""The providers that the gateway stands in front of."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from gateway.policy.schema import UpstreamEntry, split_pass_path


def _at(url: str | None, *hosts: str) -> UpstreamEntry:
    return UpstreamEntry(url=url, hosts=list(hosts) or None)


BUILT_IN = {
    "openai": _at("https://api.openai.com", "*.api.openai.com"),
    "anthropic": _at(
        "https://api.anthropic.com", "aws-external-anthropic.*.api.aws", "claude.googleapis.com"
    ),
    "gemini": _at("https://generativelanguage.googleapis.com"),
    "vertex": _at(
        "https://aiplatform.googleapis.com",
        "*-aiplatform.googleapis.com",
        "aiplatform.*.rep.googleapis.com",
    ),
    "bedrock": _at(
        None,
        "bedrock-runtime.??-*.amazonaws.com",
        "bedrock-runtime-fips.??-*.amazonaws.com",
        "bedrock-runtime.cn-*.amazonaws.com.cn",
        "bedrock-runtime.eusc-*.amazonaws.eu",
        "bedrock-runtime.*.api.aws",
        "bedrock-runtime-fips.*.api.aws",
        "bedrock-mantle.*.api.aws",
    ),
    "cohere": _at("https://api.cohere.com", "api.cohere.ai"),
    "azure": _at(
        None, "*.openai.azure.com", "*.services.ai.azure.com", "*.cognitiveservices.azure.com"
    ),
    "cerebras": _at("https://api.cerebras.ai"),
    "deepseek": _at("https://api.deepseek.com"),
    "fireworks": _at("https://api.fireworks.ai"),
    "groq": _at("https://api.groq.com"),
    "mistral": _at("https://api.mistral.ai"),
    "ollama": _at("http://127.0.0.1:11434"),
    "openrouter": _at("https://openrouter.ai"),
    "together": _at("https://api.together.xyz", "api.together.ai"),
    "xai": _at("https://api.x.ai"),
    "chatgpt": _at("https://chatgpt.com"),
    "copilot": _at("https://api.githubcopilot.com", "*.githubcopilot.com"),
    "code-assist": _at("https://cloudcode-pa.googleapis.com"),
    "ollama-cloud": _at("https://ollama.com"),
}

_MODEL_PATHS = {
    "chatgpt": ("/backend-api/codex/*", "*/wham/tasks*", "*/conversation*", "*/transcribe"),
    "copilot": ("/agents/*",),
    "code-assist": ("*:generateChat", "*:streamGenerateChat", "*:generateCode", "*:completeCode"),
    "ollama-cloud": (),
}
"""Hosts that also serve sign-in, pages or downloads, with their generic model routes."""


def canonical_host(host: str) -> str:
    host = host.lower().rstrip(".")
    return "127.0.0.1" if host in ("localhost", "::1") else host


@dataclass(frozen=True, slots=True)
class Address:
    """The parts of an upstream's base URL."""

    scheme: str
    host: str
    port: int
    path: str

    @classmethod
    def parse(cls, url: str) -> "Address":
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        return cls(parts.scheme, parts.hostname or "", port, parts.path)

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}{self.path}"


@dataclass(frozen=True, slots=True)
class Upstream:
    """One provider: its base URL, its hosts, and the paths that may pass unread."""

    name: str
    address: Address | None
    """Where the base URL leads. With none, only the forward proxy reaches this upstream."""
    hosts: tuple[str, ...]
    pass_paths: tuple[str, ...]
    model_paths: tuple[str, ...] = ("*",)
    """The paths that are read even if no format names them."""

    @property
    def prefix(self) -> str:
        return self.address.path if self.address else ""

    def serves(self, host: str, port: int) -> bool:
        if self.address and (canonical_host(self.address.host), self.address.port) == (host, port):
            return True
        return any(host_matches(pattern, host, port) for pattern in self.hosts)

    def passes(self, method: str, path: str) -> bool:
        return any(self.covers(entry, method, path) for entry in self.pass_paths)

    def covers(self, entry: str, method: str, path: str) -> bool:
        """Whether one entry of `pass_paths` lets a request through. A WebSocket's method is WS."""
        only, pattern = split_pass_path(entry)
        forms = (path, path.removeprefix(self.prefix))
        return only in (None, method) and any(fnmatchcase(form, pattern) for form in forms)

    def may_serve_a_model(self, path: str) -> bool:
        return any(fnmatchcase(path, pattern) for pattern in self.model_paths)


def host_matches(pattern: str, host: str, port: int) -> bool:
    """A pattern is `host` or `host:port`, with wildcards. `host` is canonical."""
    name, _, only_port = pattern.rpartition(":")
    if not (name and only_port.isdigit()) or ":" in name:
        name = pattern
    elif int(only_port) != port:
        return False
    # Only a leading wildcard spans dots. One further in would let others' subdomains match.
    same_depth = name.startswith("*") or canonical_host(name).count(".") == host.count(".")
    return same_depth and fnmatchcase(host, canonical_host(name))


class Upstreams:
    """The policy's upstreams and the built-in ones, looked up by name or by host."""

    def __init__(self, entries: Mapping[str, UpstreamEntry]) -> None:
        self.configured = tuple(entries)
        self._by_name: dict[str, Upstream] = {}
        # The policy's own come first, so that they win a host that they share with a built-in one.
        for name in (*entries, *BUILT_IN):
            base = BUILT_IN.get(name, UpstreamEntry())
            entry = entries.get(name, base)
            url = entry.url or base.url
            # Pointing a built-in name elsewhere must not leave the provider's real host unread.
            moved = [Address.parse(base.url)] if base.url and url != base.url else []
            hosts = (
                *(entry.hosts or ()),
                *(base.hosts or ()),
                *(f"{a.host}:{a.port}" for a in moved),
            )
            address = Address.parse(url) if url else None
            # An upstream that the policy gives an address is read in full, whatever its name.
            is_placed = entry is not base and (entry.url or entry.hosts)
            self._by_name[name] = Upstream(
                name,
                address,
                tuple(dict.fromkeys(hosts)),
                tuple(entry.pass_paths or ()),
                ("*",) if is_placed else _MODEL_PATHS.get(name, ("*",)),
            )

    def __iter__(self) -> Iterator[Upstream]:
        return iter(self._by_name.values())

    def named(self, name: str) -> Upstream | None:
        return self._by_name.get(name)

    def at(self, host: str, port: int, path: str = "") -> Upstream | None:
        """The upstream on a host. Of several, the one whose URL covers most of the path."""
        host = canonical_host(host)
        return max(
            (upstream for upstream in self if upstream.serves(host, port)),
            key=lambda upstream: len(upstream.prefix) if path.startswith(upstream.prefix) else -1,
            default=None,
        )
