import pytest

from gateway.proxy.egress import Egress

EGRESS = Egress("http://proxy.test:3128", {"NO_PROXY": ".corp.test, 10.0.0.0/8,one.test:8443"})


@pytest.mark.parametrize(
    ("host", "port", "direct"),
    [
        ("localhost", 80, True),
        ("::1", 80, True),
        ("corp.test", 443, True),
        ("llm.CORP.test", 443, True),
        ("notcorp.test", 443, False),
        ("10.2.3.4", 443, True),
        ("11.2.3.4", 443, False),
        ("one.test", 8443, True),
        ("one.test", 443, False),
    ],
)
def test_loopback_and_no_proxy_go_direct(host, port, direct):
    assert EGRESS.via(host, port) == (None if direct else ("http", ("proxy.test", 3128)))
