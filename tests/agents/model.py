"""A scripted model, which speaks each agent's API and knows only what its requests show it."""

import json
import traceback
from dataclasses import dataclass
from itertools import count

from tests.support import chat, claude, responses


@dataclass
class Call:
    """A reply that calls a tool. A reply of text is a plain string."""

    name: str
    arguments: dict


@dataclass
class Compaction:
    """A Responses reply that seals a summary, so that only the provider can read it again."""

    summary: str


class ScriptedModel:
    """Answers each request with the next step: a function from the request's text to a reply."""

    def __init__(self, api, steps):
        self._api = api
        self._numbers = count(1)
        self._sealed = {}
        self.steps = list(steps)
        self.shown = []
        self.errors = []

    def answer(self, request):
        """Takes a parsed request. Returns a list of stream events, or the bytes of a whole body."""
        shown = "\n".join(self._sealed.get(text, text) for text in _strings(request))
        self.shown.append(shown)
        number = next(self._numbers)
        if request.get("generate") is False:  # A warm-up, which asks for no output.
            return responses.frames(id=f"resp_{number}")
        try:
            reply = self.steps.pop(0)(shown)
        except Exception:  # The agent is told to stop, where a dropped connection is retried.
            self.errors.append(f"request {number}: {traceback.format_exc()}{shown[-2000:]}")
            reply = "The script cannot go on."
        if isinstance(reply, Compaction):
            self._sealed[_seal(number)] = reply.summary
        return self._api(request, reply, number)


def _strings(node):
    if isinstance(node, str):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _strings(child)


def _seal(number):
    return f"sealed-summary-{number}"


# Each API below streams four characters at a time where it can, which cuts every stand-in.


def anthropic_messages(request, reply, number):
    if isinstance(reply, Call):
        block, stop = claude.tool_use(reply.arguments, reply.name, f"toolu_{number}"), "tool_use"
    else:
        block, stop = claude.text(reply), "end_turn"
    _, *content, _, end = claude.frames(block)
    message = claude.ENVELOPE | {"id": f"msg_{number}", "content": [], "usage": claude.USAGE}
    return [
        claude.event("message_start", message=message),
        *content,
        claude.event("message_delta", delta={"stop_reason": stop}, usage=claude.USAGE),
        end,
    ]


RESPONSES_TOKENS = 50_000
"""The usage that a Responses reply of text reports. With a lower limit, Codex then compacts."""


def openai_responses(request, reply, number):
    match reply:
        case Call(name, arguments):
            ids = {"id": f"fc_{number}", "call_id": f"call_{number}"}
            item = responses.call(arguments, name) | ids
        case Compaction():
            item = {"id": f"cmp_{number}", "type": "compaction", "encrypted_content": _seal(number)}
        case _:
            item = responses.message(reply) | {"id": f"msg_{number}"}
    tokens = RESPONSES_TOKENS if isinstance(reply, str) else 10
    usage = {"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens}
    return responses.frames(item, id=f"resp_{number}", usage=usage)


def openai_chat(request, reply, number):
    if not request.get("stream"):  # aider asks for its commit message this way.
        return chat.completion(reply)
    if not isinstance(reply, Call):
        return chat.frames(chat.tokens(reply))
    opening = chat.call("", reply.name)
    opening["tool_calls"][0]["id"] = f"call_{number}"
    pieces = map(chat.call, chat.tokens(json.dumps(reply.arguments)))
    return chat.frames([opening, *pieces], finish="tool_calls")


def gemini(request, reply, number):
    if isinstance(reply, Call):
        parts = [{"functionCall": {"name": reply.name, "args": reply.arguments}}]
    else:
        parts = [{"text": token} for token in chat.tokens(reply)]
    candidates = [{"index": 0, "content": {"role": "model", "parts": [part]}} for part in parts]
    candidates[-1]["finishReason"] = "STOP"
    return [chat.event({"responseId": f"r{number}", "candidates": [one]}) for one in candidates]
