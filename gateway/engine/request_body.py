"""Reading a request's body into its texts, and writing it again with changes."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.core.conversation import Role
from gateway.core.limits import Limits, PastLimit, Unreadable
from gateway.core.work import Stop, Work
from gateway.engine.budget import OverBudget
from gateway.engine.cache import cache_of
from gateway.engine.events import RequestHead
from gateway.engine.identity import BodyIds, ids_in
from gateway.engine.long_bodies import BATCH_BYTES, Batch, LongBody
from gateway.engine.request_texts import RequestTexts
from gateway.policy.policy import Policy
from gateway.wire.compression import Inflater
from gateway.wire.content import FrameContent, Kind, Source, Text
from gateway.wire.document import (
    REMOVE,
    Object,
    Path,
    dump,
    parse,
    parse_again,
    put,
    widest_character,
)
from gateway.wire.request import Request, Said, texts_of
from gateway.wire.uploads import Form, RawUpload

_SMALL_BYTES = 1 << 20
"""Up to this size, a request's memory is not worth working out."""

type Change = tuple[Path, Any]
"""A value to put at a path in the request's JSON."""


class Placement(NamedTuple):
    """What each text of a request is to the exchange, by its place."""

    answers_end: int | None
    """The place after the last assistant turn, if there is one."""
    prefilled: range
    """The turn that a request's closing assistant turn answers."""

    @property
    def unanswered_start(self) -> int:
        return self.prefilled.start if self.prefilled else self.answers_end or 0

    def kind(self, place: int, role: Role | None) -> Kind:
        # Settings are sent again with every turn, as the system prompt is.
        if self.answers_end is not None and place < self.answers_end:
            return "history"
        return "extra" if role in (None, "system") else "content"

    def is_unanswered(self, place: int, role: Role | None) -> bool:
        is_new = place >= (self.answers_end or 0) or place in self.prefilled
        return is_new and role not in (None, "system")


@dataclass(frozen=True, slots=True)
class RequestBody:
    """A request that could be read."""

    plain: bytes
    request: Request
    rest: Object
    """What the format did not take: tool definitions, metadata, fields that it does not know."""
    opaque: frozenset[str]
    ids: BodyIds
    upload: Form | RawUpload | None = None
    """How to write the body again, if it is not one JSON object."""
    long: LongBody | None = None

    def footprint(self) -> int:
        """The bytes that are kept until the response is over."""
        if len(self.plain) <= _SMALL_BYTES:
            return len(self.plain)
        texts = {id(item.text): item.text for said in self.request.said for item in said.texts}
        texts |= {id(turn.text): turn.text for turn in self.request.conversation.turns}
        return len(self.plain) + sum(map(sys.getsizeof, texts.values()))

    def schemas(self) -> list[Any]:
        """All of the request that can hold a JSON schema."""
        return [self.rest, *(batch.schemas for batch in self._batches())]

    def spoken(self) -> RequestTexts:
        """The texts of the turns."""
        return self._with_turns(RequestTexts())

    def texts(self) -> tuple[RequestTexts, Placement]:
        """The texts of the settings and then of the turns. This can be called only once."""
        texts, settings = RequestTexts(), FrameContent()
        # The app chooses the keys of its metadata, and an id can be a number.
        settings.take_object(self.rest, (), "metadata", Source("metadata", kind="extra"))
        settings.sweep(self.rest, (), self.opaque)
        texts.add([(None, item) for item in settings.items if type(item) is Text])
        for batch in self._batches():
            texts.add(batch.unclaimed, batch)
        self._with_turns(texts)
        return texts, _placement(self.request.said, len(texts.all))

    def rewrite(self, changes: list[Change]) -> bytes:
        if self.long and (spliced := self.long.rewrite(changes)):
            return spliced
        document = self.upload.document() if self.upload else parse_again(self.plain)
        for path, value in changes:
            put(document, path, value)
        return self.upload.write(document) if self.upload else dump(document)

    def _batches(self) -> list[Batch]:
        return [*self.long.tools, *self.long.history] if self.long else []

    def _with_turns(self, texts: RequestTexts) -> RequestTexts:
        said, history = self.request.said, self.request.history_at
        texts.add(texts_of(said[: history.start]))
        for batch in self.long.history if self.long else ():
            texts.add(batch.read.texts, batch)
        texts.add(texts_of(said[history.stop :]))
        return texts


def _placement(said: list[Said], count: int) -> Placement:
    """Find the last turns of a request that has `count` texts, by walking back from its end."""
    index = len(said)

    def back_over(assistant: bool) -> int:
        nonlocal index, count
        while index and (said[index - 1].role == "assistant") == assistant:
            index -= 1
            count -= len(said[index].texts)
        return count

    answers_end = back_over(assistant=False)
    if not index:
        return Placement(None, range(0))
    if index < len(said):
        return Placement(answers_end, range(0))
    prefill_start = back_over(assistant=True)
    return Placement(answers_end, range(back_over(assistant=False), prefill_start))


def read_body(
    head: RequestHead, raw: bytes, policy: Policy, reserve: Callable[[int], bool]
) -> Work[RequestBody]:
    """Raises `Unreadable`, or `OverBudget` when `reserve` has no room for the bytes it is told."""
    assert head.api
    limits, parts, size = policy.limits, [], 0
    for part in Inflater(head.encoding, limits).inflate(raw):
        parts.append(part)
        size += len(part)
        if not reserve(max(size, len(raw))):
            raise OverBudget
        if len(parts) % 16 == 0:
            yield Stop.PAUSE
    plain = b"".join(parts)
    parts.clear()
    # For a moment there are the bytes, their text, its strings, and the decoders' spare room.
    parsing = size * (1 + 3 * widest_character(plain)) if size > _SMALL_BYTES else size
    if not reserve(max(size, min(parsing, limits.memory_bytes * 3 // 4))):
        raise OverBudget
    if size > _SMALL_BYTES:
        yield Stop.PAUSE
    long = document = upload = None
    if head.api.history_key and size >= 2 * BATCH_BYTES and not _is_multipart(head):
        long = LongBody(plain, head.api, limits, cache_of(policy).batches)
        document = yield from long.read(head.path)
    if document is None:
        long, (document, upload) = None, _document(head, plain, limits)
    ids, request = ids_in(document), head.api.read_request(document, head.path)
    if size > _SMALL_BYTES and request.turns:  # Joining them is a step of its own.
        yield Stop.PAUSE
    return RequestBody(plain, request, document, head.api.request_opaque, ids, upload, long)


def _is_multipart(head: RequestHead) -> bool:
    return head.content_type.lower().strip().startswith("multipart/")


def _document(
    head: RequestHead, plain: bytes, limits: Limits
) -> tuple[Object, Form | RawUpload | None]:
    upload: Form | RawUpload = RawUpload(plain, limits)
    if not plain:
        return {}, None
    if _is_multipart(head):
        upload = Form(plain, head.content_type, limits)
        return upload.document(), upload
    takes_any = head.api is not None and head.api.reads_files
    try:
        if type(document := parse(plain, limits)) is not dict:
            raise Unreadable("its JSON is not an object")
        # Google's uploads take a file's details, and then its bytes, at the same path.
        if "/upload/" in head.path and document.keys() != {"file"} and takes_any:
            return upload.document(), upload
    except Unreadable as reason:
        if isinstance(reason, PastLimit) or not takes_any:
            raise
        return upload.document(), upload
    return document, None


def repairs(request: Request, policy: Policy) -> list[Change]:
    """Remove what an earlier block or redaction left of a turn, so that it can be sent back."""
    ours = [path for path, beside in request.remnants if policy.has_marked(beside)]
    return [(path, REMOVE) for path in reversed(ours)]
