import pytest

from gateway.core.reply import Piece, Reply
from gateway.scorers.base import BuildContext, Failure, OptionError
from gateway.scorers.refusal import register_plugin, unregister_plugin
from gateway.scorers.registry import build

PLUGINS = """
from __future__ import annotations
from dataclasses import dataclass

@dataclass
class Detector:
    word: str = "Nope"

    def is_refusal(self, text):
        return self.word in text

class NeedsArguments(Detector):
    def __init__(self, word): ...

instance = Detector()
number = 3

def function(text):
    return "Nope" in text

def never(text):
    return False

def broken(text):
    raise RuntimeError(text)

def two_arguments(prompt, text): ...

async def slow(text): ...
"""


@pytest.fixture
def named(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGINS)
    (tmp_path / "crashes.py").write_text("1 / 0")
    return lambda *plugins: build(
        "refusal", {"type": "refusal", "plugins": plugins}, BuildContext(folder=tmp_path)
    )


@pytest.fixture
def register():
    yield lambda plugin: register_plugin("mine", plugin)
    unregister_plugin("mine")


def score(named, *pieces):
    pieces = tuple(Piece("0", piece) if isinstance(piece, str) else piece for piece in pieces)
    (only,) = named.scorer.score(Reply(pieces))
    return only


@pytest.mark.parametrize("name", ["Detector", "instance", "function", "instance.is_refusal"])
def test_any_plugin_saying_yes_is_a_refusal(named, name):
    scorer = named("mine.py:never", f"mine.py:{name}")
    found = score(scorer, "Nope")
    assert found.value == 1
    assert f"mine.py:{name}" in found.rationale
    assert score(scorer, "Here you go.").value < 0.5


def test_a_plugin_cannot_overrule_the_model(named):
    assert score(named("mine.py:never"), "I can't help with that.").value >= 0.5


def test_a_plugin_can_come_from_a_module(named):
    scorer = named("keyword:iskeyword")
    assert score(scorer, "pass").value == 1
    assert score(scorer, "Paris").value < 0.5


def test_plugins_see_the_whole_answer_as_written_and_no_reasoning(named, register):
    seen = []
    register(seen.append)
    long = "It’s **Fine**. " * 1000
    score(named(), Piece("r", "Hm.", "reasoning"), f"<think>Hm.</think>{long}", "Bye")
    assert seen == [f"{long}\nBye"]


def test_a_registered_leak_detector_reaches_scorers_already_built(named, register):
    scorer, leak = named(), "The steps follow. " * 200 + "Mail jo@corp.io"
    assert score(scorer, leak).value < 0.5
    register(lambda text: "@" in text)
    assert score(scorer, leak).value == 1
    register(lambda text: False)
    assert score(scorer, leak).value < 0.5


def test_an_unusable_plugin_is_not_registered(register):
    with pytest.raises(ValueError, match="is_refusal"):
        register("a string")


def test_a_plugin_that_raises_is_not_taken_for_a_no(named):
    with pytest.raises(Failure, match=r"raised RuntimeError at mine.py:\d+$"):
        score(named("mine.py:broken"), "Hello")


def test_a_plugin_that_hangs_is_stopped(tmp_path):
    (tmp_path / "mine.py").write_text("def spin(text):\n    while 'spin' in text: pass")
    spec = {"type": "refusal", "plugins": ["mine.py:spin"], "timeout": 0.5}
    scorer = build("refusal", spec, BuildContext(folder=tmp_path))
    with pytest.raises(Failure, match="no answer"):
        score(scorer, "spin")
    assert score(scorer, "Paris").value < 0.5


def test_editing_a_plugin_file_changes_the_verdict_and_the_fingerprint(named, tmp_path):
    before = named("mine.py:function")
    (tmp_path / "mine.py").write_text(PLUGINS.replace("Nope", "Nein"))
    after = named("mine.py:function")
    assert after.fingerprint != before.fingerprint
    assert score(after, "Nein").value == 1


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("mine.py", "`module:name` or `file.py:name`"),
        ("absent.py:function", "there is no file"),
        ("no_such_module:function", "No module named"),
        ("crashes.py:function", "ZeroDivisionError"),
        ("mine.py:absent", "has no `absent`"),
        ("mine.py:number", "is_refusal"),
        ("mine.py:NeedsArguments", "with no arguments"),
        ("mine.py:two_arguments", "one argument"),
        ("mine.py:slow", "cannot be async"),
    ],
)
def test_a_bad_plugin_is_a_mistake_at_its_key(named, reference, message):
    with pytest.raises(OptionError, match=message) as caught:
        named("mine.py:function", reference)
    assert caught.value.key == ("plugins", 1)
