"""Serves a scripted model over HTTPS on loopback, and records all that it receives."""

import asyncio
import threading

from aiohttp import web


class ModelServer:
    """The mock provider. A POST to any path goes to the model, and anything else gets a 404."""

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
