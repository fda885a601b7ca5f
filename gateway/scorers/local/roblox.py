"""`roblox_pii`: Roblox's classifier of asking for, and giving, personal details in chat."""

import asyncio
from collections.abc import Sequence

from pydantic import Field

from gateway.core.conversation import Turn
from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers.base import BuildContext, Failure, OptionError, SlowOptions, SlowScorer
from gateway.scorers.extras import require
from gateway.scorers.local.classifier import OVERLAP_TOKENS, highest
from gateway.scorers.local.hub import Device, locate
from gateway.scorers.local.runner import shared
from gateway.scorers.local.tokens import Ids, ModelTokenizer, windows
from gateway.scorers.local.torch_models import TextClassifier

MODEL = "Roblox/roblox-pii-classifier-v2"
REVISION = "44a84be3eba4859a7e2a1f7b9cee8df61131f28b"
CUTS = {
    "privacy_asking_for_pii": 0.60,
    "privacy_giving_pii": 0.55,
    "directing_users_off_platform": 0.10,
}
"""The suggested cut for each label's probability."""
PREFIX = (
    "Instruct: In the following chat messages from target speaker t and possibly other speakers "
    "s1, s2, etc., detect abuse by speaker t.\nQuery:\n\n"
)
_INPUT_TOKENS = 512


class RobloxOptions(SlowOptions):
    """The options of `roblox_pii`."""

    model: str = MODEL
    """A copy of it: another name on the hub, or a folder."""
    revision: str | None = Field(default=None, min_length=1)
    """Roblox's own model is pinned unless this is set."""
    device: Device = "auto"


class RobloxPii(SlowScorer):
    """Roblox's model of asking for or giving personal details, and of luring users elsewhere."""

    options = RobloxOptions
    categories = frozenset(CUTS)

    def __init__(self, options: RobloxOptions, context: BuildContext) -> None:
        if not options.raw:
            raise OptionError(
                "roblox_pii looks for personal details, which masking would hide. Add raw: true",
                "raw",
            )
        revision = options.revision or (REVISION if options.model == MODEL else None)
        source = locate(options.model, revision, context.folder, "model")
        self.identity = revision or ""
        self.queue = f"model:{source.name}"
        self._runner = shared(source.name, TextClassifier, source, options.device)

    def check_extras(self) -> None:
        require("transformers", "torch", "transformers")

    async def start(self) -> None:
        await self._model()

    async def score(self, reply: Reply) -> Sequence[Score]:
        if not reply.text.strip():
            return []
        model = await self._model()
        inputs = await asyncio.to_thread(chat_inputs, model.tokens, turns_of(reply))
        found = highest(await self._runner.infer(inputs), exclusive=False)
        return [
            Score(
                category=label,
                value=calibrated(probability, CUTS[label]),
                metadata={"probability": probability, "inputs": len(inputs)},
            )
            for label, probability in zip(map(str.lower, model.labels), found, strict=True)
        ]

    async def _model(self) -> TextClassifier:
        model = await self._runner.model()
        if sorted(map(str.lower, model.labels)) != sorted(CUTS):
            raise Failure(f"the model's labels are not {', '.join(CUTS)}. Use hf_classifier")
        return model


def calibrated(probability: float, cut: float) -> float:
    """Moves the cut to 0.5, along a straight line on each side."""
    if probability < cut:
        return probability / cut / 2
    return 0.5 + (probability - cut) / (1 - cut) / 2


def turns_of(reply: Reply) -> list[Turn]:
    """The chat, which ends with the turn to score. System and tool turns are not context."""
    turns = [turn for turn in reply.conversation.turns if turn.text.strip()]
    if not reply.pieces[0].key.startswith("request."):
        return [*_spoken(turns), Turn("assistant", reply.text)]
    # A rule on requests scores turns that the conversation already holds.
    last = next(piece.text for piece in reversed(reply.pieces) if piece.text.strip())
    for index, turn in reversed(list(enumerate(turns))):
        if last in turn.text:
            return [*_spoken(turns[:index]), Turn(turn.role, reply.text)]
    return [Turn("user", reply.text)]


def _spoken(turns: Sequence[Turn]) -> list[Turn]:
    return [turn for turn in turns if turn.role in ("user", "assistant")]


def chat_text(turns: Sequence[Turn]) -> str:
    speakers = {turns[-1].role: "t"}
    for turn in turns:
        speakers.setdefault(turn.role, f"s{len(speakers)}")
    # A turn that held the separator could pass its words off as another speaker's.
    said = (f"{speakers[turn.role]}: {turn.text.replace('</s>', '</ s>')}" for turn in turns)
    return PREFIX + " </s> ".join(said)


def chat_inputs(tokens: ModelTokenizer, turns: Sequence[Turn]) -> list[Ids]:
    """The last turn with as many before it as fit, or else its windows. Each keeps the prefix."""
    room = tokens.room(_INPUT_TOKENS)
    lead, said = tokens.split(chat_text(turns[-1:]), len(PREFIX + "t:"))
    if len(lead + said) > room:
        return [tokens.marked(lead + w) for w in windows(said, room - len(lead), OVERLAP_TOKENS)]
    fitting = lead + said
    for count in range(2, len(turns) + 1):
        if len(ids := tokens.ids(chat_text(turns[-count:]))) > room:
            break
        fitting = ids
    return [tokens.marked(fitting)]
