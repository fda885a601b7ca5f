"""Log lines: readable on a terminal, JSON otherwise, and never in the way of traffic."""

import logging
import os
import select
import threading
import time
import traceback
from collections import deque
from datetime import UTC, datetime
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from gateway.core.event import Event

_BACKLOG = 10_000
_FLUSH_SECONDS = 1
_BATCH_SECONDS = 0.05


class _LogWriter:
    """Renders and writes on its own thread, since a pipe that nobody reads blocks its writer."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lines: deque[EventDict | Event | threading.Event] = deque()
        self._filled = threading.Event()
        self._dropped = 0
        self._terminal = os.isatty(descriptor)
        # Values are shown by repr(), so that no escape sequence in one acts on the terminal.
        self._render: Processor = (
            structlog.dev.ConsoleRenderer(
                sort_keys=False, pad_event_to=0, pad_level=False, repr_native_str=True
            )
            if self._terminal
            else structlog.processors.JSONRenderer()
        )
        self.level = logging.INFO
        threading.Thread(target=self._write, name="log", daemon=True).start()

    def __call__(self, logger: Any, method: str, line: EventDict) -> EventDict:
        self.put({**line, "timestamp": self._now()})
        raise structlog.DropEvent

    def flush(self) -> None:
        self.put(written := threading.Event())
        written.wait(_FLUSH_SECONDS)

    def put(self, item: EventDict | Event | threading.Event) -> None:
        if len(self._lines) >= _BACKLOG:
            self._dropped += 1
            return
        self._lines.append(item)
        if not self._filled.is_set():
            self._filled.set()

    def _now(self) -> str:
        return datetime.now(UTC).strftime("%H:%M:%S" if self._terminal else "%Y-%m-%dT%H:%M:%S.%fZ")

    def _write(self) -> None:
        while self._filled.wait():
            time.sleep(_BATCH_SECONDS)  # Waking for each line would cost more than writing it.
            self._filled.clear()
            batch = [self._lines.popleft() for _ in range(len(self._lines))]
            now = {"timestamp": self._now()}
            lines = [_line_for(item) | now if isinstance(item, Event) else item for item in batch]
            self._send([line for line in lines if not isinstance(line, threading.Event)])
            for waiter in batch:
                if isinstance(waiter, threading.Event):
                    waiter.set()

    def _send(self, lines: list[EventDict]) -> None:
        if lines and self._dropped:
            lines[0]["lines_dropped"], self._dropped = self._dropped, 0
        # Processes can share a pipe, which keeps a write whole only up to this size.
        data = b""
        for line in lines:
            text = f"{self._render(None, 'info', line)!s}\n".encode(errors="replace")
            if len(data) + len(text) > select.PIPE_BUF:
                self._write_all(data)
                data = b""
            data += text
        self._write_all(data)

    def _write_all(self, data: bytes) -> None:
        try:
            # Not sys.stdout: its lock, held by a blocked daemon thread, would stop the exit.
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError:
            self._dropped += data.count(b"\n")


_output: _LogWriter | None = None


def configure(own_process: bool = True, level: int = logging.INFO, descriptor: int = 1) -> None:
    global _output
    _output = _output or _LogWriter(descriptor)
    _output.level = level
    structlog.configure(
        processors=[structlog.processors.add_log_level, _output],
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    logging.getLogger("mitmproxy.proxy.server").addFilter(_without_traffic)
    if own_process:
        logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)


def flush() -> None:
    if _output:
        _output.flush()


def exchange(event: Event) -> None:
    """The one line that each exchange gets. It has no text from either side."""
    if _output and _output.level <= (logging.WARNING if _is_warning(event) else logging.INFO):
        _output.put(event)


def _is_warning(event: Event) -> bool:
    return bool(event.error) or not event.scanned


def _line_for(event: Event) -> dict[str, Any]:
    likely = [score for score in event.scores if (score.value or 0) >= 0.5]
    fields = {
        "action": event.action,
        "enforced": event.enforced,
        "escaped": event.escaped if event.escaped or event.leak else None,
        "rules": list(event.rules) or None,
        "found": sorted({f"{s.scorer}:{s.category}" for s in likely}) or None,
        "no_verdict": sorted({f"{s.scorer}: {s.error}" for s in event.scores if s.error}) or None,
        "app": event.app,
        "user": event.user,
        "conversation": event.conversation,
        "trace_id": event.trace_id,
        "lockout": event.lockout,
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
    shown = {name: value for name, value in fields.items() if value is not None}
    return shown | {"event": "exchange", "level": "warning" if _is_warning(event) else "info"}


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


class _LibraryHandler(logging.Handler):
    """Passes libraries' log records to structlog, without the parts that can quote traffic."""

    def emit(self, record: logging.LogRecord) -> None:
        # Only the first line, and no exception's message: either may quote traffic.
        message = record.getMessage().partition("\n")[0] + _place(record)
        structlog.get_logger().log(min(record.levelno, logging.ERROR), message, source=record.name)
