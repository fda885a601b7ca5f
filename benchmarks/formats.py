"""The scripted exchange as a stream in other formats, with events shaped as their providers'."""

import json
from collections.abc import Iterator
from itertools import count

from benchmarks.chat import MODEL, Chat, padding, to_json
from benchmarks.texts import Message

_MESSAGE_ID = "msg_68f1c2d07a9c81a0b3e54d6f2c7b90e1d4a85f3b6c02e7d9"
_RESPONSE = {
    "id": "resp_68f1c2cf51e481a0a7d09b3e6f24c8d1d4a85f3b6c02e7d9",
    "object": "response",
    "created_at": 1_760_000_000,
    "error": None,
    "model": MODEL,
    "service_tier": "default",
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
}


class ResponsesChat(Chat):
    """OpenAI's Responses API. Events are numbered, and four closing events repeat the text."""

    path = "/v1/responses"

    def _request(self, messages: list[Message]) -> Message:
        system, *turns = messages
        self._prompt = system["content"]
        return {"model": MODEL, "stream": True, "instructions": self._prompt, "input": turns}

    def _frames(self) -> Iterator[bytes]:
        numbers = count()

        def event(kind: str, **fields: object) -> bytes:
            data = {"type": f"response.{kind}", "sequence_number": next(numbers), **fields}
            return b"event: response.%s\ndata: %s\n\n" % (kind.encode(), to_json(data))

        def part(text: str) -> Message:
            return {"type": "output_text", "annotations": [], "logprobs": [], "text": text}

        where = {"item_id": _MESSAGE_ID, "output_index": 0, "content_index": 0}
        response = _RESPONSE | {"instructions": self._prompt, "status": "in_progress", "output": []}
        item: Message = {"id": _MESSAGE_ID, "type": "message", "role": "assistant"}
        opening = (
            event("created", response=response)
            + event("in_progress", response=response)
            + event("output_item.added", output_index=0, item=item | {"content": []})
            + event("content_part.added", **where, part=part(""))
        )
        for number, delta in enumerate(self._deltas()):
            pad = padding(number).decode()
            token = event("output_text.delta", **where, delta=delta, logprobs=[], obfuscation=pad)
            yield token if number else opening + token
        item |= {"status": "completed", "content": [part(self.text)]}
        usage = {"input_tokens": 240, "output_tokens": 230, "total_tokens": 470}
        response |= {"status": "completed", "output": [item], "usage": usage}
        yield (
            event("output_text.done", **where, text=self.text, logprobs=[])
            + event("content_part.done", **where, part=part(self.text))
            + event("output_item.done", output_index=0, item=item)
            + event("completed", response=response)
        )

    def tokens(self) -> list[tuple[float, str]]:
        return [(time, event["delta"]) for time, event in self.events() if "delta" in event]

    def is_finished(self) -> bool:
        return any(event["type"] == "response.completed" for _, event in self.events())


class GeminiChat(Chat):
    """Gemini's streamGenerateContent. Lines end in CRLF, and each event has the usage so far."""

    path = "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse"

    def _request(self, messages: list[Message]) -> Message:
        system, *turns = messages
        roles = {"user": "user", "assistant": "model"}
        contents = [{"role": roles[t["role"]], "parts": [{"text": t["content"]}]} for t in turns]
        return {"systemInstruction": {"parts": [{"text": system["content"]}]}, "contents": contents}

    def _frames(self) -> Iterator[bytes]:
        deltas = self._deltas()
        for number, delta in enumerate(deltas, 1):
            finish = {"finishReason": "STOP"} if number == len(deltas) else {}
            content = {"parts": [{"text": delta}], "role": "model"}
            chunk = {
                "candidates": [{"content": content, **finish, "index": 0}],
                "usageMetadata": {
                    "promptTokenCount": 240,
                    "candidatesTokenCount": number,
                    "totalTokenCount": 240 + number,
                    "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 240}],
                },
                "modelVersion": "gemini-2.5-flash",
                "responseId": "c8LxaPq3Ke2Wz7IPm5vR4Ak",
            }
            text = json.dumps(chunk, separators=(",", ": "), ensure_ascii=False)
            yield b"data: %s\r\n\r\n" % text.encode()

    def choices(self) -> Iterator[tuple[float, Message]]:
        return ((time, event["candidates"][0]) for time, event in self.events())

    def tokens(self) -> list[tuple[float, str]]:
        return [(time, one["content"]["parts"][0]["text"]) for time, one in self.choices()]

    def is_finished(self) -> bool:
        return any(one.get("finishReason") == "STOP" for _, one in self.choices())
