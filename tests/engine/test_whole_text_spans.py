"""A whole-text scorer's spans redact every copy, and are masked in all that is kept."""

import json
from dataclasses import asdict

import pytest

from gateway.core.score import Score, Span
from gateway.core.state import SharedState
from gateway.engine.budget import Budget
from gateway.engine.events import ClientLeft, ScoreResult, Tick
from gateway.scorers.running import run_fast
from tests.support import chat, responses
from tests.support.engine import JSON, SSE, Run, buffered, policy, stream

SOURCE = """
import re
from gateway import Abstain, Score, Span

def names(reply):
    spans = tuple(Span(*found.span()) for found in re.finditer("Bluebird", reply.text))
    rationale = f"It names {reply.text[spans[0].start : spans[0].end]}." if spans else None
    return Score(value=float(bool(spans)), category="project", spans=spans, rationale=rationale)

def vague(reply):
    return True

def broken(reply):
    raise KeyError

def unsure(reply):
    raise Abstain("it cannot tell")
"""
MARK = "[REDACTED:project]"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "mine.py"
    path.write_text(SOURCE)
    names = ("names", "vague", "broken", "unsure")
    scorers = {name: {"type": "python", "object": f"{path}:{name}"} for name in names} | {
        "either": {"type": "any", "of": ["pii", "secrets"]},
        "highest": {"type": "max", "of": ["pii", "unsure"]},
        "judge": {"type": "likert", "scale": "harm"},
    }
    judges = {"default": {"base_url": "http://127.0.0.1:9/v1", "model": "m"}}
    return lambda *rules, **rest: policy(*rules, scorers=scorers, judges=judges, **rest)


@pytest.mark.parametrize("size", [1, 5, 1000])
def test_its_spans_merge_with_those_that_were_found_on_the_way(own, size):
    text = "Bluebird \U0001f426 mails dana.reyes@fernmail.net about Bluebird."
    rules = own("names redact", "pii redact")
    expected = f"{MARK} \U0001f426 mails [REDACTED:email] about {MARK}."
    assert stream(rules, chat.frames(chat.tokens(text, size))).fields["content"] == expected
    whole = json.loads(buffered(rules, chat.completion(text)).body)
    assert whole["choices"][0]["message"]["content"] == expected


def test_closing_copies_and_tool_arguments_are_redacted(own):
    items = responses.message("Ask Bluebird today."), responses.call({"to": "the Bluebird team"})
    run = Run(own("names redact"), responses.request(), "/v1/responses")
    run.begin(SSE).feed(*responses.frames(*items)).end()
    assert b"Blue" not in run.body and b"bird" not in run.body
    output = json.loads(run.body.rpartition(b"data: ")[2])["response"]["output"]
    assert output[0]["content"][0]["text"] == f"Ask {MARK} today."
    assert json.loads(output[1]["arguments"]) == {"to": f"the {MARK} team"}


def test_what_it_flags_is_not_kept_even_when_it_only_logs(own):
    run = buffered(own("names log"), chat.completion("Ask Bluebird."))
    assert b"Bluebird" in run.body
    assert run.event.scores[0].rationale == f"It names {MARK}."
    assert "Bluebird" not in json.dumps(asdict(run.event))


def test_a_value_that_the_user_gave_can_be_ignored(own):
    rules = own({"scorer": "names", "action": "redact", "ignore_origins": "user"})
    run = buffered(rules, chat.completion("Bluebird is late."), chat.request("How is Bluebird?"))
    assert run.event.action == "pass"


def test_a_verdict_with_no_span_to_redact_blocks(own):
    run = buffered(own("vague redact"), chat.completion("Ask Bluebird."))
    assert run.event.applied == "block" and b"Bluebird" not in run.body


def test_a_flagged_value_is_masked_in_a_waiting_job_and_in_the_users_turn(own):
    rules = own("names redact", {"scorer": "judge", "action": "block", "wait": 5})
    run = (
        Run(rules, chat.request("How is Bluebird?")).begin(JSON).feed(chat.completion("Bluebird?"))
    )
    (request,) = run.end().consulted
    assert request.job.reply.text == f"{MARK}?"
    assert request.job.reply.conversation.last_user == f"How is {MARK}?"


def test_no_excerpt_is_kept_when_a_redacting_scorer_fails(own):
    run = buffered(own("broken redact"), chat.completion("Ask Bluebird."))
    assert (run.event.applied, run.event.excerpt) == ("block", "")


def test_a_combination_reads_the_fields_that_its_span_scorers_do(own):
    cited = {"content": "See this.", "annotations": [{"title": "dana.reyes@fernmail.net"}]}
    assert buffered(own("either block"), chat.completion(cited)).event.applied == "block"


def test_an_undetermined_maximum_fires_on_the_part_that_is_known(own):
    run = buffered(own("highest block"), chat.completion("Mail dana.reyes@fernmail.net"))
    assert (run.event.applied, run.event.scores[0].value) == ("block", None)


def test_a_scorer_that_only_logs_cannot_use_up_the_memory_for_traffic(own):
    rules, budget = own("names log", "secrets block", limits={"memory_bytes": 400_000}), Budget()
    runs = [Run(rules, chat.request("word " * 10_000), budget=budget)]
    for _ in range(20):
        runs[-1].hang = True
        runs[-1].begin(JSON).feed(chat.completion("Hello")).end()
        runs[-1].exchange.receive(Tick(float("inf")))
        assert runs[-1].pump().head.status == 200
        runs.append(Run(rules, chat.request("word " * 10_000), budget=budget))
    assert "too much is waiting" in runs[-2].event.scores[-1].error


@pytest.mark.parametrize("side", ["request", "response"])
def test_what_is_flagged_on_one_side_is_masked_on_the_other(own, side):
    rules = {"scorer": "names", "action": "log", "direction": side}
    rules = own(rules, {"scorer": "pii", "action": "log", "direction": "both"}, record="masked")
    run = buffered(rules, chat.completion("Bluebird is late."), chat.request("And Bluebird?"))
    assert len(run.event.pieces) == 2 and "Bluebird" not in json.dumps(asdict(run.event))


def test_a_reply_stops_waiting_for_a_scorer_that_only_logs_when_its_client_leaves(own):
    run = Run(own("names log", "secrets block"))
    run.hang = True
    assert run.begin(JSON).feed(chat.completion("Hello")).end().budget.used > 0
    assert run.receive(ClientLeft()).budget.used == 0


IN_REQUESTS = {"scorer": "names", "action": "redact", "direction": "request"}


def conversation(*turns):
    roles = ("user", "assistant")
    said = [{"role": roles[place % 2], "content": text} for place, text in enumerate(turns)]
    return {"model": "m", "messages": [{"role": "system", "content": "Mind Bluebird."}, *said]}


def sent(run):
    return [message["content"] for message in json.loads(run.forwarded)["messages"]]


def test_it_redacts_a_request_and_its_history_and_scores_each_text_once(own, monkeypatch):
    rules, scored = own(IN_REQUESTS, notice="once"), []
    monkeypatch.setattr(
        "tests.support.engine.run_fast",
        lambda scorer, reply: scored.append(reply.text) or run_fast(scorer, reply),
    )
    state = SharedState()
    first = Run(rules, conversation("How is Bluebird?"), state=state)
    first.begin(JSON).feed(chat.completion("Late.")).end()
    assert sent(first) == [f"Mind {MARK}.", f"How is {MARK}?"]
    assert first.event.rules == ("names:redact",) and not first.event.escaped
    scored.clear()
    later = Run(rules, conversation("How is Bluebird?", "Late.", "Why?"), state=state)
    later.begin(JSON).feed(chat.completion("Ok")).end()
    assert sent(later) == [*sent(first), "Late.", "Why?"]
    assert (later.event.applied, later.event.rules, scored) == ("redact", (), ["Late.\nWhy?"])
    assert "Bluebird" not in json.dumps([asdict(first.event), asdict(later.event)])


def test_in_shadow_mode_it_only_records_a_request(own):
    run = buffered(own(IN_REQUESTS, mode="shadow"), chat.completion("Ok"), conversation("Bluebird"))
    assert sent(run)[1] == "Bluebird" and (run.event.action, run.event.escaped) == ("redact", True)


@pytest.mark.parametrize("scorer", ["broken", "vague"])
def test_a_request_is_blocked_every_time_that_it_gives_nothing_to_redact(own, scorer):
    for _ in range(2):
        run = Run(own(IN_REQUESTS | {"scorer": scorer}), conversation("Bluebird"))
        assert (run.forwarded, run.head.status) == (None, 403)


def test_a_slow_scorer_redacts_a_request_with_one_job(tmp_path):
    (tmp_path / "slow.py").write_text(SOURCE.replace("def names", "async def names"))
    scorers = {"names": {"type": "python", "object": f"{tmp_path / 'slow.py'}:names", "raw": True}}
    rules = policy(IN_REQUESTS | {"wait": 5}, scorers=scorers)
    run = Run(rules, conversation("Hi", "Hello", "Bye"))
    (request,) = run.consulted
    span = Span(5, 13, request.job.reply.pieces[0].key)
    run.receive(ScoreResult(request, [Score(value=1, category="project", spans=(span,))]))
    assert sent(run) == [f"Mind {MARK}.", "Hi", "Hello", "Bye"]
    again = Run(rules, conversation("Hi", "Hello", "Bye"))
    assert (again.consulted, again.forwarded) == ([], run.forwarded)
