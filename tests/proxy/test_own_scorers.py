import json
from concurrent.futures import ThreadPoolExecutor

from tests.support import chat
from tests.support.running import Running, until

CODE = """
import pathlib, re
from gateway import Score, Span

def code(reply):
    if reply.conversation.last_user == "hang":
        pathlib.Path("hanging").touch()
        re.match("(a+)+$", "a" * 99 + "b")
    return [Score(value=1, category="code", spans=(Span(*found.span()),))
            for found in re.finditer(r"CREW-\\d+", reply.text)]
"""


def test_a_hung_scorer_blocks_its_own_reply_while_others_flow(tmp_path, provider):
    (tmp_path / "mine.py").write_text(CODE)
    policy = {
        "upstreams": {"mock": {"url": provider.url}},
        "scorers": {"mine": {"type": "python", "object": "mine.py:code", "timeout": 6}},
        "rules": [{"scorer": "mine", "action": "redact"}],
    }
    provider.stream(chat.frames(chat.tokens("Use CREW-42 today.")))
    with Running(tmp_path, policy) as gateway, ThreadPoolExecutor() as threads:
        hung = threads.submit(gateway.post, chat.request("hang"))
        until((tmp_path / "hanging").exists, "the scorer to hang")
        for _ in range(3):
            assert "Use [REDACTED:code] today." in json.dumps(
                chat.assemble(gateway.post(chat.request()).content)
            )
        assert not hung.done()
        assert b"content_filter" in hung.result().content and b"CREW" not in hung.result().content
        event = gateway.event(hung.result())
        assert event["action"] == "block"
        assert event["scores"][0]["error"] == "the scorer gave no answer in 6 s"
