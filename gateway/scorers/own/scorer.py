"""The `python` type."""

import hashlib
import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from gateway.core.reply import Reply
from gateway.core.score import Score
from gateway.scorers.base import (
    BuildContext,
    ConfiguredScorer,
    OptionError,
    Scorer,
    SlowOptions,
    SlowScorer,
    TextScorer,
)
from gateway.scorers.own.code import Code, CodeError, load
from gateway.scorers.own.function import ArgumentError, Function, files_of, restore
from gateway.scorers.own.pool import AsyncPool, Pool

TIMEOUT = 5.0
ASYNC_TIMEOUT = 60.0

type Seconds = Annotated[float, Field(gt=0, le=500)]


class OwnOptions(SlowOptions):
    timeout: Seconds | None = None
    """Seconds for one call: 5, or 60 for an `async` scorer."""


class PythonOptions(OwnOptions):
    object: str
    """`module:name`, or `file.py:name` with the file relative to the policy."""
    args: dict[str, Any] = Field(default_factory=dict)
    """Keywords for the class's constructor, or for the function."""


class Python(Scorer):
    """Your own function or class."""

    options = PythonOptions
    kind = "whole text, or slow if async"

    @classmethod
    def create(cls, options: PythonOptions, context: BuildContext) -> Scorer:
        try:
            return isolated(*load(options.object, context.folder), options.args, options.timeout)
        except CodeError as error:
            key = "args" if isinstance(error, ArgumentError) and options.args else "object"
            raise OptionError(str(error), key) from None


def isolated(target: Any, code: Code, args: Mapping[str, Any], timeout: float | None) -> Scorer:
    """A scorer that runs in child processes. Raises `CodeError`."""
    function = Function(target, args, code.files)
    timeout = timeout or (ASYNC_TIMEOUT if function.is_async else TIMEOUT)
    recipe = partial(restore, code, args, timeout)
    if function.is_async:
        return _AsyncApart(function, code, AsyncPool(recipe, timeout))
    return _Apart(function, code, Pool(recipe, timeout))


def handed_over(target: Any) -> ConfiguredScorer:
    """A scorer of a live object, which no other process could rebuild. Raises `CodeError`."""
    function = Function(target, {}, files_of(target))
    scorer = _AsyncHere(function) if function.is_async else _Here(function)
    written = target.func if isinstance(target, partial) else target
    if not (inspect.isroutine(written) or inspect.isclass(written)):
        written = type(written)
    try:
        source = inspect.getsource(written)
    except (OSError, TypeError):
        source = written.__qualname__
    state = target.keywords if isinstance(target, partial) else getattr(target, "__dict__", {})
    state = {k: v for k, v in state.items() if isinstance(v, str | int | float | list | tuple)}
    fingerprint = hashlib.sha256(f"{source}{state!r}".encode()).hexdigest()[:16]
    return ConfiguredScorer(written.__name__, {"type": "python"}, fingerprint, scorer)


class _Own(Scorer):
    finds_spans = True

    def __init__(self, function: Function) -> None:
        self.accepts = function.accepts
        self.categories = function.categories
        self.open_categories = not function.categories


class _Apart(_Own, TextScorer):
    def __init__(self, function: Function, code: Code, pool: Pool) -> None:
        super().__init__(function)
        self.identity, self.deadline, self._pool = code.digest, pool.deadline, pool

    def may_stall(self, reply: Reply) -> bool:
        return True

    def score(self, reply: Reply) -> Sequence[Score]:
        scores: list[Score] = self._pool.call(reply)
        return scores

    async def close(self) -> None:
        self._pool.close()


class _AsyncApart(_Own, SlowScorer):
    def __init__(self, function: Function, code: Code, pool: AsyncPool) -> None:
        super().__init__(function)
        self.identity, self._pool = code.digest, pool
        self.queue = f"python-{code.name}"

    async def start(self) -> None:
        await self._pool.start()

    async def score(self, reply: Reply) -> Sequence[Score]:
        scores: list[Score] = await self._pool.call(reply)
        return scores

    async def close(self) -> None:
        self._pool.close()


class _Here(_Own, TextScorer):
    deadline = ASYNC_TIMEOUT

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._function = function

    def may_stall(self, reply: Reply) -> bool:
        return True

    def score(self, reply: Reply) -> Sequence[Score]:
        return self._function.score(reply)


class _AsyncHere(_Own, SlowScorer):
    queue = "python"
    raw = True  # Its caller has the text already.

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._function = function

    async def score(self, reply: Reply) -> Sequence[Score]:
        return await self._function.score_async(reply, ASYNC_TIMEOUT)
