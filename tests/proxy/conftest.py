import socket

import pytest

from tests.proxy.peers import Authority
from tests.support.provider import Provider
from tests.support.running import Running

RULES = [
    {"scorer": "secrets", "action": "block"},
    {"scorer": "pii", "action": "redact"},
    {"scorer": "prompt_leak", "action": "block"},
    {"scorer": "refusal", "action": "log"},
]


@pytest.fixture(scope="package")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="package")
def dead_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


@pytest.fixture(scope="package", params=["embedded", "mitmdump"])
def gateway(request, tmp_path_factory, provider, dead_port):
    upstreams = {
        "mock": {"url": provider.url, "pass_paths": ["/v1/private/*"]},
        "dead": {"url": f"http://127.0.0.1:{dead_port}"},
    }
    policy = {"upstreams": upstreams, "rules": RULES}
    folder = tmp_path_factory.mktemp("gateway")
    with Running(folder, policy, mitmdump=request.param == "mitmdump") as running:
        yield running


@pytest.fixture(scope="package")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))
