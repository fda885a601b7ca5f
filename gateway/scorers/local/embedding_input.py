"""What a head reads of a reply: its windows and, if it was trained so, each sentence alone.

A short sentence shares every window with its neighbours, and they outweigh it.
Training and scoring both come through here.
"""

import asyncio
import re

from gateway.core.text import well_formed
from gateway.scorers.local.encoder import Encoder
from gateway.scorers.local.runner import Runner
from gateway.scorers.local.shaping import Features, Shaping, features
from gateway.scorers.local.tokens import Ids, Tokens

_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=[.!?][\"'\u201d)*])\s+|\n")
_FEWEST_TOKENS = 5
"""A heading or a lone word means too little without its neighbours."""


def sentences(tokens: Tokens, text: str, size: int) -> list[Ids]:
    """The distinct ones that fit in a window. A longer one fills windows by itself."""
    found = map(tokens.ids, dict.fromkeys(_BREAK.split(well_formed(text))))
    return [ids for ids in found if _FEWEST_TOKENS <= len(ids) <= size]


async def head_input(
    runner: Runner[Encoder], shaping: Shaping, prompt: str, reply: str, *, by_sentence: bool
) -> Features | None:
    """None for a reply with nothing to read."""
    read = await features(runner, shaping, prompt, reply)
    if read is None or not by_sentence:
        return read
    import numpy as np

    tokens = (await runner.model()).tokens
    size = tokens.room(shaping.max_input_tokens)
    found = await asyncio.to_thread(sentences, tokens, reply, size)
    # In order of length, so that batches hold little padding.
    vectors = await runner.infer([tokens.marked(ids) for ids in sorted(found, key=len)])
    return read._replace(windows=np.vstack([read.windows, *vectors]))
