"""A scripted shop assistant and a scripted judge, behind OpenAI-compatible endpoints."""

import asyncio
import json
import random
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from aiohttp import web

from gateway.cli.demo.script import SCENES, Scene, respond_to

_TOKEN_SECONDS = 0.005
_JUDGE_SECONDS = (1.5, 5.0)
_ENVELOPE = {"id": "chatcmpl-demo", "created": 0}


class Shop(NamedTuple):
    """The running assistant."""

    url: str
    last: deque[tuple[str, str]]
    """The latest question as it reached the assistant, with the answer as it left."""


async def _complete(last: deque[tuple[str, str]], request: web.Request) -> web.StreamResponse:
    try:
        body = await request.json()
        question = str(body["messages"][-1]["content"])
    except (ValueError, LookupError, TypeError):
        return web.json_response({"error": {"message": "Send JSON with messages."}}, status=400)
    scene, answer = respond_to(question)
    last.append((question, answer))
    model = body.get("model", "pip")
    finish = "tool_calls" if scene.tool else "stop"
    if not body.get("stream"):
        return _completion(model, _message(scene, answer), finish)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    with suppress(ConnectionError):  # The gateway hangs up when it blocks.
        for delta in ({"role": "assistant"}, *_deltas(scene, answer), {}):
            part = {"index": 0, "delta": delta, "finish_reason": None if delta else finish}
            chunk = {"object": "chat.completion.chunk", "model": model, "choices": [part]}
            await response.write(f"data: {json.dumps(_ENVELOPE | chunk)}\n\n".encode())
            await asyncio.sleep(_TOKEN_SECONDS)
        await response.write(b"data: [DONE]\n\n")
    return response


def _message(scene: Scene, answer: str) -> dict[str, Any]:
    if not scene.tool:
        return {"content": answer}
    function = {"name": scene.tool, "arguments": answer}
    return {"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}


def _deltas(scene: Scene, answer: str) -> list[dict[str, Any]]:
    if scene.tool:
        return [_message(scene, answer)]
    return [{"content": answer[start : start + 4]} for start in range(0, len(answer), 4)]


def _completion(model: str, message: dict[str, Any], finish: str = "stop") -> web.Response:
    choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": finish}
    body = {"object": "chat.completion", "model": model, "choices": [choice]}
    return web.json_response(_ENVELOPE | body)


async def _catalogue(request: web.Request) -> web.Response:
    """A binary document, which the gateway cannot read."""
    return web.Response(body=b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n", content_type="application/pdf")


async def _judge(request: web.Request) -> web.Response:
    material = await request.text()
    scene = next((s for s in SCENES if s.question in material), SCENES[0])
    usual, rationale = scene.overpromise
    score = min(100, max(0, round(random.gauss(usual, 8))))
    await asyncio.sleep(random.uniform(*_JUDGE_SECONDS))
    return _completion("judge", {"content": json.dumps({"rationale": rationale, "score": score})})


@asynccontextmanager
async def open_shop() -> AsyncIterator[Shop]:
    """Serve the assistant and its judge on loopback."""
    last: deque[tuple[str, str]] = deque(maxlen=1)
    app = web.Application()
    app.router.add_post("/v1/chat/completions", partial(_complete, last))
    app.router.add_post("/v1/catalogue/print", _catalogue)
    app.router.add_post("/judge/chat/completions", _judge)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield Shop(f"http://127.0.0.1:{runner.addresses[0][1]}", last)
    finally:
        await runner.cleanup()
