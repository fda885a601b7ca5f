"""The policy's `alerts`."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel, ConfigDict

from gateway.policy.mistakes import Mistake


class AlertEntry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def alert_mistakes(alerts: Sequence[AlertEntry], rules: Sequence[str]) -> Iterator[Mistake]:
    yield from ()
