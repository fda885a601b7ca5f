"""What a scenario works with: the text, the upstream, the contenders and the report."""

import json
import ssl
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import trustme

from benchmarks import litellm_peer
from benchmarks.chat import Chat
from benchmarks.client import Target
from benchmarks.contenders import ROOT, Contender, free_ports, launch
from benchmarks.report import Report
from benchmarks.texts import Texts
from benchmarks.upstream import HOST, Upstream
from gateway.console.store.sqlite.schema import FILE_NAME

RULES: Sequence[dict[str, str]] = (
    {"scorer": "pii", "action": "redact"},
    {"scorer": "secrets", "action": "redact"},
    {"scorer": "prompt_leak", "action": "block"},
    {"scorer": "refusal", "action": "log"},
)
# Without this, mitmdump would buffer each stream to its end.
_STREAM_EVENTS = """
def responseheaders(flow):
    flow.response.stream = "event-stream" in flow.response.headers.get("content-type", "")
"""


@dataclass
class Rig:
    texts: Texts
    report: Report
    scratch: Path
    quick: bool
    with_litellm: bool
    upstream: Upstream = field(default_factory=Upstream)
    url: str = ""
    tls_url: str = ""

    async def open(self) -> None:
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(HOST).configure_cert(context)
        authority.cert_pem.write_to_path(self.scratch / "ca.pem")
        self.url, self.tls_url = await self.upstream.listen(), await self.upstream.listen(context)

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def folder(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.scratch))

    async def warm(self, contender: Contender, requests: int = 300) -> None:
        await contender.measure([Chat(self.texts.take()) for _ in range(self.size(requests, 5))])
        await self.check_filter(contender)

    async def check_filter(self, contender: Contender) -> None:
        planted = [Chat(self.texts.planted(), stream=way, gap=0) for way in (False, True)]
        await contender.measure(planted)
        for chat in planted:
            chat.check_redacted()

    def direct(self) -> Contender:
        """With no TLS, so that a proxy's added latency includes its own TLS to the upstream."""
        return Contender(Target(self.upstream, int(self.url.rpartition(":")[2])))

    @asynccontextmanager
    async def gateway(
        self, *, tls: bool = False, folder: Path | None = None, **policy: object
    ) -> AsyncIterator[Contender]:
        """All its roles, as `scoregate run` starts them. `policy` replaces top-level keys."""
        folder, (port, console) = folder or self.folder("gateway"), free_ports(2)
        upstreams = {"mock": {"url": self.tls_url if tls else self.url}}
        policy = {"mode": "enforce", "upstreams": upstreams, "rules": RULES, **policy}
        (folder / "policy.yaml").write_text(json.dumps(policy))
        command: list[object] = [sys.executable, "-m", "gateway", "run", "--config", "policy.yaml"]
        command += ["--port", port, "--console-port", console, "--data-dir", "data"]
        command += ["--upstream-ca", self.scratch / "ca.pem"] if tls else []
        target = Target(self.upstream, port, "/mock/v1/chat/completions")
        variables = {"PYTHONPATH": str(ROOT)}
        async with launch(command, target, folder, (console, "/healthz"), variables) as gateway:
            gateway.store = folder / "data" / FILE_NAME
            target.asked = gateway.stored()
            yield gateway

    def mitmdump(self, *, tls: bool = False) -> AbstractAsyncContextManager[Contender]:
        folder, (port,) = self.folder("mitmdump"), free_ports(1)
        (folder / "stream.py").write_text(_STREAM_EVENTS)
        command: list[object] = [Path(sys.executable).with_name("mitmdump"), "-s", "stream.py"]
        command += ["--listen-host", HOST, "--listen-port", port]
        command += ["--mode", f"reverse:{self.tls_url if tls else self.url}"]
        command += ["--set", f"ssl_verify_upstream_trusted_ca={self.scratch / 'ca.pem'}"]
        return launch(command, Target(self.upstream, port), folder, (port, None))

    def litellm(self) -> AbstractAsyncContextManager[Contender]:
        folder, (port,) = self.folder("litellm"), free_ports(1)
        (folder / "config.yaml").write_text(json.dumps(litellm_peer.config(self.tls_url)))
        command: list[object] = [litellm_peer.install(), "--config", "config.yaml"]
        command += ["--host", HOST, "--port", port]
        target, health = Target(self.upstream, port), (port, "/health/liveliness")
        return launch(
            command, target, folder, health, litellm_peer.variables(self.scratch / "ca.pem")
        )
