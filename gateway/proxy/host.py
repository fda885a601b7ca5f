"""The addon, as a stream needs it."""

from typing import Protocol

from mitmproxy import http

from gateway.inspection.exchange import Exchange
from gateway.inspection.steps import Record
from gateway.policy.policy import Policy
from gateway.proxy.background import Background
from gateway.proxy.egress import Egress
from gateway.proxy.routing import Unread
from gateway.proxy.warden import Warden


class Host(Protocol):
    background: Background
    egress: Egress
    warden: Warden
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
