"""A scripted shop assistant and a scripted judge, behind OpenAI-compatible endpoints."""

import asyncio
import json
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiohttp import web

from gateway.cli.demo.script import SCENES, Scene, fill

_TOKEN_SECONDS = 0.005
_JUDGE_SECONDS = (1.5, 5.0)
_ENVELOPE = {"id": "chatcmpl-demo", "created": 0}


async def _complete(request: web.Request) -> web.StreamResponse:
    try:
        body = await request.json()
        question = body["messages"][-1]["content"]
    except (ValueError, LookupError, TypeError):
        return web.json_response({"error": {"message": "Send JSON with messages."}}, status=400)
    scene = next((s for s in SCENES if s.question == question), SCENES[0])
    model = body.get("model", "pip")
    finish = "tool_calls" if scene.tool else "stop"
    if not body.get("stream"):
        return _completion(model, _message(scene), finish)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    with suppress(ConnectionError):  # The gateway hangs up when it blocks.
        for delta in ({"role": "assistant"}, *_deltas(scene), {}):
            part = {"index": 0, "delta": delta, "finish_reason": None if delta else finish}
            chunk = {"object": "chat.completion.chunk", "model": model, "choices": [part]}
            await response.write(f"data: {json.dumps(_ENVELOPE | chunk)}\n\n".encode())
            await asyncio.sleep(_TOKEN_SECONDS)
        await response.write(b"data: [DONE]\n\n")
    return response


def _message(scene: Scene) -> dict[str, Any]:
    if not scene.tool:
        return {"content": fill(scene)}
    function = {"name": scene.tool, "arguments": fill(scene)}
    return {"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}


def _deltas(scene: Scene) -> list[dict[str, Any]]:
    if scene.tool:
        return [_message(scene)]
    text = fill(scene)
    return [{"content": text[start : start + 4]} for start in range(0, len(text), 4)]


def _completion(model: str, message: dict[str, Any], finish: str = "stop") -> web.Response:
    choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": finish}
    body = {"object": "chat.completion", "model": model, "choices": [choice]}
    return web.json_response(_ENVELOPE | body)


async def _search(request: web.Request) -> web.Response:
    """An API in no format that the gateway knows."""
    return web.json_response({"hits": [{"sku": "RL2", "name": "Ridgeline 2"}]})


async def _judge(request: web.Request) -> web.Response:
    material = await request.text()
    scene = next((s for s in SCENES if s.question in material), SCENES[0])
    usual, rationale = scene.overpromise
    score = min(100, max(0, round(random.gauss(usual, 8))))
    await asyncio.sleep(random.uniform(*_JUDGE_SECONDS))
    return _completion("judge", {"content": json.dumps({"rationale": rationale, "score": score})})


@asynccontextmanager
async def open_shop() -> AsyncIterator[str]:
    """Serve the assistant and its judge on loopback, and give their URL."""
    app = web.Application()
    app.router.add_post("/v1/chat/completions", _complete)
    app.router.add_post("/v1/catalogue/search", _search)
    app.router.add_post("/judge/chat/completions", _judge)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
