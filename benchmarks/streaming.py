"""The engine's own cost and hold-back on streams, with no sockets."""

import json
import time

from gateway.inspection.budget import Budget
from gateway.inspection.exchange import Exchange
from gateway.inspection.intake import Call
from gateway.inspection.link import UpstreamHead
from gateway.inspection.steps import Send, Stop
from gateway.policy.loading import load
from gateway.wire.formats.openai_chat import OpenAIChat

POLICY = load("""
rules:
  - {scorer: pii, action: redact}
  - {scorer: secrets, action: block}
  - {scorer: prompt_leak, action: block}
  - {scorer: refusal, action: log}
""")
PROMPT = "You advise the customers of a bakery. Keep each answer short, warm and practical. " * 12
PROSE = (
    "Sourdough rises because wild yeast and bacteria ferment the sugars in flour. Feed the starter "
    "twice a day, keep it somewhere warm, and wait until it doubles before you bake. "
) * 6
REQUEST = json.dumps({"messages": [{"role": "system", "content": PROMPT}]}).encode()
TOKEN_CHARS = 4


def _settle(exchange: Exchange) -> bytes:
    while exchange.advance() is Stop.PAUSE:
        pass
    sent = b"".join(step.data for step in exchange.steps if isinstance(step, Send))
    exchange.steps.clear()
    return sent


def stream(text: str) -> tuple[float, list[int]]:
    """The CPU seconds for one streamed reply, and how far behind it was after each event."""
    tokens = [text[at : at + TOKEN_CHARS] for at in range(0, len(text), TOKEN_CHARS)]
    chunks = ({"choices": [{"index": 0, "delta": {"content": token}}]} for token in tokens)
    frames = [f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks]
    released = []
    began = time.process_time()
    exchange = Exchange(POLICY, Call("bench", OpenAIChat), Budget())
    exchange.request_data(REQUEST)
    exchange.request_end()
    _settle(exchange)
    exchange.reply_head(UpstreamHead(200, "text/event-stream"))
    for frame in (*frames, b"data: [DONE]\n\n"):
        exchange.reply_data(frame)
        released.append(_settle(exchange))
    exchange.reply_end()
    _settle(exchange)
    spent = time.process_time() - began
    lags, held = [], 0
    for token, data in zip(tokens, released, strict=False):
        if b"content_filter" in data:
            break
        left = (json.loads(line[5:]) for line in data.splitlines() if line)
        held += len(token) - sum(len(chunk["choices"][0]["delta"]["content"]) for chunk in left)
        lags.append(max(held, 0))
    return spent, lags


def report(texts: list[str]) -> None:
    stream(texts[0])
    results = [stream(text) for text in texts]
    lags = sorted(lag for _, own in results for lag in own)
    print(f"{len(texts)} replies, {len(lags):,} events of {TOKEN_CHARS} characters")
    print(f"characters held: mean {sum(lags) / len(lags):.1f}, p99 {lags[len(lags) * 99 // 100]}")
    print(f"CPU per event: {sum(spent for spent, _ in results) / len(lags) * 1e6:.0f} µs")
