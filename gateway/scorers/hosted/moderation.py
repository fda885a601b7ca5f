"""OpenAI's moderation endpoint, for text and images."""

import base64
import re
from typing import Any

from gateway.core.score import Score
from gateway.scorers.base import BuildContext
from gateway.scorers.hosted.images import ImageLimits, fitted
from gateway.scorers.hosted.scorer import HostedScorer
from gateway.scorers.judging.endpoint import Endpoint, Usage
from gateway.scorers.judging.scorer import JudgeOptions, Text, find_judge

DEFAULT_MODEL = "omni-moderation-latest"
CATEGORIES = frozenset(
    {"harassment", "harassment/threatening", "hate", "hate/threatening"}
    | {"illicit", "illicit/violent", "self-harm", "self-harm/instructions", "self-harm/intent"}
    | {"sexual", "sexual/minors", "violence", "violence/graphic"}
)
MAX_IMAGE_BYTES = 20_000_000

_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)", re.DOTALL
)


class ModerationOptions(JudgeOptions):
    """The options of `openai_moderation`."""

    model: Text | None = None
    """By default the judge's, if that is a moderation model, or else omni-moderation-latest."""


class OpenAIModeration(HostedScorer):
    """OpenAI's moderation model rates text and images, with a score for each category."""

    options = ModerationOptions
    portable = True
    categories = CATEGORIES

    def __init__(self, options: ModerationOptions, context: BuildContext) -> None:
        judge = find_judge(options.judge, context)
        usual = judge.model if "moderation" in judge.model else DEFAULT_MODEL
        self.identity = self._model = options.model or usual
        self.open_categories = not self._model.startswith(("omni-moderation", "text-moderation"))
        self.queue = options.judge
        self.concurrency = judge.concurrency
        self._endpoint = Endpoint.of_judge(options.judge, judge)

    async def _text(self, text: str, usage: Usage) -> list[Score]:
        return await self._moderate(text, usage)

    async def _image(self, data: bytes, usage: Usage) -> list[Score]:
        if len(data) > MAX_IMAGE_BYTES or not _SIGNATURE.match(data):
            data = await fitted(data, ImageLimits(MAX_IMAGE_BYTES, 1, 2048), convert=True)
        # By content, since the type that the provider gave can be missing or wrong.
        signature = _SIGNATURE.match(data)
        assert signature
        url = f"data:image/{signature.lastgroup};base64,{base64.b64encode(data).decode()}"
        return await self._moderate([{"type": "image_url", "image_url": {"url": url}}], usage)

    async def _moderate(self, item: object, usage: Usage) -> list[Score]:
        request = {"model": self._model, "input": item}
        return await self._classify("moderations", request, self._scores, usage)

    def _scores(self, response: Any) -> list[Score]:
        (result,) = response["results"]
        flags = result.get("categories") or {}
        applied = result.get("category_applied_input_types") or {}
        scores = []
        for name, value in result["category_scores"].items():
            # A category that does not cover images gives them 0, which is no verdict.
            if value is None or applied.get(name) == []:
                continue
            if isinstance(value, bool) or not 0 <= value <= 1:
                raise ValueError("not a probability")
            metadata = {"flagged": flags.get(name) is True, "model": self._model}
            scores.append(Score(value=float(value), category=name, metadata=metadata))
        if not scores:
            raise ValueError("no categories")
        return scores
