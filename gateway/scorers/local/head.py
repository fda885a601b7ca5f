"""A head: the weights that turn an encoder's vectors into a score, and its file."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from gateway.scorers.local.classifier import sigmoid
from gateway.scorers.local.encoder import Pooling
from gateway.scorers.local.shaping import EncodedReply, Shaping

VERSION = 1
ABSTAIN_BAND = (0.3, 0.7)


class Weights(BaseModel):
    """Logistic regression over a window's vector and the prompt's."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    bias: float
    window: tuple[float, ...] = Field(min_length=1)
    prompt: tuple[float, ...]

    @model_validator(mode="after")
    def _one_width(self) -> Self:
        if len(self.window) != len(self.prompt):
            raise ValueError("window and prompt differ in length")
        return self

    def probability(self, features: EncodedReply) -> float:
        """The probability of the reply's worst window."""
        worst = (features.windows @ self.window).max()
        return sigmoid(float(worst + features.prompt @ self.prompt + self.bias))


class ClassifierHead(BaseModel):
    """The file that `scoregate train` writes."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    version: int = Field(ge=1)
    category: str = Field(min_length=1)
    encoder: str
    """A name on the hub, or a folder relative to the head's file."""
    revision: str | None
    pooling: Pooling
    shaping: Shaping
    by_sentence: bool = False
    """Whether the head reads each short sentence alone, as well as the windows."""
    training: dict[str, Any] = {}
    """What `scoregate train` measured."""
    weights: Weights


class BadHead(Exception):
    """A head's file cannot be used. The message says why."""


def read_head(path: Path) -> ClassifierHead:
    damaged = f"{path} is damaged, or is not a head from `scoregate train`"
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise BadHead(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise BadHead(f"{damaged}: it is not JSON") from None
    version = content.get("version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise BadHead(f"{path} is a version {version} head, from a newer Scoregate. Upgrade")
    try:
        return ClassifierHead.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise BadHead(f"{damaged} ({place}: {first['msg']})") from None
