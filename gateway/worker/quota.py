"""A backend's budget, counted on the bus, so that it holds across workers and restarts."""

from gateway.bus.bus import Bus
from gateway.bus.judge_key import JudgeKey
from gateway.bus.transport import BusError
from gateway.scorers.base import Failure
from gateway.scorers.quota import JUDGE_HEADER, Quota

_TWO_DAYS = 2 * 24 * 3600


class SharedQuota(Quota):
    def __init__(self, bus: Bus, key: JudgeKey) -> None:
        super().__init__()
        self._bus, self._key = bus, key

    async def headers(self, body: bytes) -> dict[str, str]:
        return {JUDGE_HEADER: self._key.sign(body)}

    async def _spend(self, backend: str, day: str) -> int:
        try:
            return await self._bus.transport.count(f"calls:{backend}:{day}", _TWO_DAYS)
        except BusError as error:
            raise Failure(f"the budget of {backend} cannot be checked: {error}") from None
