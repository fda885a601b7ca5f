"""Log lines: readable on a terminal, JSON otherwise, and never in the way of traffic."""

import logging
import os
import queue
import threading
import traceback
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from gateway.core.event import Event

_BACKLOG = 10_000
_FLUSH_SECONDS = 1


class _Output:
    """Renders and writes on its own thread, since a pipe that nobody reads blocks its writer."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lines: queue.Queue[EventDict | threading.Event] = queue.Queue(_BACKLOG)
        self._dropped = 0
        # Values are shown by repr(), so that no escape sequence in one acts on the terminal.
        self._render: Processor = (
            structlog.dev.ConsoleRenderer(
                sort_keys=False, pad_event_to=0, pad_level=False, repr_native_str=True
            )
            if os.isatty(descriptor)
            else structlog.processors.JSONRenderer()
        )
        threading.Thread(target=self._write, name="log", daemon=True).start()

    def __call__(self, logger: Any, method: str, line: EventDict) -> EventDict:
        self._put(line)
        raise structlog.DropEvent

    def flush(self) -> None:
        self._put(written := threading.Event())
        written.wait(_FLUSH_SECONDS)

    def _put(self, item: EventDict | threading.Event) -> None:
        try:
            self._lines.put_nowait(item)
        except queue.Full:
            self._dropped += 1

    def _write(self) -> None:
        while True:
            line = self._lines.get()
            if isinstance(line, threading.Event):
                line.set()
                continue
            if self._dropped:
                line["lines_dropped"], self._dropped = self._dropped, 0
            data = f"{self._render(None, 'info', line)!s}\n".encode(errors="replace")
            try:
                # Not sys.stdout: its lock, held by a blocked daemon thread, would stop the exit.
                while data:
                    data = data[os.write(self._descriptor, data) :]
            except OSError:
                self._dropped += 1


_output: _Output | None = None


def configure(own_process: bool = True, level: int = logging.INFO, descriptor: int = 1) -> None:
    global _output
    _output = _output or _Output(descriptor)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="%H:%M:%S" if os.isatty(descriptor) else "iso"),
            _output,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    logging.getLogger("mitmproxy.proxy.server").addFilter(_without_traffic)
    if own_process:
        logging.basicConfig(handlers=[_Libraries()], level=logging.WARNING, force=True)


def flush() -> None:
    if _output:
        _output.flush()


def exchange(event: Event) -> None:
    """The one line that each exchange gets. It has no text from either side."""
    fields = {
        "action": event.action,
        "enforced": event.enforced,
        "rules": list(event.rules) or None,
        "found": sorted({f"{s.scorer}:{s.category}" for s in event.scores if s.value}) or None,
        "no_verdict": sorted({f"{s.scorer}: {s.error}" for s in event.scores if s.error}) or None,
        "app": event.app,
        "upstream": event.upstream,
        "model": event.model,
        "stream": event.stream,
        "status": event.status,
        "scanned": event.scanned,
        "unscanned_reason": event.unscanned_reason,
        "error": event.error,
        "ms": round(event.timings.get("total_ms", 0)),
        "id": event.id,
    }
    level = logging.WARNING if event.error or not event.scanned else logging.INFO
    shown = {name: value for name, value in fields.items() if value is not None}
    structlog.get_logger().log(level, "exchange", **shown)


def _without_traffic(record: logging.LogRecord) -> bool:
    """mitmproxy quotes the bytes that surprise it, in messages and in exceptions."""
    message = record.getMessage()
    for quote in ("b'", 'b"'):
        message = message.partition(quote)[0]
    record.msg, record.args = message + _place(record), ()
    record.exc_info = None
    return True


def _place(record: logging.LogRecord) -> str:
    if not (record.exc_info and record.exc_info[0]):
        return ""
    frames = traceback.extract_tb(record.exc_info[2])[-3:]
    where = " < ".join(f"{frame.name}:{frame.lineno}" for frame in reversed(frames))
    return f" ({record.exc_info[0].__name__} in {where})"


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Only the first line, and no exception's message: either may quote traffic.
        message = record.getMessage().partition("\n")[0] + _place(record)
        structlog.get_logger().log(min(record.levelno, logging.ERROR), message, source=record.name)
