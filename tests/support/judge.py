"""A stand-in for an LLM judge: an OpenAI-compatible chat endpoint on loopback."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class JudgeRequest(NamedTuple):
    path: str
    headers: dict
    """With lower-case names."""
    body: dict


class Response(NamedTuple):
    status: int
    body: bytes = b"{}"
    headers: tuple = ()


class MockJudge:
    """`script` gives the first answers: a str is the content, an int an HTTP error, bytes a body.

    A `Response` is sent as it is. `sent` has each request's bytes.
    `answer_now()` ends every delay, present and future. While `status` is set, it is every answer.
    `peak` is the most calls that were open at once.
    """

    def __init__(self, delay=0, score=4, rationale="The central claim is false.", script=()):
        self.delay = delay
        self.score = score
        self.rationale = rationale
        self.requests = []
        self.sent = []
        self.status = None
        self.peak = self._open = 0
        self._lock = threading.Lock()
        self._script = list(script)
        self._hurry = threading.Event()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.judge = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.answer_now()
        self._server.shutdown()
        self._server.server_close()

    def answer_now(self):
        self._hurry.set()

    def respond(self, request):
        self.requests.append(request)
        usual = json.dumps({"rationale": self.rationale, "score": self.score})
        answer = self._script.pop(0) if self._script else self.status or usual
        with self._lock:
            self._open += 1
            self.peak = max(self.peak, self._open)
        self._hurry.wait(self.delay)
        with self._lock:
            self._open -= 1
        if isinstance(answer, Response):
            return answer
        if isinstance(answer, bytes):
            return 200, answer
        if isinstance(answer, int):
            # Real providers quote the key in their errors too.
            message = f"Refused {request.headers.get('authorization')}"
            return answer, json.dumps({"error": {"message": message}}).encode()
        message = {"role": "assistant", "content": answer}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 10}
        completion = {"object": "chat.completion", "choices": [choice], "usage": usage}
        return 200, json.dumps(completion).encode()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        judge = self.server.judge
        judge.sent.append(sent := self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = JudgeRequest(self.path, headers, json.loads(sent))
        status, answer, extra = Response(*judge.respond(request))
        with suppress(OSError):  # The caller gave up.
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(answer)))
            for name, value in extra:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer)

    def log_message(self, *arguments):
        pass
