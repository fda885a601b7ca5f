"""Who made a request, and in which conversation."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.core.ids import ID_CHARS, Per, Subject, bounded_id, hidden_id, keyed
from gateway.core.state import SharedState
from gateway.wire.document import Object, child
from gateway.wire.request import Request

OWN_HEADERS = ("x-scoregate-user", "x-scoregate-conversation")
"""These are for the gateway alone, and are never forwarded."""
_SESSION_HEADERS = (
    "x-claude-code-session-id",
    "session-id",
    "session_id",
    "x-session-id",
    "thread-id",
)
HEADERS = (*OWN_HEADERS, *_SESSION_HEADERS, "traceparent")
_TRACEPARENT = re.compile(
    r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}"
)
_CHAIN_SECONDS = 7 * 86400
_OPENING_CHARS = 8192
_JSON_CHARS = 2048


class BodyIds(NamedTuple):
    """The ids in a request's body, as they were sent."""

    user: str = ""
    conversation: str = ""
    previous_response: str = ""
    stored: bool = False
    """The provider keeps the response, so that a later request can name it."""


def ids_in(body: Object) -> BodyIds:
    user, session = _text(child(body, "metadata").get("user_id")), ""
    if user.startswith("{") and len(user) <= _JSON_CHARS:  # Claude Code packs its ids into one.
        with suppress(ValueError, RecursionError):
            packed = json.loads(user)
            session = _text(packed.get("session_id"))
            user = _text(packed.get("account_uuid")) or _text(packed.get("device_id")) or user
    conversation = body.get("conversation")
    return BodyIds(
        user=_text(body.get("safety_identifier")) or _text(body.get("user")) or user,
        conversation=session
        or _text(child(body, "client_metadata").get("session_id"))
        or _text(child(body, "request").get("session_id"))
        or _text(conversation.get("id") if isinstance(conversation, dict) else conversation),
        previous_response=_text(
            body.get("previous_response_id") or body.get("previous_interaction_id")
        ),
        stored=body.get("store") is not False,
    )


def _text(value: Any) -> str:
    return str(value).strip() if type(value) in (str, int) else ""


@dataclass(frozen=True, slots=True)
class Identity:
    """An exchange's ids, as its event stores them."""

    user: str | None = None
    conversation: str | None = None
    trace_id: str | None = None
    inferred: bool = False
    """The conversation is a guess from its opening words, which two people can share."""
    opening: str = ""
    """What stays the same when a request that began the conversation is sent again."""
    sender: str = ""
    """Whose blocked texts apply: a named conversation's, else the user's, else the opening's."""
    subjects: tuple[Subject, ...] = ()
    named: bool = False
    """The request itself gave the conversation's id."""
    parent_span_id: str | None = None


@dataclass(frozen=True, slots=True)
class Identifier:
    """Works out the identities of one app's requests."""

    app: str | None
    hash_key: bytes
    state: SharedState
    mask: Callable[[str], str]

    def identify(
        self, headers: Mapping[str, str], body: BodyIds, request: Request, event_id: str
    ) -> Identity:
        def header(*names: str) -> str:
            for name in names:
                if value := headers.get(name, "").strip():
                    return value
            return ""

        user = self._stored(header(OWN_HEADERS[0]) or body.user)
        named = self._stored(header(OWN_HEADERS[1], *_SESSION_HEADERS) or body.conversation)
        conversation, opening, inferred = named, named or "", False
        if not named and body.previous_response:
            link = self.state.get("chains", key := self._key("response", body.previous_response))
            conversation = opening = link.value if link else f"chain-{key}"
        elif not named and (first := _first_words(request)):
            opening = self._key("opening", user, first)
            conversation, inferred = self._infer(opening, body, request, event_id)
        ids: dict[Per, str | None] = {"user": user, "conversation": conversation}
        # Chains that grew from an inferred conversation are no more certain than it was.
        if inferred := inferred or (not named and str(conversation).startswith("inferred-")):
            ids["conversation"] = None
        subjects = [Subject(per, self.app, i, self._key(per, i)) for per, i in ids.items() if i]
        trace = _TRACEPARENT.match(header("traceparent"))
        trace_id, parent = trace.groups() if trace else (None, None)
        sender = self._key("user", user) if user and not named else opening
        return Identity(
            user,
            conversation,
            trace_id,
            inferred,
            opening,
            sender,
            tuple(subjects),
            bool(named),
            parent,
        )

    def link(self, response_id: str, identity: Identity) -> None:
        """Note the conversation of a response, for the request that will name it as previous."""
        if conversation := identity.conversation:
            if identity.inferred and not conversation.startswith("inferred-"):
                conversation = f"inferred-{identity.opening}"  # The chain may be someone else's.
            key = self._key("response", response_id)
            self.state.put("chains", key, conversation, _CHAIN_SECONDS)

    def _infer(
        self, opening: str, body: BodyIds, request: Request, event_id: str
    ) -> tuple[str, bool]:
        """The conversation of a request that names none, and whether that is a guess."""
        if not (request.chains and body.stored):
            return f"inferred-{opening}", True
        if any(said.role == "assistant" for said in request.said):  # The app resends its history.
            root = self.state.get("chains", opening)
            return root.value if root else f"inferred-{opening}", True
        # This may be the root of a chain, which must not be merged with another that opens alike.
        self.state.put("chains", opening, root_id := f"chain-{event_id[:24]}", _CHAIN_SECONDS)
        return root_id, False

    def _stored(self, plain: str) -> str | None:
        if not plain:
            return None
        shown = plain[:ID_CHARS]
        personal = self.mask(shown) != shown or "@" in shown
        return (hidden_id if personal else bounded_id)(self.hash_key, plain)

    def _key(self, *parts: str | None) -> str:
        return keyed(self.hash_key, self.app, *parts)


def _first_words(request: Request) -> str:
    """The start of the user's first text. An app may add more texts to that message later."""
    first = next((said for said in request.said if said.role == "user" and said.texts), None)
    return first.texts[0].text[:_OPENING_CHARS] if first else ""
