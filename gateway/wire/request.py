"""What a format reads out of a request."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from gateway.core.conversation import Conversation, Role, Turn
from gateway.core.text import well_formed
from gateway.wire.document import Path
from gateway.wire.reading import Reading, Source, Text


class Said(NamedTuple):
    role: Role
    texts: list[Text]


@dataclass
class Request:
    model: str | None = None
    stream: bool = False
    structured: bool = False
    """The answer is asked for as JSON."""
    choices: int = 1
    hidden_prompt: str | None = None
    said: list[Said] = field(default_factory=list)

    def add(self, role: Role, reading: Reading) -> None:
        self.said.append(Said(role, [item for item in reading.items if type(item) is Text]))

    def sweep(self, role: Role, node: Any, at: Path, opaque: frozenset[str]) -> None:
        """Add every string under `node` as said by `role`."""
        reading = Reading()
        reading.sweep(node, at, opaque, Source("", "tool_result" if role == "tool" else "text"))
        self.add(role, reading)

    def conversation(self) -> Conversation:
        turns = (
            Turn(role, well_formed("\n".join(text.text for said in run for text in said.texts)))
            for role, run in groupby(self.said, key=lambda said: said.role)
        )
        return Conversation(tuple(turns), self.hidden_prompt)
