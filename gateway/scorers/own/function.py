"""A user's function, class or object, as one thing to call. It runs in whichever process has it."""

import asyncio
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, get_args

from gateway.core.reply import Media, Reply
from gateway.core.score import Score
from gateway.scorers.base import Abstain, Failure
from gateway.scorers.own.code import Code, CodeError, describe, reporting
from gateway.scorers.own.results import CATEGORY, CATEGORY_RULE, checked

_MEDIA = get_args(Media.__value__)


class ArgumentError(CodeError):
    """The code is usable, but not with these `args`."""


class UserFunction:
    """The user's scorer with its arguments bound. Its signature and its results are checked."""

    def __init__(self, target: Any, args: Mapping[str, Any], files: Sequence[str]) -> None:
        self._files, self._keywords = files, args
        if inspect.isclass(target):
            _check_arguments(target, (), args)
            with reporting(f"could not build {target.__name__}", args):
                target, self._keywords = target(**args), {}
        self._call = getattr(target, "score", target)
        if not callable(self._call):
            raise CodeError("a scorer is a function of the reply, or has `score(reply)`")
        _check_arguments(self._call, (None,), self._keywords)
        self.is_async = is_async(self._call)
        self.accepts: frozenset[Any] = _declared(target, "accepts") or frozenset({"text"})
        if not self.accepts <= set(_MEDIA):
            raise CodeError(f"`accepts` can hold only {', '.join(_MEDIA)}")
        self.categories = _declared(target, "categories")
        if not all(map(CATEGORY.fullmatch, self.categories)):
            raise CodeError(f"each of `categories` should be {CATEGORY_RULE}")

    def score(self, reply: Reply) -> list[Score]:
        with contained("the scorer", self._files):
            result = self._call(reply, **self._keywords)
            result = list(result) if inspect.isgenerator(result) else result
        return checked(result, reply, self.categories)

    async def score_async(self, reply: Reply, seconds: float) -> list[Score]:
        try:
            async with asyncio.timeout(seconds):
                with contained("the scorer", self._files):
                    result = await self._call(reply, **self._keywords)
        except TimeoutError:
            raise late(seconds) from None
        return checked(result, reply, self.categories)


def restore(code: Code, args: Mapping[str, Any], seconds: float) -> Any:
    """Rebuild the scorer in a child process, and return the function that the child serves."""
    function = UserFunction(code.restore(), args, code.files)
    if not function.is_async:
        return function.score

    async def score(reply: Reply) -> list[Score]:
        return await function.score_async(reply, seconds)

    return score


def late(seconds: float) -> Failure:
    return Failure(f"the scorer gave no answer in {seconds:g} s")


@contextmanager
def contained(who: str, files: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except Abstain as reason:
        raise Abstain(str(reason)) from None
    except (Exception, SystemExit) as error:
        raise Failure(f"{who} raised {describe(error, files)}") from None


def is_async(call: Any) -> bool:
    return any(map(inspect.iscoroutinefunction, (call, type(call).__call__)))


def files_of(target: Any) -> list[str]:
    """The source file of a live function or object, if it has one."""
    for candidate in (getattr(target, "func", target), type(target)):
        try:
            return [inspect.getfile(candidate)]
        except (TypeError, OSError):
            continue
    return []


def _check_arguments(call: Any, positional: tuple[None, ...], args: Mapping[str, Any]) -> None:
    try:
        signature = inspect.signature(call)
    except ValueError:
        return  # Some built-in functions have no signature to check.
    try:
        signature.bind_partial(*positional)
    except TypeError:
        raise CodeError("a scorer takes the reply as its first argument") from None
    try:
        signature.bind_partial(*positional, **args)  # A misspelling explains a missing one.
        signature.bind(*positional, **args)
    except TypeError as error:
        names = ", ".join(list(signature.parameters)[len(positional) :]) or "none"
        raise ArgumentError(f"{error}. It takes: {names}") from None


def _declared(target: Any, name: str) -> frozenset[str]:
    value = getattr(target, name, None) or ()
    values = [value] if isinstance(value, str) else value
    if not isinstance(values, list | tuple | set | frozenset) or not all(
        isinstance(item, str) for item in values
    ):
        raise CodeError(f"`{name}` should be a list of names")
    return frozenset(values)
