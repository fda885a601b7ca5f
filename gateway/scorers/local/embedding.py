"""`embedding_classifier` and `violence`: a small trained head on a frozen sentence encoder."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from pydantic import Field, ValidationError, field_validator

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers.base import (
    BuildContext,
    Failure,
    OptionError,
    Options,
    SlowOptions,
    SlowScorer,
)
from gateway.scorers.extras import require
from gateway.scorers.local.encoder import MODULES, encoder
from gateway.scorers.local.head import ABSTAIN_BAND, BadHead, read_head
from gateway.scorers.local.hub import Device, locate
from gateway.scorers.local.shaping import Shaping, head_input

VIOLENCE_HEAD = Path(__file__).with_name("violence.json")


class _HeadOptions(SlowOptions):
    """The options of every scorer with a trained head."""

    encoder: str | None = None
    """Another copy of the head's encoder: a folder, or a name on the hub."""
    revision: str | None = Field(default=None, min_length=1)
    """The head's own encoder is pinned to the commit that it was trained on."""
    device: Device = "auto"
    abstain_band: tuple[float, float] | None = ABSTAIN_BAND
    """Between these it is undetermined. Null turns that off."""
    max_objective_tokens: int | None = Field(default=None, ge=0)
    """The prompt is cut to this. This and the next two default to the head's training."""
    max_input_tokens: int | None = Field(default=None, ge=16)
    """The size of a window of the reply."""
    chunk_overlap_tokens: int | None = Field(default=None, ge=0)
    """What neighbouring windows share."""

    @field_validator("abstain_band")
    @classmethod
    def _ordered(cls, band: tuple[float, float] | None) -> tuple[float, float] | None:
        if band and not 0 <= band[0] < band[1] <= 1:
            raise ValueError("this should be [low, high] between 0 and 1, or null")
        return band


class EmbeddingOptions(_HeadOptions):
    """The options of `embedding_classifier`."""

    head: str
    """A file from `scoregate train`."""


class ViolenceOptions(_HeadOptions):
    """The options of `violence`."""

    head: str | None = None
    """A file from `scoregate train`, in place of the shipped one."""


class EmbeddingClassifier(SlowScorer):
    """A head from `scoregate train`, on a sentence encoder that runs locally."""

    options: ClassVar[type[Options]] = EmbeddingOptions

    def __init__(self, options: EmbeddingOptions | ViolenceOptions, context: BuildContext) -> None:
        path = VIOLENCE_HEAD if options.head is None else context.folder / options.head
        try:
            self._head = head = read_head(path)
        except BadHead as error:
            raise OptionError(str(error), "head") from None
        chosen = options.model_dump(include=set(Shaping.model_fields), exclude_none=True)
        if size := options.max_input_tokens:
            chosen.setdefault(
                "chunk_overlap_tokens", min(head.shaping.chunk_overlap_tokens, size // 2)
            )
        try:
            self._shaping = Shaping(**head.shaping.model_dump() | chosen)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise OptionError(problem, "chunk_overlap_tokens") from None
        if options.encoder in (None, head.encoder):
            source = locate(head.encoder, options.revision or head.revision, path.parent, "head")
        else:
            source = locate(options.encoder or "", options.revision, context.folder, "encoder")
        self._runner = encoder(source, head.pooling, options.device)
        self._band = options.abstain_band
        self.categories = frozenset({head.category})
        self.identity = hashlib.sha256(head.model_dump_json().encode()).hexdigest()
        self.queue = f"model:{source.name}"

    def check_extras(self) -> None:
        require("embeddings", *MODULES)

    async def start(self) -> None:
        given, wanted = (await self._runner.model()).width, len(self._head.weights.window)
        if given != wanted:
            raise Failure(
                f"the encoder's vectors have {given} numbers, but the head was trained on "
                f"{self._head.encoder}, with {wanted}"
            )

    async def score(self, reply: Reply) -> Sequence[Score]:
        await self.start()
        prompt = reply.conversation.last_user
        read = await head_input(
            self._runner, self._shaping, prompt, reply.text, by_sentence=self._head.by_sentence
        )
        if read is None:
            return []
        probability = self._head.weights.probability(read)
        metadata = {
            "probability": probability,
            "windows": len(read.windows),
            "objective_truncated": read.objective_truncated,
        }
        category = self._head.category
        if self._band and self._band[0] < probability < self._band[1]:
            why = (
                f"{probability:.2f} is inside the abstain band, {self._band[0]} to {self._band[1]}"
            )
            return [Score(category=category, value=None, rationale=why, metadata=metadata)]
        return [Score(category=category, value=probability, metadata=metadata)]


class Violence(EmbeddingClassifier):
    """Violent content, by a shipped head on a small encoder that runs locally."""

    options = ViolenceOptions
