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
from gateway.scorers.own.function import ArgumentError, UserFunction, files_of, restore
from gateway.scorers.own.pool import AsyncPool, Pool

TIMEOUT = 5.0
ASYNC_TIMEOUT = 60.0

type Seconds = Annotated[float, Field(gt=0, le=500)]


class OwnOptions(SlowOptions):
    """The options of every scorer that runs the user's code."""

    timeout: Seconds | None = None
    """Seconds for one call: 5, or 60 for an `async` scorer."""


class PythonOptions(OwnOptions):
    """The options of `python`."""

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
    function = UserFunction(target, args, code.files)
    timeout = timeout or (ASYNC_TIMEOUT if function.is_async else TIMEOUT)
    recipe = partial(restore, code, args, timeout)
    if function.is_async:
        return _OwnSlow(function, f"python-{code.name}", AsyncPool(recipe, timeout), code.digest)
    return _OwnText(function, Pool(recipe, timeout), code.digest)


def in_process(target: Any) -> ConfiguredScorer:
    """A scorer of a live object, which no other process could rebuild. Raises `CodeError`."""
    function = UserFunction(target, {}, files_of(target))
    scorer = _OwnSlow(function, "python") if function.is_async else _OwnText(function)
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
    """The user's function. It runs in `pool`'s processes, or in this one if there is no pool."""

    finds_spans = True

    def __init__(
        self, function: UserFunction, pool: Pool | AsyncPool | None, identity: str
    ) -> None:
        self._function, self._pool, self.identity = function, pool, identity
        self.accepts = function.accepts
        self.categories = function.categories
        self.open_categories = not function.categories

    async def close(self) -> None:
        if self._pool:
            self._pool.close()


class _OwnText(_Own, TextScorer):
    """A plain function, which is a whole-text scorer."""

    _pool: Pool | None

    def __init__(
        self, function: UserFunction, pool: Pool | None = None, identity: str = ""
    ) -> None:
        super().__init__(function, pool, identity)
        self.deadline = pool.deadline if pool else ASYNC_TIMEOUT

    def may_stall(self, reply: Reply) -> bool:
        return True

    def score(self, reply: Reply) -> Sequence[Score]:
        return self._pool.call(reply) if self._pool else self._function.score(reply)


class _OwnSlow(_Own, SlowScorer):
    """An `async` function, which is a slow scorer."""

    _pool: AsyncPool | None

    def __init__(
        self, function: UserFunction, queue: str, pool: AsyncPool | None = None, identity: str = ""
    ) -> None:
        super().__init__(function, pool, identity)
        self.queue = queue
        self.raw = pool is None  # In this process, the caller has the text already.

    async def start(self) -> None:
        if self._pool:
            await self._pool.start()

    async def score(self, reply: Reply) -> Sequence[Score]:
        if self._pool is None:
            return await self._function.score_async(reply, ASYNC_TIMEOUT)
        scores: list[Score] = await self._pool.call(reply)
        return scores
