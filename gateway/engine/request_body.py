"""Reading a request's body into its texts, and writing it again with changes."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.core.conversation import Role
from gateway.core.limits import Limits, PastLimit, Unreadable
from gateway.core.work import Stop, Work
from gateway.engine.budget import OverBudget
from gateway.engine.events import RequestHead
from gateway.engine.identity import BodyIds, ids_in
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
from gateway.wire.request import Request
from gateway.wire.uploads import Form, RawUpload

_SMALL_BYTES = 1 << 20
"""Up to this size, a request's memory is not worth working out."""

type Change = tuple[Path, Any]
"""A value to put at a path in the request's JSON."""


class _Placed(NamedTuple):
    """A text of the request, and what it is to the exchange."""

    role: Role | None
    """Its speaker, if it is part of a turn."""
    item: Text
    kind: Kind
    unanswered: bool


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

    def footprint(self) -> int:
        """The bytes that are kept until the response is over."""
        if len(self.plain) <= _SMALL_BYTES:
            return len(self.plain)
        texts = {id(item.text): item.text for said in self.request.said for item in said.texts}
        texts |= {id(turn.text): turn.text for turn in self.request.conversation.turns}
        return len(self.plain) + sum(map(sys.getsizeof, texts.values()))

    def texts(self) -> Iterator[_Placed]:
        said = self.request.said
        last_answer = max((n for n, s in enumerate(said) if s.role == "assistant"), default=-1)
        settings = FrameContent()
        # The app chooses the keys of its metadata, and an id can be a number.
        settings.take_object(self.rest, (), "metadata", Source("metadata", kind="extra"))
        settings.sweep(self.rest, (), self.opaque)
        # Settings are sent again with every turn, as the system prompt is.
        for item in settings.items:
            assert type(item) is Text
            yield _Placed(None, item, "history" if last_answer >= 0 else "extra", False)
        prefilled = _before_prefill([role for role, _ in said])
        for place, (role, texts) in enumerate(said):
            new: Kind = "extra" if role == "system" else "content"
            unanswered = role != "system" and (place > last_answer or place in prefilled)
            for item in texts:
                yield _Placed(role, item, "history" if place <= last_answer else new, unanswered)

    def rewrite(self, changes: list[Change]) -> bytes:
        document = self.upload.document() if self.upload else parse_again(self.plain)
        for path, value in changes:
            put(document, path, value)
        return self.upload.write(document) if self.upload else dump(document)


def _before_prefill(roles: list[Role]) -> range:
    """The places of the turn that a request's closing assistant turn answers, if it has one."""
    end = len(roles)
    while end and roles[end - 1] == "assistant":
        end -= 1
    start = end
    while start and end < len(roles) and roles[start - 1] != "assistant":
        start -= 1
    return range(start, end)


def read_body(
    head: RequestHead, raw: bytes, limits: Limits, reserve: Callable[[int], bool]
) -> Work[RequestBody]:
    """Raises `Unreadable`, or `OverBudget` when `reserve` has no room for the bytes it is told."""
    assert head.api
    parts, size = [], 0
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
    document, upload = _document(head, plain, limits)
    ids, request = ids_in(document), head.api.read_request(document, head.path)
    return RequestBody(plain, request, document, head.api.request_opaque, ids, upload)


def _document(
    head: RequestHead, plain: bytes, limits: Limits
) -> tuple[Object, Form | RawUpload | None]:
    label = head.content_type.lower().partition(";")[0].strip()
    upload: Form | RawUpload = RawUpload(plain, limits)
    if not plain:
        return {}, None
    if label.startswith("multipart/"):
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
