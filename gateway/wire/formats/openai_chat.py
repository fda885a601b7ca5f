"""OpenAI chat completions, and the many providers that copy them."""

import codecs
import time
from collections.abc import Sequence
from dataclasses import dataclass

from gateway.core.conversation import Role
from gateway.core.limits import Unreadable
from gateway.core.reply import Channel
from gateway.wire.answer import Answer, after_text
from gateway.wire.content import DerivedField, FrameContent, Source, Text, extra_if, path_key
from gateway.wire.document import REMOVE, Object, Path, child, children, index, numbers_only, string
from gateway.wire.formats.base import (
    Format,
    Route,
    names_json,
    new_request,
)
from gateway.wire.formats.openai_logprobs import spelling
from gateway.wire.framing.base import Message
from gateway.wire.media import LINK_KEYS, RAW_SPEECH
from gateway.wire.request import OPAQUE, MessageReader, Request

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_AUDIO_TYPES = {"pcm16": RAW_SPEECH, "mp3": "audio/mpeg"} | {
    name: f"audio/{name}" for name in ("wav", "flac", "opus", "aac")
}
_USUAL_KEYS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id"})
MAX_CHOICES = 128


@dataclass(slots=True)
class _Call:
    """A tool call, as far as it has come."""

    key: str
    id: str = ""
    tool: str = ""
    has_arguments: bool = False
    closed: bool = False
    """The arguments so far end as a JSON object does."""

    def is_followed_by(self, call_id: str, name: str, numbered: bool) -> bool:
        """Whether a delta at this call's position starts another call."""
        new_id = bool(call_id and self.id) and call_id != self.id
        if self.has_arguments and not self.closed:
            return new_id and not numbered
        new_name = bool(name and self.tool) and name != self.tool
        if self.closed:
            return new_name or (new_id and bool(name or not numbered))
        return new_id and (new_name or not numbered)


class Choice(Answer):
    """One choice, with its tool calls so far."""

    def __init__(self, number: int, structured: bool) -> None:
        super().__init__(number, structured)
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.function_call = _Call("function_call")
        self._tool_calls: dict[int, _Call] = {}
        self._latest: _Call | None = None
        self._reused = 0

    def tool_call(self, position: int, entry: Object, name: str, out: FrameContent) -> _Call:
        """The call that an entry adds to. Some servers send every call at position 0."""
        call, call_id = self._tool_calls.get(position), string(entry, "id")
        latest = self._latest
        if call is None and latest and not (call_id or name or latest.closed):
            return latest  # The position goes up with every chunk.
        if call is None:
            call = _Call(f"tool_calls.{position}")
        elif call.is_followed_by(call_id, name, entry.get("index") is not None):
            for key in ("name", "arguments", "input"):
                if source := self.open.pop(f"{call.key}.{key}", None):
                    out.end(source, certain=call.closed or key == "name")
            self._reused += 1
            call = _Call(f"tool_calls.{position}_{self._reused}")
        call.id = call_id or call.id
        self._tool_calls[position] = self._latest = call
        return call


class OpenAIChat(Format):
    """A reply is a list of choices, each with a `message`, or in a stream a `delta`."""

    name = "openai_chat"
    has_choices = True
    repeatable = True
    routes = (Route("/chat/completions"),)
    history_key = "messages"
    request_opaque = OPAQUE | {
        *("tool_call_id", "name", "detail", "format", "thought_signature"),
        *("input_audio", "file_data", "file_id", "data"),
    }
    opaque = frozenset(
        {"id", "object", "model", "role", "type", "format", "channel", "provider", "request_id"}
        | {"finish_reason", "native_finish_reason", "system_fingerprint", "service_tier"}
        | {"obfuscation", "p", "signature", "thought_signature", "hash", "severity"}
        | {"category_applied_input_types"}
    )

    def __init__(self, request: Request, streams: bool) -> None:
        super().__init__(request, streams)
        self._choices: dict[int, Choice] = {}
        self._envelope: Object = {}
        self._usage: Object = {}
        self._sent: dict[int, set[str]] = {}

    @classmethod
    def read_request(cls, body: Object, path: str) -> Request:
        request = new_request(body, names_json(body, "response_format"))
        request.audio_format = string(child(body, "audio"), "format")
        if type(choices := body.get("n")) is int and choices > 0:
            request.choices = min(choices, MAX_CHOICES)
        request.messages(body, (), "messages", cls._read_sent)
        return request

    @classmethod
    def message_reader(cls, settings: Object, path: str) -> MessageReader | None:
        return cls._read_sent

    @classmethod
    def _read_sent(cls, request: Request, message: Object, at: Path) -> None:
        tools, opaque = request.tool_names, cls.request_opaque
        role = _ROLES.get(string(message, "role"), "user")
        for call, call_at in children(message, at, "tool_calls"):
            for kind, key in (("function", "arguments"), ("custom", "input")):
                if name := string(child(call, kind), "name"):
                    tools[string(call, "id")] = name
                    request.data(role, call[kind], (*call_at, kind), key, "tool_call", name)
        if type(message.get("content")) is list or not message.keys() <= _USUAL_KEYS:
            _read_rarer_fields(request, role, message, at, opaque)
        tool = tools.get(string(message, "tool_call_id")) or string(message, "name")
        request.sweep(role, message, at, opaque, tool=tool if role == "tool" else None)

    def read(self, data: Object, event: str | None, out: FrameContent) -> None:
        # Azure's first chunk has an empty id and model.
        if not self._envelope.get("id"):
            self._envelope = {k: data[k] for k in ("id", "created", "model") if data.get(k)}
        if data.get("usage"):
            self._usage = numbers_only(data["usage"])
        if data.get("error"):
            self.errored = True
        nodes = list(children(data, (), "choices"))
        for node, at in nodes:
            number = self.numbers.read(node, int(at[-1]), len(nodes) == 1, _has_text(node))
            choice = self._choices.get(number) or self._choices.setdefault(
                number, Choice(number, self.request.structured)
            )
            self._read_choice(choice, node, at, out)
        # Once a finish reason has proved false, only `[DONE]` ends the stream.
        ended = (choice.finished and not choice.overran for choice in self._choices.values())
        self.finished = bool(self._choices) and all(ended)

    def _read_choice(self, choice: Choice, node: Object, at: Path, out: FrameContent) -> None:
        first = len(out.items)
        self._read_text(choice, node, at, out)
        if node.get("token_ids"):
            out.derived.append(DerivedField((*at, "token_ids"), None, choice.number))
        if node.get("logprobs"):
            self._read_logprobs(choice, node, at, out)
        if self.streams:
            self.unknown_fields.read(node, at, out, choice.like)
        reason = node.get("finish_reason")
        if reason == "content_filter":
            self.refused.add(choice.number)
        if reason == "error":
            self.errored = True
            return
        choice.end_frame(out, first, bool(reason), self.request.choices == 1)
        if choice.finished and not choice.open:
            self.unknown_fields.pause(out, choice.like)

    def _read_text(self, choice: Choice, node: Object, at: Path, out: FrameContent) -> None:
        own, other = ("delta", "message") if self.streams else ("message", "delta")
        field = own if own in node else other
        self._read_message(choice, child(node, field), (*at, field), out)
        if self.streams and field == "delta" and child(node, "message"):
            # The whole answer so far, which can end in the middle of a value.
            out.sweep({"message": node.pop("message")}, at, self.opaque, choice.like)
            out.derived.append(DerivedField((*at, "message"), REMOVE, choice.number))

    def _read_message(self, choice: Choice, message: Object, at: Path, out: FrameContent) -> None:
        for key in ("reasoning_content", "reasoning"):
            if message.get(key):
                repeats = key == "reasoning" and "reasoning_content" in choice.open
                out.take(message, at, key, choice.source(key, "reasoning", kind=extra_if(repeats)))
        if message.get("content"):
            self._read_content(choice, message, at, out)
        if message.get("refusal"):
            self.refused.add(choice.number)
            out.take(message, at, "refusal", choice.source("refusal", "text"))
        if message.get("reasoning_details"):
            self._read_reasoning_details(choice, message, at, out)
        for block, block_at in children(message, at, "thinking_blocks"):  # LiteLLM's, of Claude.
            block.pop("data", None)  # encrypted
            copy = extra_if("reasoning_content" in choice.open)
            signed = choice.source("thinking_blocks", "reasoning", kind=copy, sealed=True)
            out.take(block, block_at, "thinking", signed)
        if audio := child(message, "audio"):
            transcript = choice.source("transcript", "transcript")
            out.touch(transcript)
            out.take(audio, (*at, "audio"), "transcript", transcript)
            if sound := audio.pop("data", None):
                usual = RAW_SPEECH if self.streams else "audio/wav"
                mime = _AUDIO_TYPES.get(self.request.audio_format, usual)
                source = Source(f"{choice.number}.audio", choice=choice.number)
                out.attach_part(source, "audio", mime, sound)
                speech = DerivedField((*at, "audio", "data"), "", choice.number, after=transcript)
                out.derived.append(speech)
        if message.get("images"):
            out.sweep({"images": message.pop("images")}, at, self.opaque, choice.like)
        if call := child(message, "function_call"):
            self._read_call(choice, choice.function_call, call, (*at, "function_call"), out)
        for call, call_at in children(message, at, "tool_calls"):
            number = index(call, "index", int(call_at[-1])) if self.streams else call_at[-1]
            kind = "custom" if child(call, "custom") and not child(call, "function") else "function"
            own = choice.tool_call(int(number), call, string(child(call, kind), "name"), out)
            self._read_call(choice, own, child(call, kind), (*call_at, kind), out)

    def _read_content(self, choice: Choice, message: Object, at: Path, out: FrameContent) -> None:
        def content() -> Source:
            return choice.source("content", "text", json=self.request.structured)

        if type(message["content"]) is str:
            out.take(message, at, "content", content())
        for part, part_at in children(message, at, "content"):
            if part.get("text"):
                choice.pause(out, "thinking")
            elif part.get("type") != "text":
                choice.pause(out, "content")
            for thought, thought_at in children(part, part_at, "thinking"):
                out.take(thought, thought_at, "text", choice.source("thinking", "reasoning"))
            if part.get("text"):
                out.take(part, part_at, "text", content())
            elif not part.keys().isdisjoint(LINK_KEYS):
                out.sweep(part, part_at, self.opaque, choice.like)

    def _read_reasoning_details(
        self, choice: Choice, message: Object, at: Path, out: FrameContent
    ) -> None:
        for detail, detail_at in children(message, at, "reasoning_details"):
            detail.pop("data", None)  # encrypted
            # The signature comes last in a stream, so the format has to give it away.
            signed = bool(detail.get("signature")) or "anthropic" in string(detail, "format")
            for key in ("text", "summary"):
                if detail.get(key):
                    name = f"reasoning_details.{index(detail, 'index', 0)}.{key}"
                    repeats = "reasoning" in choice.open
                    source = choice.source(name, "reasoning", kind=extra_if(repeats), signed=signed)
                    out.take(detail, detail_at, key, source)

    def _read_call(
        self, choice: Choice, own: _Call, call: Object, at: Path, out: FrameContent
    ) -> None:
        name, tool = own.key, own.tool
        fragment = string(call, "name")
        repeated = fragment == tool  # Some servers send the name in every delta.
        if fragment and not repeated:
            if own.has_arguments and tool:
                raise Unreadable("a tool call changed its name in the middle of its arguments")
            tool = own.tool = tool + fragment
            choice.pause(out, "content")
        traits = {"tool": tool or None, "call": f"{choice.number}.{name}"}
        label = choice.source(f"{name}.name", "tool_call", **traits)
        out.touch(label)
        out.take(call, at, "name", label, whole=repeated)
        for key in ("arguments", "input"):
            if call.get(key):
                is_json = key == "arguments"
                own.has_arguments = True
                if tail := str(call[key]).rstrip():
                    own.closed = tail.endswith("}") or not is_json
                source = choice.source(f"{name}.{key}", "tool_call", json=is_json, **traits)
                out.take(call, at, key, source)
                out.take_object(call, at, key, source)
                out.end(label, certain=True)  # Or its tail would hold the arguments back.

    def _read_logprobs(self, choice: Choice, node: Object, at: Path, out: FrameContent) -> None:
        logprobs, path = child(node, "logprobs"), (*at, "logprobs")
        out.derived.append(DerivedField(path, None, choice.number, same_frame=True))
        # Tokens can run ahead of the text that they spell, so they are scanned for themselves.
        for key in list(logprobs):
            entries = [entry for entry, _ in children(logprobs, path, key)]
            if not entries:
                continue
            del logprobs[key]
            channel: Channel = "reasoning" if key.startswith("reasoning") else "text"
            name = f"logprobs.{path_key((key,))}"
            is_json = self.request.structured and key == "content"
            spelled = "".join(spelling(entry, choice.decoder) for entry in entries)
            source = choice.source(name, channel, json=is_json, kind="spelling")
            out.items.append(Text(source, spelled, path, lambda _: None))
            others = (
                other for entry in entries for other, _ in children(entry, (), "top_logprobs")
            )
            if listed := "".join(f"{string(other, 'token')}\n\n" for other in others):
                source = choice.source(f"{name}.top", channel, kind="spelling")
                out.items.append(Text(source, listed, path, lambda _: None))

    def summarise(self, data: Object, event: str | None) -> list[tuple[int, str]]:
        facts = []
        for node, at in children(data, (), "choices"):
            number = index(node, "index", int(at[-1]))
            delta = child(node, "delta")
            facts += [(number, key) for key in ("role", "content", "refusal") if delta.get(key)]
            if node.get("finish_reason"):
                facts.append((number, "finish"))
        return facts

    def sent(self, summary: list[tuple[int, str]]) -> None:
        for number, fact in summary:
            self._sent.setdefault(self.numbers.of(number), set()).add(fact)

    def filtered(self, notice: str) -> Sequence[Message]:
        numbers = sorted({*range(self.request.choices), *self._choices})
        finished = {number for number, facts in self._sent.items() if "finish" in facts}
        finished -= {number for number, choice in self._choices.items() if choice.overran}
        unfinished = [number for number in numbers if number not in finished] or numbers[:1]
        reply = {
            "id": "chatcmpl-scoregate",
            "created": int(time.time()),
            "model": self.request.model or "",
            **self._envelope,
            "object": "chat.completion.chunk" if self.streams else "chat.completion",
            "choices": [
                {"index": number, "logprobs": None, "finish_reason": "content_filter"}
                | self._notice(number, notice)
                for number in unfinished
            ],
        }
        if self._usage:
            reply["usage"] = self._usage
        return [Message(reply), Message(last=True)] if self.streams else [Message(reply)]

    def _notice(self, number: int, notice: str) -> Object:
        field = "refusal" if self.request.structured else "content"
        if not self.streams:
            return {"message": {"role": "assistant", "content": None, field: notice}}
        sent = self._sent.get(number, set())
        delta = {field: after_text(notice, field in sent)}
        # The SDK's helper joins a second role onto the first.
        return {"delta": delta if "role" in sent else {"role": "assistant", **delta}}


def _has_text(choice: Object) -> bool:
    delta = child(choice, "delta")
    return bool(choice.get("text")) or any(delta[key] for key in delta if key != "role")


def _read_rarer_fields(
    request: Request, role: Role, message: Object, at: Path, opaque: frozenset[str]
) -> None:
    if call := child(message, "function_call"):
        name = string(call, "name")
        request.data(role, call, (*at, "function_call"), "arguments", "tool_call", name)
    for part, part_at in children(message, at, "content"):
        # Here, unlike in media, `data` is text.
        if (source := child(part, "source")).get("type") == "text":
            request.content(role, source, (*part_at, "source"), "data", opaque)
    for detail, detail_at in children(message, at, "reasoning_details"):
        signed = bool(detail.get("signature"))
        request.sweep(role, detail, detail_at, opaque, channel="reasoning", signed=signed)
    for key in ("reasoning", "reasoning_content", "thinking"):
        request.content(role, message, at, key, opaque, channel="reasoning")
