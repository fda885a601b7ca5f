"""What the streams of one connection ask of it, beyond mitmproxy's commands."""

from typing import Protocol

from mitmproxy.proxy import commands


class Timed(Protocol):
    def set_timer(self) -> commands.RequestWakeup | None: ...


class Carrier:
    def __init__(self) -> None:
        self.timers_wanted: set[Timed] = set()
        """Asked once the data at hand has been handled, which usually ends the need for one."""
        self.corked = False
        """The next write is a head whose body follows at once, so the two can share a packet."""
