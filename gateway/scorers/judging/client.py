"""Questions to an OpenAI-compatible chat endpoint."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cachetools import TTLCache

from gateway.scorers.base import Failure
from gateway.scorers.judging.answer import AnswerFormat, BadAnswer, Rating
from gateway.scorers.judging.endpoint import Endpoint, Rejected, RetryableError, Usage, retrying
from gateway.scorers.judging.settings import JudgeSettings

_FORMATS = ("json_schema", "json_object", None)
_ABOUT_FORMAT = re.compile(r"response.?format|schema|json.?(object|mode)|structured|grammar")
_ABOUT_RANGE = re.compile(r"\b(enum|minimum|maximum)\b")

MAX_ECHO = 1000
"""Characters of a bad answer that are shown back to the judge."""

_TOO_LONG = re.compile(r"context.(length|size|window)|(prompt|input) is too long")
_FILTERED = re.compile(r"content_filter|content_policy")
_INVALID_ANSWER = "json_validate_failed"
"""Groq's error code when it took the schema, but the model's answer did not follow it."""

dialects: TTLCache[tuple[str, str, str], "Dialect"] = TTLCache(maxsize=256, ttl=3600)
"""The dialect that last worked, by URL, model and custom schema. It outlives a policy reload.

It expires after an hour, so that a passing fault does not cost an endpoint its schema for good.
"""


class Completion(NamedTuple):
    """A judge's answer, why it ended, and whether the judge marked it as a refusal."""

    text: str
    ending: object = None
    refused: bool = False


@dataclass(frozen=True, slots=True)
class Dialect:
    """The optional request fields that an endpoint accepts, learnt from its refusals."""

    format: str | None = _FORMATS[0]
    score_range: bool = True
    temperature: bool = True
    bound: str = "max_tokens"

    def fields(self, form: AnswerFormat, tokens: int | None) -> dict[str, Any]:
        fields: dict[str, Any] = {"temperature": 0} if self.temperature else {}
        if self.format:
            fields["response_format"] = {"type": self.format}
        if self.format == "json_schema":
            schema = form.schema if self.score_range else form.unbounded_schema
            described = {"name": "verdict", "strict": form.strict, "schema": schema}
            fields["response_format"]["json_schema"] = described
        if tokens:
            fields[self.bound] = tokens
        return fields

    def after(self, complaint: str) -> "Dialect | None":
        """This dialect without the field that a refusal names, or None if it names none left."""
        if self.bound == "max_tokens" and "max_completion_tokens" in complaint:
            return replace(self, bound="max_completion_tokens")
        # A complaint that names both may just be quoting the request, so the likelier goes first.
        if self.format and _ABOUT_FORMAT.search(complaint):
            if self.format == "json_schema" and self.score_range and _ABOUT_RANGE.search(complaint):
                return replace(self, score_range=False)
            return self.plainer()
        if self.temperature and "temperature" in complaint:
            return replace(self, temperature=False)
        return None

    def plainer(self) -> "Dialect | None":
        if self.format:
            return replace(self, format=_FORMATS[_FORMATS.index(self.format) + 1])
        return replace(self, temperature=False) if self.temperature else None


class JudgeClient:
    """Asks one judge for ratings, and asks again when an answer is unusable."""

    def __init__(self, name: str, settings: JudgeSettings, form: AnswerFormat) -> None:
        self._settings = settings
        self._form = form
        self._endpoint = Endpoint.of_judge(name, settings)
        # An endpoint that refuses one user's schema may well take the usual one.
        own_schema = "" if form.strict else json.dumps(form.schema)
        self._key = (str(settings.base_url), settings.model, own_schema)

    async def ask(self, instructions: str, material: str, usage: Usage) -> Rating:
        """Return the judge's rating. Raises `Failure` when no call gave a usable answer."""
        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": material},
        ]

        async def attempt() -> Rating:
            answer, ending, refused = await self._complete(messages, usage)
            try:
                return self._form.read(answer, material)
            except BadAnswer as bad:
                if ending == "content_filter":
                    raise Failure("the judge's content filter stopped its answer") from None
                if refused:
                    raise Failure("the judge refused to answer") from None
                reason = "it was cut off at the token limit" if ending == "length" else str(bad)
                again = f"That was unusable: {reason}. Answer again. {self._form.wording}"
                messages.append({"role": "assistant", "content": answer[:MAX_ECHO] or "(nothing)"})
                messages.append({"role": "user", "content": again})
                raise RetryableError(f"the judge's answer was unusable: {reason}") from None

        return await retrying(attempt)

    async def close(self) -> None:
        await self._endpoint.close()

    async def _complete(self, messages: list[dict[str, str]], usage: Usage) -> Completion:
        known = dialects.get(self._key)
        dialect = known or Dialect()
        while True:
            fields = dialect.fields(self._form, self._settings.max_tokens)
            request = {"model": self._settings.model, "messages": messages, **fields}
            try:
                response = await self._endpoint.post("chat/completions", request, usage)
            except Rejected as error:
                # Checked first, because this error quotes the answer, which may say anything.
                if _INVALID_ANSWER in error.complaint:
                    return Completion("")
                dialect = _next(dialect, error, proven=known is not None)
            else:
                # Only now: a refusal may have been about the text, and not about the request.
                if dialect != known:
                    dialects[self._key] = dialect
                return _completion(response)


def _next(dialect: Dialect, error: Rejected, proven: bool) -> Dialect:
    if _TOO_LONG.search(error.complaint):
        raise Failure(f"{error}: the text exceeds its context, so lower its max_characters")
    if _FILTERED.search(error.complaint):
        raise Failure(f"{error}: its content filter refused the text")
    # Some servers do not say what they object to.
    if plainer := dialect.after(error.complaint) or (None if proven else dialect.plainer()):
        return plainer
    raise Failure(str(error))


def _completion(response: Any) -> Completion:
    try:
        choice = response["choices"][0]
        message, ending = choice.get("message") or {}, choice.get("finish_reason")
        content, refused = message.get("content"), bool(message.get("refusal"))
        if isinstance(content, list):
            refused |= any(part.get("type") == "refusal" for part in content)
            content = "".join(part["text"] for part in content if part.get("type") == "text")
    except (LookupError, TypeError, AttributeError):
        raise RetryableError("the judge's response was not a chat completion") from None
    text = content if isinstance(content, str) else ""
    return Completion(text, ending, refused or ending == "refusal")
