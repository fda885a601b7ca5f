"""What the provider keeps of a socket's responses, as far as later exchanges need to know it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

_RESPONSES = 256
_CALLS = 1024
PROMPT_CHARACTERS = 4_000_000


@dataclass(slots=True)
class KeptResponse:
    """One response, and the prompt that it was given."""

    id: str = ""
    chain: str = field(default_factory=lambda: os.urandom(16).hex())
    """The vault's handle for values that are steered or injected into this chain of responses."""
    model: str | None = None
    messages: tuple[str, ...] = ()
    """The system and developer messages of its whole chain, which the next request inherits."""
    instructions: tuple[str, ...] = ()
    """Only a response that the provider begins by itself inherits these."""
    withheld_calls: set[str] = field(default_factory=set)
    """The tool calls that the upstream has made, and that the app has not been given."""

    def note_call(self, call_id: str) -> None:
        if call_id and len(self.withheld_calls) < _CALLS:
            self.withheld_calls.add(call_id)


def prompt_characters(responses: Iterable[KeptResponse]) -> int:
    """The responses of a chain share their texts, so each text is counted once."""
    return sum(map(len, {text for kept in responses for text in kept.messages + kept.instructions}))


class SocketHistory:
    """The latest responses of one socket, by id."""

    def __init__(self) -> None:
        self._responses: dict[str, KeptResponse] = {}
        self.characters = 0

    def get(self, response_id: str) -> KeptResponse | None:
        return self._responses.get(response_id)

    def add(self, response: KeptResponse) -> None:
        self._responses[response.id] = response
        while True:
            kept = self._responses.values()
            self.characters = prompt_characters(kept)
            if len(kept) <= _RESPONSES and self.characters <= PROMPT_CHARACTERS:
                return
            del self._responses[next(iter(self._responses))]

    def shared(self, texts: tuple[str, ...]) -> tuple[str, ...]:
        """The same texts, as the copies that are already kept: agents resend theirs each turn."""
        kept = {t: t for r in self._responses.values() for t in r.messages + r.instructions}
        return tuple(kept.get(text, text) for text in dict.fromkeys(texts))
