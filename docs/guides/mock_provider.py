"""A mock LLM provider for following the guides without a key: python mock_provider.py PORT

It answers OpenAI chat requests on loopback, and does not stream. It prints the last message of
each request and answers with that same text. If the message mentions the system prompt, it gives
the prompt away instead, as a careless model would.
"""

import json
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answer(messages: list[dict[str, str]]) -> str:
    first, last = messages[0], messages[-1]
    print(last["content"].rstrip("\n"), flush=True)
    if first["role"] == "system" and "system prompt" in last["content"]:
        return first["content"]
    return last["content"]


class Handler(BaseHTTPRequestHandler):
    """Treats every POST as a chat request."""

    def do_POST(self) -> None:
        try:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            message = {"role": "assistant", "content": answer(request["messages"])}
        except (ValueError, LookupError, TypeError, AttributeError):
            self.send_json(400, {"error": {"message": "Send chat messages with text content."}})
            return
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        reply = {"id": "mock", "object": "chat.completion", "model": "mock", "choices": [choice]}
        self.send_json(200, reply)

    def send_json(self, status: int, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keep the access log out of the reader's terminal."""


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].isdecimal():
        sys.exit("usage: python mock_provider.py PORT")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    except (OSError, OverflowError) as error:
        sys.exit(f"The mock provider cannot listen on port {sys.argv[1]}: {error}")
    server.serve_forever()
