"""`hf_classifier`: any text or image classifier on the Hugging Face hub, or in a folder."""

import asyncio
import math
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers.base import BuildContext, Failure, SlowOptions, SlowScorer
from gateway.scorers.extras import require
from gateway.scorers.local.hub import Device, locate
from gateway.scorers.local.runner import shared
from gateway.scorers.local.tokens import Ids, ModelTokenizer, windows
from gateway.scorers.local.torch_models import ImageClassifier, TextClassifier

OVERLAP_TOKENS = 64


class ClassifierOptions(SlowOptions):
    """The options of `hf_classifier`."""

    model: str
    """A name on the hub, or a folder."""
    revision: str | None = Field(default=None, min_length=1)
    """A commit, tag or branch. Pin a commit, so that scores cannot change unseen."""
    device: Device = "auto"
    accepts: tuple[Literal["text", "image"]] = ("text",)
    """`[image]` for an image classifier."""


class HfClassifier(SlowScorer):
    """A Hugging Face text or image classifier, run locally: one score for each of its labels."""

    options = ClassifierOptions
    categories = frozenset[str]()
    open_categories = True

    def __init__(self, options: ClassifierOptions, context: BuildContext) -> None:
        source = locate(options.model, options.revision, context.folder, "model")
        self.accepts = frozenset(options.accepts)
        self.queue = f"model:{source.name}"
        self._text = shared(source.name, TextClassifier, source, options.device)
        self._image = shared(source.name, ImageClassifier, source, options.device)

    def check_extras(self) -> None:
        require("transformers", "torch", "transformers")

    async def start(self) -> None:
        await (self._image if "image" in self.accepts else self._text).model()

    async def score(self, reply: Reply) -> Sequence[Score]:
        model: TextClassifier | ImageClassifier
        if "image" in self.accepts:
            if not (files := [piece.data for piece in reply.pieces if piece.media == "image"]):
                return []
            model = seeing = await self._image.model()
            pixels = await asyncio.to_thread(lambda: [seeing.pixels(file) for file in files])
            logits = await self._image.infer(pixels)
        else:
            if not reply.text.strip():
                return []
            model = await self._text.model()
            inputs = await asyncio.to_thread(_inputs, model.tokens, reply.text)
            logits = await self._text.infer(inputs)
        return [
            Score(category=label, value=value, metadata={"inputs": len(logits)})
            for label, value in zip(model.labels, highest(logits, model.exclusive), strict=True)
        ]


def _inputs(tokens: ModelTokenizer, text: str) -> list[Ids]:
    return [*map(tokens.marked, windows(tokens.ids(text), tokens.room(), OVERLAP_TOKENS))]


def highest(logits: Sequence[Sequence[float]], exclusive: bool) -> list[float]:
    """Each label's highest probability over the inputs."""
    if not all(math.isfinite(logit) for row in logits for logit in row):
        raise Failure("the model gave a number that is not finite")
    rows = [_softmax(row) if exclusive else [*map(sigmoid, row)] for row in logits]
    return [max(column) for column in zip(*rows, strict=True)]


def sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2


def _softmax(logits: Sequence[float]) -> list[float]:
    top = max(logits)
    weights = [math.exp(logit - top) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]
