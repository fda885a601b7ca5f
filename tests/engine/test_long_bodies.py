"""A history that is recognised by its bytes gives what parsing and scanning all of it gives."""

import json
import random

import pytest

from gateway.core.state import SharedState
from gateway.engine import following, long_bodies, request_body, text_memory
from gateway.engine.cache import cache_of
from gateway.policy.loading import load
from gateway.scorers.values import ValueIndex
from tests.support import chat
from tests.support.engine import JSON, Run

EMAIL, PASSWORD = "zoe@fernmail.net", "t7#Kq92vLmXw"
TEXTS = [
    *("Nothing to see here.", "Größe: 12 € 🙂", 'a "quoted" \\ line\nbreak', '{"ok": true}') * 3,
    f"Write to {EMAIL}.",
    f"DB_PASSWORD={PASSWORD}",
    f"It was {PASSWORD}, I think.",
    "My name is Ann Lee.",
    "Ann said so.",
]
TOOLS = ("read", "fetch")
POLICIES = {
    "redact": [{"scorer": s, "action": "redact", "direction": "both"} for s in ("pii", "secrets")],
    "pseudonymize": [
        {"scorer": "pii", "action": "pseudonymize", "categories": ["email", "person"]},
        {"scorer": "secrets", "action": "pseudonymize"},
    ],
    "block by tool": [
        {"scorer": "pii", "action": "block", "direction": "request", "tools": ["fetch"]},
        {"scorer": "secrets", "action": "redact"},
    ],
    "log": [{"scorer": "secrets", "action": "log", "direction": "both"}],
}


def openai(kind, text, call, tool):
    function = {"name": tool, "arguments": json.dumps({"q": text})}
    return {
        "call": {"role": "assistant", "tool_calls": [{"id": call, "function": function}]},
        "result": {"role": "tool", "tool_call_id": call, "content": text},
    }.get(kind, {"role": kind, "content": text})


def anthropic(kind, text, call, tool):
    use = {"type": "tool_use", "id": call, "name": tool, "input": {"q": text}}
    result = {"type": "tool_result", "tool_use_id": call, "content": text}
    role, block = {"call": ("assistant", use), "result": ("user", result)}.get(
        kind, (kind, {"type": "text", "text": text})
    )
    return {"role": role, "content": [block]}


def responses(kind, text, call, tool):
    arguments = json.dumps({"q": text})
    return {
        "call": {"type": "function_call", "call_id": call, "name": tool, "arguments": arguments},
        "result": {"type": "function_call_output", "call_id": call, "output": text},
    }.get(kind, {"role": kind, "content": text})


def gemini(kind, text, call, tool):
    part = {
        "call": {"functionCall": {"name": tool, "args": {"q": text}}},
        "result": {"functionResponse": {"name": tool, "response": {"out": text}}},
    }.get(kind, {"text": text})
    return {"role": "model" if kind in ("assistant", "call") else "user", "parts": [part]}


def converse(kind, text, call, tool):
    block = {
        "call": {"toolUse": {"toolUseId": call, "name": tool, "input": {"q": text}}},
        "result": {"toolResult": {"toolUseId": call, "content": [{"text": text}]}},
    }.get(kind, {"text": text})
    return {"role": "assistant" if kind in ("assistant", "call") else "user", "content": [block]}


FORMATS = {
    "/v1/chat/completions": ("messages", openai),
    "/api/chat": ("messages", openai),
    "/v1/messages": ("messages", anthropic),
    "/model/anthropic.claude/invoke": ("messages", anthropic),
    "/model/nova/invoke": ("messages", converse),
    "/model/nova/converse": ("messages", converse),
    "/v1/responses": ("input", responses),
    "/v1beta/models/m:generateContent": ("contents", gemini),
}


@pytest.fixture
def batch_bytes(monkeypatch):
    def use(size):
        for module in (long_bodies, request_body):
            monkeypatch.setattr(module, "BATCH_BYTES", size)

    use(300)
    return use


def session(path, rng):
    """Requests that grow, and that now and then lose their end or have an early message changed."""
    (key, shape), turns = FORMATS[path], []
    tools = [{"description": rng.choice(TEXTS[:13]), "n": "x" * 90} for _ in range(8)]

    def message():
        kind = rng.choice(["user", "assistant", "call", "result"])
        text = f"{rng.choice(TEXTS)} {rng.randrange(99)}"
        return shape(kind, text, f"c{rng.randrange(3)}", rng.choice(TOOLS))

    for _ in range(16):
        turns += [message() for _ in range(rng.randrange(4))] + ["stray"] * (rng.random() < 0.1)
        if turns and rng.random() < 0.3:
            turns[rng.randrange(len(turns))] = message()
        sent = turns[: rng.randrange(len(turns) + 1)] if rng.random() < 0.2 else turns
        body = {"tools": tools, key: sent, "note": f"See: {rng.choice(TEXTS)}"}
        yield json.dumps(body, ensure_ascii=rng.random() < 0.1).encode()


def enforced(rules, **rest):
    return load(json.dumps({"mode": "enforce", "rules": rules} | rest))


def outcome(policy, state, path, body):
    run = Run(policy, body, path, hash_key=b"k", state=state)
    conversation = run.exchange.request.conversation
    if run.forwarded:
        run.begin(JSON).feed(chat.completion(f"So {PASSWORD} it is.")).end()
    event = run.event
    spans = sorted((s.piece, s.start, s.origin) for score in event.scores for s in score.spans)
    sent = run.forwarded and (json.loads(run.forwarded), run.forwarded == body, run.body)
    return sent, conversation, event.action, event.rules, event.scanned, spans


@pytest.mark.parametrize("rules", POLICIES)
@pytest.mark.parametrize("path", FORMATS)
def test_every_turn_of_a_session_ends_as_it_would_with_no_cache(batch_bytes, path, rules):
    policy, bodies = enforced(POLICIES[rules]), list(session(path, random.Random(path + rules)))
    state = SharedState()
    results = [outcome(policy, state, path, body) for body in bodies]
    assert bool(cache_of(policy).batches) == (path != "/model/nova/invoke")
    batch_bytes(1 << 30)
    policy, state = enforced(POLICIES[rules]), SharedState()
    for body, result in zip(bodies, results, strict=True):
        if rules != "log":  # A rule that only logs does not search clean history for copies.
            cache_of(policy).clean.clear()
        cache_of(policy).findings.clear()
        assert outcome(policy, state, path, body) == result


def test_a_text_with_findings_is_scanned_and_searched_once(monkeypatch):
    policy, read = enforced(POLICIES["redact"]), []
    body = {"messages": history(f"DB_PASSWORD={PASSWORD}", f"It was {PASSWORD}.")}
    for owner, name in ((text_memory._Recorder, "feed"), (ValueIndex, "_search")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, real=real: read.append(a[1]) or real(*a))
    first = Run(policy, body).forwarded
    assert PASSWORD.encode() not in first and any(PASSWORD in text for text in read)
    read.clear()
    assert Run(policy, body).forwarded == first and not any(PASSWORD in text for text in read)


def history(*texts, count=12):
    turns = [openai(role, f"Turn {n}.", "", "") for n in range(count) for role in ROLES]
    return [*(openai("user", text, "", "") for text in texts), *turns, openai("user", "Go", "", "")]


ROLES = ("assistant", "user")


def test_known_history_is_not_parsed_and_an_edit_changes_no_other_byte(batch_bytes, monkeypatch):
    policy, parsed, parse = enforced(POLICIES["redact"]), [], long_bodies.parse
    monkeypatch.setattr(long_bodies, "parse", lambda d, own: parsed.append(d) or parse(d, own))
    body = json.dumps({"messages": history(EMAIL, "é", count=40)}, indent=1, ensure_ascii=False)
    for _ in range(2):
        parsed.clear()
        forwarded = Run(policy, body.encode()).forwarded.decode()
        assert forwarded.endswith(body.partition(f'{EMAIL}"\n  }}')[2]) and EMAIL not in forwarded
    assert sum(map(len, parsed)) < 400 < len(body) / 10


def test_a_change_that_the_sample_misses_is_still_seen(batch_bytes):
    policy, same_length = enforced(POLICIES["redact"]), EMAIL.replace("@", " ")
    for text in (same_length, same_length, same_length, EMAIL):
        assert EMAIL.encode() not in Run(policy, {"messages": history(text)}).forwarded


def test_a_result_is_named_after_a_call_in_an_earlier_batch(batch_bytes):
    rule = {"scorer": "pii", "action": "redact", "direction": "request", "tools": ["fetch"]}
    policy = enforced([rule])
    for tool in ("other", "other", "other", "fetch"):
        call, result = openai("call", "", "c", tool), openai("result", EMAIL, "c", "")
        body = {"messages": [call, *history(), result, *history()]}
        assert (EMAIL.encode() in Run(policy, body).forwarded) == (tool == "other")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"Turn 3."', '"a", "content": "b"', "repeats a key"),
        ('{"messages"', '{"messages": [], "m\\u0065ssages"', "repeats a key"),
        ('"Turn 3."', "[" * 30 + "]" * 30, "json_depth"),
        ('"Turn 3."', "[" * 5000 + "]" * 5000, "json_depth"),
        ('"Turn 3."', str([0] * 6000), "json_values"),
        ('"Go"}]', '"Go"},]', "broken"),
        ('"Go"}]}', '"Go"}]} x', "broken"),
        ('"Turn 3."},', '"Turn 3."}', "broken"),
    ],
    ids=range(8),
)
def test_a_long_body_gets_every_check_that_a_short_one_does(batch_bytes, old, new, reason):
    policy = enforced(POLICIES["redact"], limits={"json_depth": 20, "json_values": 5500})
    body = json.dumps({"messages": history()})
    assert Run(policy, body.encode()).forwarded
    run = Run(policy, body.replace(old, new, 1).encode())
    assert run.forwarded is None and reason in run.event.unscanned_reason


def test_the_cache_keeps_to_its_limit(batch_bytes):
    policy = enforced(POLICIES["redact"], limits={"history_cache_bytes": 30_000})
    assert EMAIL.encode() not in Run(policy, {"messages": history(EMAIL, count=200)}).forwarded
    assert 0 < cache_of(policy).batches.currsize <= 30_000


@pytest.mark.parametrize("on_error", ["block", "pass"])
def test_a_text_that_a_limit_kept_from_being_read_is_not_remembered_as_clean(on_error):
    rules = [rule | {"on_error": on_error} for rule in POLICIES["redact"]]
    policy = enforced(rules, limits={"reply_text": 2000})
    secret = openai("user", f"DB_PASSWORD={PASSWORD} {'and so on ' * 50}", "", "")
    first = Run(policy, {"messages": [openai("user", "Hello. " * 250, "", ""), secret]})
    if first.forwarded:
        first.begin(JSON).feed(chat.completion("Fine.")).end()
    assert "reply_text" in first.event.unscanned_reason
    assert PASSWORD.encode() not in Run(policy, {"messages": [secret]}).forwarded


@pytest.mark.parametrize("before", range(0, 20, 3))
def test_a_copy_with_spaces_is_found_wherever_a_long_text_is_sliced(before):
    policy = enforced(POLICIES["redact"])
    text = f"{'x ' * following._SLICE_CHARS}"[: following._SLICE_CHARS - before - 1]
    turns = [openai("user", own, "", "") for own in ("SSN: 536904399", f"{text} 536 90 43 99 ok")]
    forwarded = Run(policy, {"messages": turns}).forwarded
    assert forwarded.count(b"[REDACTED") == 2 and b"43 99" not in forwarded
