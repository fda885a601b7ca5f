"""What the hosted classifiers share: a call for each window of text, and one for each image."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers.base import SlowScorer
from gateway.scorers.judging.endpoint import Endpoint, RetryableError, Usage, retrying
from gateway.scorers.judging.parts import highest, windows

MAX_CODE_POINTS = 10_000
MAX_CALLS = 256


class HostedScorer(SlowScorer):
    """A vendor's classifier. A subclass makes the calls, and each category's highest score wins."""

    accepts = frozenset({"text", "image"})
    _endpoint: Endpoint

    @abstractmethod
    async def _text(self, text: str, usage: Usage) -> list[Score]: ...

    @abstractmethod
    async def _image(self, data: bytes, usage: Usage) -> list[Score]: ...

    async def score(self, reply: Reply) -> Sequence[Score]:
        texts = windows(reply.text, MAX_CODE_POINTS)
        images = [piece.data for piece in reply.pieces if piece.media == "image"]
        if len(texts) + len(images) > MAX_CALLS:
            return [Score(value=None, error=f"the reply would take more than {MAX_CALLS} calls")]
        usage = Usage()
        calls = [self._text(text, usage) for text in texts]
        calls += [self._image(image, usage) for image in images]
        return await highest(calls, usage)

    async def close(self) -> None:
        await self._endpoint.close()

    async def _classify(
        self, path: str, request: dict[str, Any], read: Callable[[Any], list[Score]], usage: Usage
    ) -> list[Score]:
        async def attempt() -> list[Score]:
            response = await self._endpoint.post(path, request, usage)
            try:
                return read(response)
            except (ValueError, LookupError, TypeError, AttributeError):
                raise RetryableError(
                    f"{self._endpoint.title}'s response lacked valid scores"
                ) from None

        return await retrying(attempt)
