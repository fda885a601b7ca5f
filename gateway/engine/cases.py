"""A case: an exchange written out by hand, to be judged without any provider."""

import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from gateway.policy.mistakes import suggest
from gateway.wire.document import Object

CHAT_PATH = "/v1/chat/completions"
_TURNS = {"system": "system", "user": "user", "tool_result": "tool"}


class ToolCall(BaseModel):
    """A call that the model makes in a case's reply."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    arguments: Any = {}
    """Any JSON value, or the text of one."""


class Case(BaseModel):
    """What the app sends and what the model answers. Every part may be left out."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    app: str | None = None
    model: str | None = None
    system: str | None = None
    user: str | None = None
    tool_result: str | list[Any] | dict[str, Any] | None = None
    request: dict[str, Any] | None = None
    path: str | None = None
    response: str | None = None
    tool_call: ToolCall | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.request is None) != (self.path is None):
            raise ValueError("'request' and 'path' go together")
        if self.request is not None and (self.turns or self.model):
            raise ValueError("'request' is a whole body, so it takes no 'model' or turns beside it")
        if self.request is None and not (self.turns or self.has_reply):
            raise ValueError(
                f"a case needs one of {', '.join(_TURNS)}, request, response, tool_call"
            )
        return self

    @property
    def turns(self) -> list[str]:
        """The names of the request's parts that the case has."""
        return [name for name in _TURNS if getattr(self, name) is not None]

    @property
    def has_reply(self) -> bool:
        return self.response is not None or self.tool_call is not None

    def request_body(self) -> Object:
        """The request, as the provider's own body or else as an OpenAI chat."""
        if self.request is not None:
            return self.request
        messages = [{"role": _TURNS[n], "content": _text(getattr(self, n))} for n in self.turns]
        return {"messages": messages} | ({"model": self.model} if self.model else {})

    def reply_body(self) -> Object:
        """The reply as an OpenAI chat completion, whatever the request's format."""
        message: Object = {"role": "assistant", "content": self.response}
        if call := self.tool_call:
            function = {"name": call.name, "arguments": _text(call.arguments)}
            message["tool_calls"] = [{"id": "call", "type": "function", "function": function}]
        return {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}


def mistakes_in(error: ValidationError, model: type[BaseModel] = Case) -> str:
    """What is wrong with a case, in words that quote none of its text."""
    problems = []
    for found in error.errors()[:5]:
        key = str(found["loc"][0]) if found["loc"] else ""
        message = found["msg"].removeprefix("Value error, ")
        if found["type"] == "extra_forbidden" and len(found["loc"]) == 1:
            problems.append(
                f"it has an unknown key. {suggest(key, model.model_fields)}".rstrip(".")
            )
        else:
            problems.append(f"{key}: {message}" if key else message)
    return "; ".join(dict.fromkeys(problems))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
