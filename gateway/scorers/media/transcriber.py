"""The contract of a speech-to-text backend."""

from abc import ABC, abstractmethod


class Transcriber(ABC):
    queue: str
    identity: str = ""
    """What decides its results besides its options."""

    async def start(self) -> None:  # noqa: B027
        """Load and warm up. Raises `Failure`."""

    async def close(self) -> None:  # noqa: B027
        """Release connections. It may be used again."""

    @abstractmethod
    async def transcribe(self, samples: bytes) -> str:
        """`samples` is as `decoding.speech` gives it. Raises `Failure`."""
