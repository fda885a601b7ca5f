"""What a format reads out of a request.

A format adds the system prompt first, and then the turns in order. As with a frame, it takes
strings out of the parsed body, and those left over are swept up for the request rules.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, groupby
from typing import Any, NamedTuple, get_args

from gateway.core.conversation import Conversation, Role, Turn
from gateway.core.reply import Channel
from gateway.core.text import well_formed
from gateway.wire.content import FrameContent, Source, Text, path_key
from gateway.wire.document import Object, Path, children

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


class ToolNames:
    """The tool that each call's id stands for, by which the call's result is named."""

    def __init__(self, earlier: Mapping[str, str] = {}) -> None:
        """`earlier` has the calls of the messages before these, if those were read apart."""
        self.own: dict[str, str] = {}
        self._earlier = earlier
        self._borrowed: dict[str, str | None] = {}

    def __setitem__(self, call_id: str, name: str) -> None:
        self.own[call_id] = name

    def get(self, call_id: str) -> str | None:
        if call_id in self.own:
            return self.own[call_id]
        return self._borrowed.setdefault(call_id, self._earlier.get(call_id))

    def detach(self) -> None:
        """Let go of the earlier calls, once the messages have been read."""
        self._earlier = {}

    def agree(self, earlier: Mapping[str, str]) -> bool:
        """Whether every result would have had the same name after these earlier calls."""
        return all(earlier.get(call_id) == name for call_id, name in self._borrowed.items())


type MessageReader = Callable[[Request, Object, Path], None]
"""Reads one message of a history. Of the request it uses only `tool_names`, and it adds only to
that, `said`, `remnants` and `handles`. So a stretch of history can be read by itself."""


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
    tool_names: ToolNames = field(default_factory=ToolNames)
    history_at: range = range(0)
    """The part of `said` that came from `_history`."""
    _history: tuple["Request", ...] = ()

    def messages(self, node: Object, at: Path, key: str, reader: MessageReader) -> None:
        """Add a list of messages. A tuple in its place holds stretches that were read already."""
        if type(node.get(key)) is not tuple:
            for message, message_at in children(node, at, key):
                reader(self, message, message_at)
            return
        self._history, start = node.pop(key), len(self.said)
        for part in self._history:
            self.said += part.said
            self.remnants += part.remnants
            self.handles += part.handles
        self.history_at = range(start, len(self.said))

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

    # These are only for once the format has read the whole request.

    @cached_property
    def texts(self) -> list[tuple[Role, Text]]:
        return texts_of(self.said)

    @cached_property
    def turns(self) -> list[Turn]:
        if not self._history:
            return _turns_of(self.said)
        before, after = self.said[: self.history_at.start], self.said[self.history_at.stop :]
        turns = _turns_of(before)
        edge: list[Turn] = [turns.pop()] if turns else []  # Turns that may have to be joined.
        for part in (*(own.turns for own in self._history), _turns_of(after)):
            edge += part[:1]
            if len(part) > 1:
                turns += chain(_joined(edge), part[1:-1])
                edge = part[-1:]
        return [*turns, *_joined(edge)]

    @cached_property
    def conversation(self) -> Conversation:
        held = [Turn("system", well_formed("\n".join(self.held_prompt)))] * bool(self.held_prompt)
        return Conversation((*held, *self.turns), self.hidden_prompt)


def texts_of(said: Iterable[Said]) -> list[tuple[Role, Text]]:
    return [(role, item) for role, own in said for item in own]


def _turns_of(said: Iterable[Said]) -> list[Turn]:
    runs = groupby((own for own in said if own.texts), key=lambda own: own.role)
    return [
        Turn(role, well_formed("\n".join([text.text for own in run for text in own.texts])))
        for role, run in runs
    ]


def _joined(turns: Iterable[Turn]) -> Iterator[Turn]:
    for role, run in groupby(turns, key=lambda turn: turn.role):
        yield Turn(role, "\n".join([turn.text for turn in run]))
