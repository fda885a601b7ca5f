import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pytest

from gateway import Piece, Score, Span, make_reply
from gateway.scorers.base import BuildContext, Failure, OptionError, SlowScorer
from gateway.scorers.own.results import checked
from gateway.scorers.registry import build
from gateway.scorers.running import run, run_fast
from tests.support.running import until

TIMEOUT = 3
"""Seconds. A call that does not hang has to answer within them on a busy machine."""
CODE = """
import asyncio, os, re, sys, time
from gateway import Abstain, Score

def act(reply, value=1):
    text = reply.text
    print(text)
    if text == "raise": raise KeyError(text)
    if text == "exit": sys.exit(text)
    if text == "die": os._exit(3)
    if text == "abstain": raise Abstain("unsure")
    if text == "sleep": time.sleep(100)
    if text == "backtrack": re.match("(a+)+$", "a" * 99 + "b")
    return Score(value=value, metadata={"pid": os.getpid()})

meeting = asyncio.Barrier(12)

async def later(reply):
    if reply.text == "meet": await meeting.wait()
    if reply.text == "wait": await asyncio.sleep(100)
    if reply.text == "nap": await asyncio.sleep(0.3)
    return act(reply)

class Pictures:
    accepts = ["image"]
    categories = ["big"]
    def __init__(self, size): self.size = size
    def score(self, reply): return len(reply.pieces[0].data) > self.size

class Picky:
    def __init__(self, key): raise ValueError(f"{key} is wrong")

def smells(reply): ...
smells.accepts = "smell"
def nothing(): ...
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    return lambda name, where="mine.py", **options: build(
        "own",
        {"type": "python", "object": f"{where}:{name}", **options},
        BuildContext(folder=tmp_path),
    )


def only(named, text):
    (score,) = run_fast(named, make_reply(text))
    return score


def running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


@pytest.mark.parametrize("result", [True, 1, numpy.float32(1), numpy.bool_(1), Score(value=True)])
def test_a_result_becomes_a_plain_score(result):
    (score,) = checked(result, make_reply("text"), frozenset())
    assert score.value == 1 and type(score.value) is float


@pytest.mark.parametrize(
    "result",
    [
        *(float("nan"), 1.5, -1, "secret", {"secret": 1}, [0.5], numpy.ones(2)),
        *(Score(value=1, spans=(s,)) for s in (Span(0, 7), Span(-1, 2), Span(2, 2), (0, 1))),
        Score(value=1, spans=(Span(0, 1, "secret"),)),
        Score(value=1, metadata={"secret": object()}),
        Score(value=1, metadata={"secret": float("inf")}),
        Score(value=1, category="a secret]"),
        Score(value=1, rationale=3),
    ],
)
def test_nonsense_is_a_failure_that_quotes_nothing(result):
    with pytest.raises(Failure, match="the scorer returned") as caught:
        checked(result, make_reply("secret"), frozenset())
    assert "secret" not in str(caught.value)


def test_a_span_is_split_where_pieces_meet():
    spans = (Span(1, 6), Span(0, 1, "2"))
    (score,) = checked(Score(value=1, spans=spans), make_reply("abc", "", "def"), frozenset())
    assert score.spans == (Span(1, 3, "0"), Span(0, 2, "2"), Span(0, 1, "2"))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("raise", "the scorer raised KeyError at mine.py:8"),
        ("exit", "the scorer raised SystemExit at mine.py:9"),
        ("die", "the scorer's process ended with status 3"),
        ("sleep", f"the scorer gave no answer in {TIMEOUT} s"),
        ("backtrack", f"the scorer gave no answer in {TIMEOUT} s"),
        ("abstain", None),
    ],
)
def test_a_failure_is_contained_and_the_next_call_works(own, text, error, capfd):
    named = own("act", timeout=TIMEOUT)
    failed = only(named, text)
    assert (failed.value, failed.error) == (None, error)
    assert only(named, "fine").value == 1
    assert capfd.readouterr() == ("", "")


def test_many_threads_share_the_pool(own):
    named = own("act")
    with ThreadPoolExecutor(16) as threads:
        assert {s.value for s in threads.map(lambda n: only(named, str(n)), range(300))} == {1}


def test_start_up_does_not_count_against_the_timeout(own, tmp_path):
    (tmp_path / "mine.py").write_text(CODE + f"time.sleep({TIMEOUT + 0.1})")
    assert only(own("act", timeout=TIMEOUT), "fine").value == 1


@pytest.mark.parametrize("where", ["mine.py", "mine"])
def test_the_code_that_runs_is_the_code_that_was_fingerprinted(own, tmp_path, where, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    before = own("act", where)
    assert own("act", where).fingerprint == before.fingerprint
    assert own("act", where, args={"value": 0}).fingerprint != before.fingerprint
    (tmp_path / "mine.py").write_text(CODE.replace("value=1", "value=0"))
    after = own("act", where)
    sys.modules.pop("mine", None)
    assert after.fingerprint != before.fingerprint
    assert (only(before, "a").value, only(after, "a").value) == (1, 0)


def test_it_gets_only_what_it_accepts(own):
    named = own("Pictures", args={"size": 2})
    assert run_fast(named, make_reply("text")) == []
    (score,) = run_fast(named, make_reply("text", Piece("i", "", media="image", data=b"123")))
    assert (score.category, score.value) == ("big", 1)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("act", {"valeu": 1}, "unexpected keyword argument 'valeu'.*takes: value"),
        ("Pictures", {}, "missing a required argument: 'size'"),
        ("Picky", {"key": "a-long-credential"}, "ValueError: <key> is wrong"),
        ("smells", {}, "`accepts` can hold only"),
        ("nothing", {}, "first argument"),
        ("meeting", {}, "function of the reply"),
    ],
)
def test_a_mistake_shows_at_load(own, name, args, message):
    with pytest.raises(OptionError, match=message):
        own(name, args=args)


def together(named, *texts):
    async def go():
        try:
            return await asyncio.gather(*(run(named, make_reply(text)) for text in texts))
        finally:
            await named.scorer.close()

    return [score for (score,) in asyncio.run(go())]


def test_async_calls_run_at_once(own):
    named = own("later")
    assert isinstance(named.scorer, SlowScorer) and not named.scorer.portable
    assert [score.value for score in together(named, *["meet"] * 12)] == [1] * 12


@pytest.mark.parametrize("text", ["wait", "sleep", "die"])
def test_an_async_call_fails_alone(own, text):
    before, failed, after = together(own("later", timeout=TIMEOUT), "nap", text, "fine")
    assert failed.error and before.value == after.value == 1


def test_closing_ends_the_processes(own):
    named = own("act")
    pid = only(named, "fine").metadata["pid"]
    assert pid != os.getpid() and running(pid)
    asyncio.run(named.scorer.close())
    until(lambda: not running(pid), "the child to end")
    assert only(named, "fine").value == 1


def test_a_child_that_holds_the_gil_ends_with_a_killed_parent(tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import os, re\ndef f(reply):\n"
        "    os.symlink(str(os.getpid()), 'pid'); re.match('(a+)+$', 'a' * 99 + 'b')"
    )
    spec = {"type": "python", "object": "stuck.py:f", "timeout": 100}
    program = f"import gateway; gateway.score('a', {spec})"
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as parent:
        try:
            until((tmp_path / "pid").is_symlink, "the call")
        finally:
            parent.send_signal(signal.SIGKILL)
    until(lambda: not running((tmp_path / "pid").readlink()), "the child to end")
