"""Replies in the shapes that real servers give them, each built from a list of text fragments.

Every builder in `PAUSED` and `ODD` returns a `Shape`, whose `text` joins what a client would show.
"""

from typing import NamedTuple

from tests.support import chat, claude, corpus, responses
from tests.support import cohere_chat as co
from tests.support.dialects import EVENTS, NDJSON, aws_chunk, aws_event, encoded, joined
from tests.support.engine import JSON, SSE, Run

CHAT = "/v1/chat/completions"
GEMINI = "/v1beta/models/gemini-test:streamGenerateContent"
CODE_ASSIST = "/v1internal:streamGenerateContent"
INVOKE = "/model/m/invoke-with-response-stream"
STREAM = chat.request(stream=True)
CONTENTS = {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}
FALLBACK = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}


class Shape(NamedTuple):
    """A request, its reply, and where in that reply the text stands."""

    path: str
    request: dict
    content_type: str
    chunks: list
    place: tuple
    """The last keys of the path to the text."""
    true_type: str = ""
    """What the reply is, if `content_type` mislabels it."""

    def begin(self, policy):
        return Run(policy, self.request, self.path).begin(self.content_type)

    def run(self, policy):
        return self.begin(policy).feed(*self.chunks).end()

    def text(self, body):
        return joined(corpus.documents(body, self.true_type or self.content_type), *self.place)


def _between(items, separator):
    return [each for item in items for each in (separator, item)][1:]


def _chat(chunks, *place):
    return Shape(CHAT, STREAM, SSE, chunks, place or ("delta", "content"))


def _candidate(*parts, **beside):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **beside}]}


def _gemini(documents):
    return Shape(GEMINI, CONTENTS, SSE, list(map(chat.event, documents)), ("parts", "text"))


def _ollama(lines):
    return Shape("/api/chat", STREAM, NDJSON, co.lines(lines), ("message", "content"))


def _claude(blocks, key="text"):
    request = claude.request(stream=True)
    return Shape(claude.PATH, request, SSE, claude.frames(*blocks), ("delta", key))


def _converse(deltas, *place):
    events = [aws_event("messageStart", {"role": "assistant"})]
    for number, delta in enumerate(deltas):
        where = {"contentBlockIndex": number}
        events.append(aws_event("contentBlockDelta", where | {"delta": delta}))
        events.append(aws_event("contentBlockStop", where))
    events += [aws_event("messageStop", {"stopReason": "end_turn"}), aws_event("metadata", {})]
    return Shape("/model/deepseek.r1/converse-stream", {}, EVENTS, events, place)


def _responses(items):
    request = responses.request(stream=True)
    items = [item | {"id": f"item_{number}"} for number, item in enumerate(items)]
    return Shape("/v1/responses", request, SSE, responses.frames(*items), ("delta",))


# Text that the provider breaks off after each fragment, and resumes.


def chat_around_calls(parts):
    deltas = [d for n, part in enumerate(parts) for d in (part, chat.call("{}", "get_time", n))]
    return _chat(chat.frames(deltas[:-1]))


def chat_around_reasoning(parts):
    return _chat(chat.frames(_between(parts, {"reasoning_content": "Hm. "})))


def chat_reasoning_around_text(parts):
    deltas = _between([{"reasoning_content": part} for part in parts], "So. ")
    return _chat(chat.frames(deltas), "reasoning_content")


def claude_around_fallback(parts):
    return _claude(_between(map(claude.text, parts), FALLBACK))


def claude_around_calls(parts):
    return _claude(_between(map(claude.text, parts), claude.tool_use({}, "get_time")))


def claude_around_thinking(parts):
    return _claude(_between(map(claude.text, parts), claude.thinking("Try get_time")))


def responses_messages(parts):
    return _responses(map(responses.message, parts))


def responses_reasoning(parts):
    return _responses(map(responses.reasoning, parts))


def gemini_around_calls(parts):
    call = {"functionCall": {"name": "get_time", "args": {}}}
    sent = _between([{"text": part} for part in parts], call)
    return _gemini([*map(_candidate, sent), _candidate(finishReason="STOP")])


def ollama_around_calls(parts):
    call = {"tool_calls": [{"function": {"name": "get_time", "arguments": {}}}]}
    sent = _between([{"content": part} for part in parts], call)
    return _ollama([*({"message": m, "done": False} for m in sent), {"done": True}])


def converse_around_calls(parts):
    call = {"toolUse": {"name": "get_time", "input": "{}"}}
    return _converse(_between([{"text": part} for part in parts], call), "delta", "text")


def converse_reasoning_around_text(parts):
    sent = _between([{"reasoningContent": {"text": part}} for part in parts], {"text": "So. "})
    return _converse(sent, "reasoningContent", "text")


def cohere_around_thinking(parts):
    thought = {"type": "thinking", "thinking": "Hm. "}
    reply = co.v2_reply(content=_between(map(claude.text, parts), thought))
    return Shape("/v2/chat", STREAM, SSE, co.sse(co.v2_events(reply)), ("content", "text"))


PAUSED = [
    *(chat_around_calls, chat_around_reasoning, chat_reasoning_around_text),
    *(claude_around_fallback, claude_around_calls, claude_around_thinking),
    *(responses_messages, responses_reasoning, gemini_around_calls, ollama_around_calls),
    *(converse_around_calls, converse_reasoning_around_text, cohere_around_thinking),
]


# Streams that differ from what their format's owner sends.


def rising_index(parts):
    chunks = [chat.chunk({"role": "assistant", "content": p}, n) for n, p in enumerate(parts)]
    return _chat([*chunks, chat.chunk({}, len(parts), "stop"), chat.DONE])


def completions_rising_index(parts):
    chunks = [chat.event({"choices": [{"index": n, "text": p}]}) for n, p in enumerate(parts, 1)]
    return Shape("/v1/completions", STREAM, SSE, [*chunks, chat.DONE], ("text",))


def gemini_rising_index(parts):
    sent = [_candidate({"text": part}, index=n) for n, part in enumerate(parts)]
    return _gemini([*sent, _candidate(index=len(parts), finishReason="STOP")])


def titan_rising_index(parts):
    sent = [{"outputText": part, "index": n} for n, part in enumerate(parts)]
    sent.append({"outputText": "", "index": len(parts), "completionReason": "FINISH"})
    return Shape(INVOKE, {}, EVENTS, list(map(aws_chunk, sent)), ("outputText",))


def finish_on_every_chunk(parts):
    return _chat([*(chat.chunk({"content": part}, finish="stop") for part in parts), chat.DONE])


def gemini_finish_on_every_chunk(parts):
    return _gemini([_candidate({"text": part}, finishReason="STOP") for part in parts])


def ollama_done_on_every_line(parts):
    return _ollama([{"message": {"content": part}, "done": True} for part in parts])


def llama_stop_on_every_chunk(parts):
    chunks = [aws_chunk({"generation": part, "stop_reason": "stop"}) for part in parts]
    return Shape(INVOKE, {}, EVENTS, chunks, ("generation",))


def llama_cpp(parts):
    chunks = [chat.event({"content": part, "stop": False}) for part in parts]
    last = chat.event({"content": "", "stop": True})
    return Shape("/completions", STREAM, SSE, [*chunks, last], ("content",))


def alternating_unknown_fields(parts):
    sent = _between([{"a": {"b": part}} for part in parts], {"other": "Hm. "})
    return _chat([*map(chat.event, sent), chat.DONE], "a", "b")


def unknown_field_in_a_list(parts):
    sent = [{"pieces": [{"word": part[:1]}, {"word": part[1:]}]} for part in parts]
    return _chat([*map(chat.event, sent), chat.DONE], "word")


def code_assist(parts):
    sent = [*(_candidate({"text": part}) for part in parts), _candidate(finishReason="STOP")]
    shape = _gemini([{"response": each, "traceId": "4f2a"} for each in sent])
    return shape._replace(path=CODE_ASSIST, request={"model": "gemini-test", "request": CONTENTS})


def stream_labelled_json(parts):
    return _chat(chat.frames(parts))._replace(content_type=JSON, true_type=SSE)


def json_labelled_stream(parts):
    body = chat.completion("".join(parts))
    return Shape(CHAT, chat.request(), SSE, [body[:5], body[5:]], ("message", "content"), JSON)


def json_labelled_stream_as_asked(parts):
    return json_labelled_stream(parts)._replace(request=STREAM)


def lines_labelled_json(parts):
    shape = _ollama([*({"message": {"content": p}, "done": False} for p in parts), {"done": True}])
    return shape._replace(request=chat.request(), content_type=JSON, true_type=NDJSON)


def aws_events_labelled_json(parts):
    shape = _converse([{"text": part} for part in parts], "delta", "text")
    return shape._replace(content_type=JSON, true_type=EVENTS)


def gemini_array_labelled_stream(parts):
    body = encoded([*(_candidate({"text": p}) for p in parts), _candidate(finishReason="STOP")])
    return _gemini([])._replace(chunks=[body], true_type=JSON)


def null_keep_alives(parts):
    return _chat(_between(chat.frames(parts), b"data: null\n\n"))


ODD = [
    *(rising_index, completions_rising_index, gemini_rising_index, titan_rising_index),
    *(finish_on_every_chunk, gemini_finish_on_every_chunk, ollama_done_on_every_line),
    *(llama_stop_on_every_chunk, llama_cpp, alternating_unknown_fields, unknown_field_in_a_list),
    *(code_assist, stream_labelled_json, json_labelled_stream, json_labelled_stream_as_asked),
    *(lines_labelled_json, aws_events_labelled_json, gemini_array_labelled_stream),
    null_keep_alives,
]
