"""Scoring text from Python, with the engine that scores live traffic."""

import asyncio
import json
import os
import threading
import warnings
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Protocol, Self

from gateway.core.conversation import Conversation, Turn
from gateway.core.reply import Piece, Reply
from gateway.core.score import Score
from gateway.core.text import well_formed
from gateway.core.verdict import Action
from gateway.policy.compiling import logging_only
from gateway.policy.loading import BUILT_IN, built_in_text, load
from gateway.policy.mistakes import Mistakes, PolicyError, key_text, suggest
from gateway.policy.policy import Policy
from gateway.policy.scorer_builder import build_scorer
from gateway.runtime.driver import scan_reply
from gateway.runtime.policy_file import read_policy
from gateway.scorers import registry
from gateway.scorers.base import ConfiguredScorer
from gateway.scorers.own.code import CodeError
from gateway.scorers.own.scorer import in_process
from gateway.scorers.running import close_all


class _HasScore(Protocol):
    """An object of the user's that scores a reply."""

    def score(self, reply: Reply, /) -> object: ...


type PolicyLike = str | os.PathLike[str] | Mapping[str, Any] | None
type ScorerLike = str | Mapping[str, Any] | Callable[..., object] | _HasScore


@dataclass(frozen=True, slots=True)
class Scanned:
    """The result of applying a policy to a text."""

    action: Action
    text: str
    """What a client would get: the text, redacted if need be, or the notice of a block."""
    rules: tuple[str, ...]
    """The names of the rules that fired."""
    scores: tuple[Score, ...]
    unscanned_reason: str | None = None


class Gate:
    """A policy, loaded once for many texts. Use it in `with`, from threads or from one event loop.

    `policy` is a path, YAML text, a dict, or None for the built-in one. Raises `PolicyError`.
    """

    def __init__(self, policy: PolicyLike = None) -> None:
        self._policy = _load(policy)
        self._built: dict[str, ConfiguredScorer] = {}

    def score(
        self, text: str | Reply, scorer: ScorerLike, *, system: str = "", user: str = ""
    ) -> list[Score]:
        """`scorer` is a name, an entry as under `scorers`, or your own function or object."""
        return _wait(self.score_async(text, scorer, system=system, user=user))

    def scan(self, text: str | Reply, *, system: str = "", user: str = "") -> Scanned:
        """Apply every rule on replies, as `scoregate scan` does."""
        return _wait(self.scan_async(text, system=system, user=user))

    async def score_async(
        self, text: str | Reply, scorer: ScorerLike, *, system: str = "", user: str = ""
    ) -> list[Score]:
        configured = self._configured(scorer)
        policy = logging_only(
            replace(self._policy, scorers={configured.name: configured}), [configured.name]
        )
        decision = (await scan_reply(policy, as_reply(text, system, user))).decision
        if decision.unscanned:
            return [*decision.scores, configured.stamp(Score(value=None, error=decision.unscanned))]
        return decision.scores

    async def scan_async(self, text: str | Reply, *, system: str = "", user: str = "") -> Scanned:
        examined = await scan_reply(self._policy, as_reply(text, system, user))
        decision = examined.decision
        rules = tuple(rule.name for rule in decision.fired)
        return Scanned(
            decision.action, examined.text, rules, tuple(decision.scores), decision.unscanned
        )

    def close(self) -> None:
        """Release the scorers' connections and processes."""
        _wait(self.close_async())

    async def close_async(self) -> None:
        await close_all([*self._policy.scorers.values(), *self._built.values()])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close_async()

    def _configured(self, scorer: ScorerLike) -> ConfiguredScorer:
        if isinstance(scorer, str):
            return self._policy.scorers.get(scorer) or self._configured({"type": scorer})
        if not isinstance(scorer, Mapping):
            try:
                return in_process(scorer)
            except CodeError as error:
                raise PolicyError(str(error)) from None
        if (key := _as_json(scorer)) not in self._built:
            self._built[key] = _build(json.loads(key), self._policy)
        return self._built[key]


def score(
    text: str | Reply,
    scorer: ScorerLike,
    *,
    system: str = "",
    user: str = "",
    policy: PolicyLike = None,
) -> list[Score]:
    """One scorer's scores for one text. For many texts, keep a `Gate`."""
    with Gate(policy) as gate:
        return gate.score(text, scorer, system=system, user=user)


async def score_async(
    text: str | Reply,
    scorer: ScorerLike,
    *,
    system: str = "",
    user: str = "",
    policy: PolicyLike = None,
) -> list[Score]:
    async with await asyncio.to_thread(Gate, policy) as gate:
        return await gate.score_async(text, scorer, system=system, user=user)


def scan(
    text: str | Reply, policy: PolicyLike = None, *, system: str = "", user: str = ""
) -> Scanned:
    """What a policy makes of one text. For many texts, keep a `Gate`."""
    with Gate(policy) as gate:
        return gate.scan(text, system=system, user=user)


async def scan_async(
    text: str | Reply, policy: PolicyLike = None, *, system: str = "", user: str = ""
) -> Scanned:
    async with await asyncio.to_thread(Gate, policy) as gate:
        return await gate.scan_async(text, system=system, user=user)


def as_reply(text: str | Reply, system: str, user: str) -> Reply:
    if not isinstance(text, str | Reply):
        raise TypeError(f"the text should be a str or a Reply, not {type(text).__name__}")
    reply = Reply((Piece("text", text),)) if isinstance(text, str) else text
    turns = (Turn("system", system), *reply.conversation.turns, Turn("user", user))
    said = tuple(Turn(turn.role, well_formed(turn.text)) for turn in turns if turn.text)
    return replace(
        reply,
        pieces=tuple(replace(piece, text=well_formed(piece.text)) for piece in reply.pieces),
        conversation=Conversation(said, reply.conversation.hidden_prompt),
    )


def _load(policy: PolicyLike) -> Policy:
    loaded = _read(policy)
    loaded.use_hash_key(key := os.environ.get("SCOREGATE_HASH_KEY", "").encode())
    if loaded.scorers_with_digests() and not key:
        warnings.warn("no digest under 'allow' can match: set SCOREGATE_HASH_KEY", stacklevel=3)
    return loaded


def _read(policy: PolicyLike) -> Policy:
    # As for `scan`: the answer is what the rules would do, so shadow mode makes no difference.
    if policy is None:
        return load(built_in_text(), BUILT_IN, enforce=True)
    if isinstance(policy, Mapping):
        policy = _as_json({"rules": [], **policy})
    if isinstance(policy, str) and any(mark in policy for mark in ("\n", ": ", "{")):
        return load(policy, variables=os.environ, enforce=True)
    return read_policy(Path(policy), enforce=True, offline=True)


def _as_json(content: Mapping[str, Any]) -> str:
    try:
        return json.dumps(dict(content), default=os.fspath, ensure_ascii=False)
    except (TypeError, ValueError):
        raise PolicyError("a policy can hold only what YAML can, and paths.") from None


def _build(spec: dict[str, Any], policy: Policy) -> ConfiguredScorer:
    name, types = spec.get("type"), registry.type_names()
    if name not in types:
        hint = suggest(name, {*types, *policy.scorers})
        raise PolicyError(f"there is no scorer or type {name!r}. {hint}")
    try:
        return build_scorer(name, spec, policy.context, (name,))
    except Mistakes as mistakes:
        lines = (f"{key_text(mistake.key)}: {mistake.message}" for mistake in mistakes.found)
        raise PolicyError("\n".join(lines)) from None


def _wait[T](work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on a background loop, so that a caller inside a loop (a notebook) can block."""
    if threading.current_thread().name == _LOOP_THREAD:
        work.close()
        raise RuntimeError("an async scorer has to await the _async form of this call")
    with _starting:
        loop = _loop(os.getpid())
    answer = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return answer.result()
    finally:
        answer.cancel()


_LOOP_THREAD = "scoregate-api"
_starting = threading.Lock()


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """Start the background loop. Each process needs its own, since a fork keeps no threads."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_LOOP_THREAD, daemon=True).start()
    return loop
