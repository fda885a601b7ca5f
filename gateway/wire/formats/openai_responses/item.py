"""One output item of a response, and the copies that a stream makes of its text.

A string is known by its place in the item, such as `("content", 0, "text")`. The first text seen
at a place is what the model said. The same text again is a copy, scanned in the same way.
"""

from dataclasses import dataclass, field, replace

from gateway.core.reply import Channel
from gateway.wire.content import DerivedField, FrameContent, Source, Text, extra_if, path_key
from gateway.wire.document import Object, Path, children, string
from gateway.wire.formats.openai_logprobs import LogprobReader
from gateway.wire.formats.openai_responses.request import RESULT_KEYS, is_call, is_result, tool_name
from gateway.wire.media import named_type

OPAQUE = frozenset(
    {"id", "object", "model", "role", "type", "status", "phase", "execution", "service_tier"}
    | {"item_id", "call_id", "caller_id", "response_id", "previous_response_id", "container_id"}
    | {"file_id", "vector_store_id", "approval_request_id", "comparison_response_id"}
    | {"encrypted_content", "signature", "fingerprint", "obfuscation", "partial_image_b64"}
    | {"truncation", "prompt_cache_retention", "payer", "severity", "source_type"}
    | {"category_applied_input_types"}
)

_STREAMED = frozenset({"text", "refusal", "arguments", "input", "code", "stdout", "stderr"})
_LABELS = frozenset({"server_label", "namespace", "created_by"})
# The provider runs these itself, and their progress events are worth seeing as they come.
_HOSTED = frozenset({"web_search_call", "file_search_call", "image_generation_call"})
_CHANNELS: dict[str, Channel] = {
    "reasoning": "reasoning",
    "compaction": "reasoning",
    "audio": "transcript",
}


@dataclass(slots=True)
class SharedTexts:
    """What the items of one response have in common."""

    finished: set[str] = field(default_factory=set)
    """The texts that a stream has sent whole, which its final response repeats."""
    joined: dict[str, Source] = field(default_factory=dict)
    """The pieces that run on from item to item: the answer, the reasoning and its summary."""


class OutputItem:
    """Maps each place in one item to its piece, and tells new text from a copy."""

    def __init__(self, key: str, node: Object, structured: bool, shared: SharedTexts) -> None:
        self.kind, self.name = string(node, "type"), string(node, "name")
        self._key, self._structured, self._shared = key, structured, shared
        self._is_tool = is_call(self.kind) or is_result(self.kind)
        channel = _CHANNELS.get(self.kind, "text")
        if self._is_tool:
            channel = "tool_call" if is_call(self.kind) else "tool_result"
        # Through a router, the signature comes last, so the format has to give it away.
        signed = bool(node.get("signature")) or "anthropic" in string(node, "format")
        tool = tool_name(node) if self._is_tool else None
        self.like = Source(key, channel, tool=tool, signed=signed and channel == "reasoning")
        self._encrypted = bool(node.get("encrypted_content"))
        if self.kind == "compaction":
            self.like = replace(self.like, restates_prompt=True)
        self._call = replace(self.like, call=key, kind="extra") if channel == "tool_call" else None
        self._sources: dict[Path, Source] = {}
        self._seen: dict[Path, list[str]] = {}
        self._open: dict[str, Source] = {}
        self.lanes: dict[str, Source] = {}
        self._tokens: dict[str, LogprobReader] = {}

    @property
    def is_open(self) -> bool:
        return bool(self._open)

    def source(self, place: Path, looks_like_json: bool = False) -> Source:
        found = self._sources.get(place)
        if found is None:
            found = self._sources[place] = self._describe(place, looks_like_json)
        return found

    def _describe(self, place: Path, looks_like_json: bool) -> Source:
        # A stream sends the encrypted content last, but only hidden reasoning has a summary.
        sealed = self.like.channel == "reasoning" and (self._encrypted or place[0] == "summary")
        like = replace(self.like, sealed=True) if sealed else self.like
        if name := self._joined_name(place):
            is_json = self._structured and name == "text"
            own = name if name == "text" else path_key(place)
            first = replace(like, key=f"{self._key}.{own}", json=is_json)
            return self._shared.joined.setdefault(name, first)
        source = replace(like, key=f"{self._key}.{path_key(place)}", json=looks_like_json)
        if not self._is_tool:
            return replace(
                source, kind=extra_if(place[-1] not in ("text", "refusal", "transcript"))
            )
        if self._call is None or place[0] in RESULT_KEYS:
            is_listing = place[0] in _LABELS or place[0] == "tools"
            return replace(source, channel="tool_result", kind=extra_if(is_listing))
        is_json = looks_like_json or place == ("arguments",)
        return replace(source, call=self._key, json=is_json, kind=extra_if(place[0] in _LABELS))

    def _joined_name(self, place: Path) -> str | None:
        """The name of the piece that a client joins the text at `place` into, if there is one."""
        if len(place) != 3 or place[2] != "text" or self.like.signed:
            return None
        if self.kind == "reasoning" and place[0] in ("content", "summary"):
            return str(place[0])
        return "text" if self.kind == "message" and place[0] == "content" else None

    def read_delta(
        self, place: Path, node: Object, at: Path, key: str, out: FrameContent
    ) -> list[str] | None:
        """Returns the list in which the deltas at `place` are kept, if this event added to it."""
        if not (text := string(node, key)):
            return None
        self._seen.setdefault(place, []).append(text)
        out.take(node, at, key, self._keep_open(self.source(place)))
        return self._seen[place]

    def read_state(
        self, place: Path, node: Object, at: Path, lane: str, out: FrameContent, closing: bool
    ) -> None:
        """Read what an event says stands at `place`. Events of one kind share a `lane`."""
        self._read_derived_fields(node, at, lane, out)
        found = FrameContent()
        found.take(node, at, "name", self.like)  # A call reads name first, as it does in a stream.
        found.sweep(node, at, OPAQUE)
        made_by = replace(self.like, channel="tool_result") if self._is_tool else self.like
        for attachment in found.attachments:
            out.attach(made_by, attachment.media, attachment.mime, attachment.data)
        for text in found.items:
            assert type(text) is Text
            self.read_text((*place, *text.path[len(at) :]), text, lane, out, closing)

    def read_text(
        self, place: Path, text: Text, lane: str, out: FrameContent, closing: bool
    ) -> None:
        source = self.source(place, text.source.json)
        seen = "".join(self._seen.get(place, ()))
        # The final response can number its items differently from the stream before it.
        repeats = text.text == seen or (lane == "response" and text.text in self._shared.finished)
        joined = self._joined_name(place) is not None
        # Citations split a message into parts in mid-sentence, so only its end is a pause.
        pauses = closing and self.kind != "message"
        grows = not closing and text.restore is str and _is_streamed(place)
        if repeats or seen:
            if pauses or (closing and not joined):
                self._end(source, out)
            source = replace(
                source, key=f"{source.key}.{lane}", kind=extra_if(source.extra or repeats)
            )
        if text.restore is not str:
            source = replace(source, json=True)
        if joined or grows:
            self._keep_open(source)
        self._seen[place] = [text.text]
        if lane != "response":
            self._shared.finished.add(text.text)
        out.items.append(text._replace(source=source, whole=not (joined or grows)))
        if joined and pauses:
            self._end(source, out)

    def _read_derived_fields(self, node: Object, at: Path, lane: str, out: FrameContent) -> None:
        if self.kind == "image_generation_call":
            attach_image(node, "result", out)
        for part, part_at in ((node, at), *children(node, at, "content")):
            self.read_logprobs(part, part_at, lane, out)
            for annotation, annotation_at in children(part, part_at, "annotations"):
                reset_offsets(annotation, annotation_at, out)

    def read_logprobs(self, node: Object, at: Path, lane: str, out: FrameContent) -> None:
        if node.get("logprobs"):
            if lane not in self._tokens:
                text = replace(self.like, key=f"{self._key}.{lane}", json=self._structured)
                self._tokens[lane] = LogprobReader(text, blank=[])
            self._tokens[lane].read_entries(node, at, out)

    def lane(self, name: str) -> Source:
        """What the unknown strings of one kind of event belong to."""
        if name not in self.lanes:
            self.lanes[name] = replace(self.like, key=f"{self._key}.delta{len(self.lanes)}")
        return self.lanes[name]

    def begin_call(self, out: FrameContent) -> None:
        """Tie the frame that announces a call to the arguments that follow it."""
        if self._call and self.kind not in _HOSTED:
            out.touch(self._keep_open(self._call))

    def end_call(self, out: FrameContent) -> None:
        if self._call:
            self._end(self._call, out)

    def end(self, out: FrameContent) -> None:
        for source in list(self._open.values()):
            self._end(source, out)
        for tokens in self._tokens.values():
            tokens.end(out)

    def _keep_open(self, source: Source) -> Source:
        self._open[source.key] = source
        return source

    def _end(self, source: Source, out: FrameContent) -> None:
        if self._open.pop(source.key, None):
            out.end(source, certain=self._is_tool or source.signed)


def _is_streamed(place: Path) -> bool:
    return place[-1] in _STREAMED or place[:2] == ("action", "commands")


def attach_image(node: Object, key: str, out: FrameContent) -> None:
    """A generated image is shown as the answer, though a tool made it."""
    if image := node.pop(key, None):
        out.attach(None, "image", named_type("image", string(node, "output_format")), image)


def reset_offsets(annotation: Object, at: Path, out: FrameContent) -> None:
    """A redaction moves the text, so an annotation's offsets go to the start of it."""
    for key in ("start_index", "end_index", "index"):
        if annotation.get(key):
            out.derived.append(DerivedField((*at, key), 0))
