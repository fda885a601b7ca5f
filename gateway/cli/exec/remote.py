"""A gateway that is already running on this machine."""

import http.client
import json
import time
from typing import Any, Self

from gateway.proxy.counts import CONTROL_PATH, TrafficCounts
from gateway.runtime.settings import Settings, StartError

_RUNS = f"{CONTROL_PATH}/runs"
_PATIENCE = 5


class RunningGateway:
    """A client of the gateway's control API, which counts one command's traffic as a run."""

    def __init__(self, port: int, token: str | None) -> None:
        self._port, self._token = port, token
        self.url = f"http://127.0.0.1:{port}"
        self.facts = self._ask("POST", _RUNS)
        self.run: str = self.facts.get("run", "")

    @classmethod
    def find(cls, settings: Settings, token: str | None) -> Self | None:
        remote = cls(settings.port, token)
        error = remote.facts.get("error")
        if isinstance(error, dict) and error.get("code") in ("wrong_token", "token_required"):
            raise StartError(f"SCOREGATE_TOKEN is not set to a token that {remote.url} accepts.")
        return remote if remote.run else None

    def close(self) -> None:
        self._ask("DELETE", f"{_RUNS}/{self.run}")

    def counts(self) -> TrafficCounts | None:
        """None if the gateway has stopped. Scoring can outlast a reply, so wait for the last."""
        deadline = time.monotonic() + _PATIENCE
        while "open" in (counts := self._ask("GET", f"{_RUNS}/{self.run}")):
            if not counts["open"] or time.monotonic() > deadline:
                return TrafficCounts(**counts)
            time.sleep(0.05)
        return None

    def _ask(self, method: str, path: str) -> dict[str, Any]:
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=_PATIENCE)
        try:
            headers = {"x-scoregate-token": self._token} if self._token else {}
            connection.request(method, path, headers=headers)
            answer = json.loads(connection.getresponse().read())
        except (OSError, ValueError, http.client.HTTPException):
            return {}
        finally:
            connection.close()
        return answer if isinstance(answer, dict) else {}
