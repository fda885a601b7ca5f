"""From a prompt and a reply to what a head reads. Training and scoring both come through here.

A window is a sentence, because pooling washes a short passage out of a larger one. The prompt is
encoded apart from the windows for the same reason.
"""

import asyncio
import re
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from gateway.core.text import well_formed
from gateway.scorers.local.encoder import Encoder
from gateway.scorers.local.runner import Runner
from gateway.scorers.local.tokens import Ids, Tokens, windows

_SENTENCE_END = re.compile(r"(?<=[.!?])(?=\s)|(?<=[\n。！？])")
_FEWEST_TOKENS = 8
"""A shorter sentence, such as a list's number, joins the next."""


class Shaping(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    max_objective_tokens: int = Field(default=128, ge=0)
    max_input_tokens: int = Field(default=48, ge=16)
    chunk_overlap_tokens: int = Field(default=24, ge=0)

    @model_validator(mode="after")
    def _windows_advance(self) -> Self:
        if self.chunk_overlap_tokens >= self.max_input_tokens:
            raise ValueError(
                f"chunk_overlap_tokens ({self.chunk_overlap_tokens}) should be less than "
                f"max_input_tokens ({self.max_input_tokens})"
            )
        return self


class Features(NamedTuple):
    prompt: Any
    """Its vector, or zeros where there is no prompt."""
    windows: Any
    """A row for each distinct window."""
    objective_truncated: bool


async def features(
    runner: Runner[Encoder], shaping: Shaping, prompt: str, reply: str
) -> Features | None:
    """None for a reply with nothing to read."""
    tokens = (await runner.model()).tokens
    import numpy as np

    asked, parts = await asyncio.to_thread(
        lambda: (tokens.ids(prompt), reply_windows(tokens, shaping, well_formed(reply)))
    )
    if not parts:
        return None
    kept = asked[: min(shaping.max_objective_tokens, tokens.room())]
    vectors = await runner.infer([tokens.marked(ids) for ids in (*parts, kept) if ids])
    prompt_vector = vectors.pop() if kept else np.zeros_like(vectors[0])
    return Features(prompt_vector, np.array(vectors), len(kept) < len(asked))


def reply_windows(tokens: Tokens, shaping: Shaping, reply: str) -> list[Ids]:
    """Shortest first, so that a batch needs little padding."""
    sentences: list[Ids] = [()]
    for ids in map(tokens.ids, filter(None, map(str.strip, _SENTENCE_END.split(reply)))):
        if len(sentences[-1]) < _FEWEST_TOKENS:
            sentences[-1] += ids
        else:
            sentences.append(ids)
    size, overlap = tokens.room(shaping.max_input_tokens), shaping.chunk_overlap_tokens
    found = (window for ids in sentences if ids for window in windows(ids, size, overlap))
    return sorted(dict.fromkeys(found), key=len)
