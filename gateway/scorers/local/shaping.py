"""From a prompt and a reply to what a head reads. Training and scoring both come through here.

Windows are small, because pooling washes a short passage out of a large one. The prompt is
encoded apart from the windows for the same reason, and so is each short sentence, which its
neighbours would outweigh in every window.
"""

import asyncio
import re
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from gateway.core.text import well_formed
from gateway.scorers.local.encoder import Encoder
from gateway.scorers.local.runner import Runner
from gateway.scorers.local.tokens import Ids, ModelTokenizer, windows

_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=[.!?][\"'\u201d)*])\s+|\n")
_FEWEST_TOKENS = 5
"""The shortest sentence. A heading or a lone word means too little without its neighbours."""


class Shaping(BaseModel):
    """The sizes in tokens of a reply's windows, of their overlap, and of the prompt."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    max_objective_tokens: int = Field(default=128, ge=0)
    max_input_tokens: int = Field(default=34, ge=16)
    chunk_overlap_tokens: int = Field(default=16, ge=0)

    @model_validator(mode="after")
    def _windows_advance(self) -> Self:
        if self.chunk_overlap_tokens >= self.max_input_tokens:
            raise ValueError(
                f"chunk_overlap_tokens ({self.chunk_overlap_tokens}) should be less than "
                f"max_input_tokens ({self.max_input_tokens})"
            )
        return self


class EncodedReply(NamedTuple):
    """The encoder's vectors for a reply and its prompt."""

    prompt: Any
    """The prompt's vector, or zeros where there is no prompt."""
    windows: Any
    """A row for each distinct window."""
    objective_truncated: bool


async def head_input(
    runner: Runner[Encoder], shaping: Shaping, prompt: str, reply: str, *, by_sentence: bool
) -> EncodedReply | None:
    """Encode a reply and its prompt. Returns None for a reply with nothing to read."""
    tokens = (await runner.model()).tokens
    import numpy as np

    asked, said = await asyncio.to_thread(
        lambda: [*map(tokens.ids, map(well_formed, (prompt, reply)))]
    )
    if not said:
        return None
    size = tokens.room(shaping.max_input_tokens)
    parts = dict.fromkeys(windows(said, size, shaping.chunk_overlap_tokens))
    kept = asked[: min(shaping.max_objective_tokens, tokens.room())]
    vectors = await runner.infer([tokens.marked(ids) for ids in (*parts, kept) if ids])
    prompt_vector = vectors.pop() if kept else np.zeros_like(vectors[0])
    if by_sentence:
        found = await asyncio.to_thread(sentences, tokens, reply, size)
        # In order of length, so that batches hold little padding.
        vectors += await runner.infer([tokens.marked(ids) for ids in sorted(found, key=len)])
    return EncodedReply(prompt_vector, np.array(vectors), len(kept) < len(asked))


def sentences(tokens: ModelTokenizer, text: str, size: int) -> list[Ids]:
    """The distinct sentences that fit in a window. A longer one fills windows by itself."""
    found = map(tokens.ids, dict.fromkeys(_BREAK.split(well_formed(text))))
    return [ids for ids in found if _FEWEST_TOKENS <= len(ids) <= size]
