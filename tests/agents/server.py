"""Serves a scripted model over HTTPS on loopback, and records all that it receives."""

import asyncio
import json
import threading

from aiohttp import web


class ModelServer:
    """The mock provider. A POST or a WebSocket goes to the model, and anything else gets a 404."""

    def __init__(self, model, tls):
        self._model, self._tls = model, tls
        self.received = []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._loop.run_until_complete(self._start())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.run_until_complete(self._runner.cleanup())
        self._loop.close()

    async def _start(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self.url = f"https://localhost:{self._runner.addresses[0][1]}"

    async def _handle(self, request):
        self.received.append(f"{request.path_qs} {request.raw_headers} {await request.text()}")
        if request.headers.get("upgrade") == "websocket":
            return await self._serve_socket(request)
        if request.method != "POST":
            raise web.HTTPNotFound
        answer = self._model.answer(await request.json())
        if isinstance(answer, bytes):
            return web.Response(body=answer, content_type="application/json")
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for event in answer:
            await response.write(event)
        return response

    async def _serve_socket(self, request):
        """The Responses API, which holds the history that `previous_response_id` names."""
        socket, histories = web.WebSocketResponse(), {None: []}
        await socket.prepare(request)
        async for message in socket:
            self.received.append(f"WS {message.data}")
            create = message.json()
            history = histories[create.get("previous_response_id")] + create["input"]
            answer = self._model.answer(create | {"input": history})
            events = [json.loads(frame.partition(b"data: ")[2]) for frame in answer]
            response = events[-1]["response"]
            histories[response["id"]] = history + response["output"]
            for event in events:
                await socket.send_json(event)
        return socket
