"""What a format reads out of a request.

A format adds the system prompt first, and then the turns in order. As with a frame, it takes
strings out of the parsed body, and those left over are swept up for the request rules.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple, get_args

from gateway.core.conversation import Conversation, Role, Turn
from gateway.core.reply import Channel
from gateway.core.text import well_formed
from gateway.wire.content import FrameContent, Source, Text, path_key
from gateway.wire.document import Object, Path

OPAQUE = frozenset(
    {"model", "role", "type", "id", "cache_control", "signature", "encrypted_content"}
    # Credentials that the provider needs, to call a tool server or a data source for the app.
    | {"authorization", "authorization_token", "authentication", "headers"}
)
"""Keys that hold no text in any format's requests."""
_LIKE = {channel: Source("", channel) for channel in get_args(Channel.__value__)}


class Said(NamedTuple):
    """The texts of one message, or of one part of it."""

    role: Role
    texts: list[Text]


class Remnant(NamedTuple):
    """A block that the provider would reject, and that a block or redaction may have left."""

    path: Path
    beside: str
    """The text of its turn, which shows whether the gateway had a hand in it."""


@dataclass
class Request:
    """A request's settings, and who said what in it."""

    model: str | None = None
    stream: bool = False
    structured: bool = False
    """The answer is asked for as JSON."""
    choices: int = 1
    enveloped: bool = False
    """The request stands inside an envelope, and its reply is expected in one."""
    chains: bool = False
    """A later request can carry on from the reply by naming its id."""
    stored: bool = False
    """The provider keeps the request and its reply, under the reply's id."""
    appends: bool = False
    """The provider adds the request to a conversation that it holds."""
    handles: list[str] = field(default_factory=list)
    """The ids by which the request carries on from history that only the provider can read."""
    downloads: bool = False
    """The reply is a stored file, whatever its label."""
    audio_format: str = ""
    """The encoding that spoken answers are asked for in."""
    held_prompt: tuple[str, ...] = ()
    """The system messages of earlier requests, which the provider puts before this one."""
    lane: str = ""
    """On a WebSocket, the name that each event of the reply has to carry."""
    hidden_prompt: str | None = None
    """Why the system prompt may be out of sight, in fixed words."""
    hidden_text: str | None = None
    """Why request rules cannot read some of it, in fixed words, such as "it holds token ids"."""
    said: list[Said] = field(default_factory=list)
    remnants: list[Remnant] = field(default_factory=list)

    def sweep(
        self,
        role: Role,
        node: Any,
        at: Path,
        opaque: frozenset[str],
        *,
        channel: Channel | None = None,
        tool: str | None = None,
        signed: bool = False,
    ) -> None:
        """Add every string left under `node`. An assistant's turn counts even if it has none."""
        out = FrameContent()
        if isinstance(node, dict | list):
            usual: Channel = "tool_result" if role == "tool" else "text"
            like = _LIKE[channel or usual]
            if tool or signed:
                like = Source("", like.channel, tool=tool or None, signed=signed)
            out.sweep(node, at, opaque, like)
        self._add(role, out)

    def content(
        self, role: Role, node: Object, at: Path, key: str, opaque: frozenset[str], **traits: Any
    ) -> None:
        """Add a field that is a string or a structure of parts. Traits are as for `sweep`."""
        if node.get(key):
            self.sweep(role, {key: node.pop(key)}, at, opaque - {key}, **traits)

    def data(
        self, role: Role, node: Object, at: Path, key: str, channel: Channel, tool: str | None
    ) -> None:
        """Add a tool's arguments or result: any JSON, in which no key is opaque."""
        source = Source(path_key((*at, key)), channel, tool=tool or None, json=True)
        out = FrameContent()
        out.take(node, at, key, source, whole=True)
        out.take_object(node, at, key, source)
        self._add(role, out)

    def _add(self, role: Role, out: FrameContent) -> None:
        self.said.append(Said(role, [item for item in out.items if type(item) is Text]))

    @cached_property
    def conversation(self) -> Conversation:
        """Only for once the format has read the whole request."""
        spoken = (said for said in self.said if said.texts)
        turns = (
            Turn(role, well_formed("\n".join(text.text for said in run for text in said.texts)))
            for role, run in groupby(spoken, key=lambda said: said.role)
        )
        held = [Turn("system", well_formed("\n".join(self.held_prompt)))] * bool(self.held_prompt)
        return Conversation((*held, *turns), self.hidden_prompt)
