"""The addon, as a stream needs it."""

from typing import Protocol

from mitmproxy import http

from gateway.engine.events import Record
from gateway.engine.exchange import Exchange
from gateway.policy.policy import Policy
from gateway.proxy.background import Background
from gateway.proxy.egress import Egress
from gateway.proxy.monitor import ConnectionMonitor
from gateway.proxy.routing import Unread


class Host(Protocol):
    background: Background
    egress: Egress
    monitor: ConnectionMonitor
    stopping: bool
    shares_flows: bool
    """Other addons, such as mitmweb's, may want each flow's hooks. They are slow to call."""

    @property
    def policy(self) -> Policy: ...
    def open_tunnel(self, flow: http.HTTPFlow) -> http.Response | None: ...
    def route(
        self, flow: http.HTTPFlow, by_base_url: bool
    ) -> Exchange | Unread | http.Response: ...
    def count_cut(self, code: str) -> None: ...
    def record(self, record: Record) -> None: ...
