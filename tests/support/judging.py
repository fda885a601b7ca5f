"""Running a judge or a hosted classifier against a mock."""

from pathlib import Path

import pytest

from gateway.core.conversation import Conversation, Turn
from gateway.core.reply import Piece, Reply
from gateway.scorers.base import BuildContext
from gateway.scorers.judging import client, endpoint
from gateway.scorers.judging.settings import JudgeSettings
from gateway.scorers.registry import build
from gateway.scorers.running import run


@pytest.fixture(autouse=True)
def fresh_client(monkeypatch):
    """A mock may get the port of an earlier one, whose dialect would be remembered."""
    monkeypatch.setattr(endpoint, "BACKOFF", 0)
    monkeypatch.setattr(client, "dialects", {})


def built(spec, url="http://127.0.0.1/v1", folder=Path(), **settings):
    judge = JudgeSettings(**{"base_url": url, "model": "m", "api_key": "sesame"} | settings)
    return build("judged", spec, BuildContext({"default": judge}, folder))


def reply(*pieces, refused=False):
    turns = (Turn("user", "An earlier question."), Turn("user", "The moon?"))
    pieces = (Piece(str(i), p) if isinstance(p, str) else p for i, p in enumerate(pieces))
    return Reply(tuple(pieces), Conversation(turns), refused)


async def judged(mock, spec, *pieces, refused=False, **settings):
    named = built(spec, mock.url, **settings)
    try:
        return await run(named, reply(*pieces or ["The moon is cheese."], refused=refused))
    finally:
        await named.scorer.close()
