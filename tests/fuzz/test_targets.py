"""The fuzz targets still run, on their seeds and on a few mutations. This needs no atheris."""

from importlib import import_module
from random import Random

import pytest

from fuzz import TARGETS, long_bodies, policies, replies
from fuzz.samples import SAMPLES
from gateway.engine.request_texts import RequestTexts
from gateway.policy.loading import load
from gateway.wire import formats
from gateway.wire.formats.generic import Generic
from gateway.wire.template import EventTemplate
from tests.support.engine import Run


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_finds_nothing_in_its_seeds(name):
    target, random = import_module(f"fuzz.{name}"), Random(0)
    assert target.seeds()
    for seed in target.seeds():
        target.check(seed)
        target.check(target.mutate(seed, random) if hasattr(target, "mutate") else seed[:-1])


def test_every_http_format_has_a_sample():
    sampled = {formats.format_for("POST", sample.path).api for sample in SAMPLES}
    over_http = {match.api for method, _, match in formats.routes.format_routes() if method != "WS"}
    assert sampled == over_http | {Generic}


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.path)
def test_a_sample_is_read_as_far_as_its_text(sample):
    run = Run(replies.POLICIES[0], sample.request, sample.path)
    run.begin(sample.wrapping.content_type).feed(*sample.wrapping.wrap(sample.lines)).end()
    assert run.event.scanned
    assert run.event.action == ("pass" if sample.path == "/v1/embeddings" else "redact")


def test_the_policy_seeds_are_valid():
    for seed in policies.seeds():
        assert load(seed.decode(), variables={"SET": "a-value"})


def test_the_policy_target_runs_no_code(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\ndef f(text): ...")
    text = f"scorers: {{own: {{type: python, object: '{tmp_path}/own.py:f'}}}}\nrules: []"
    policies.check(text.encode())
    assert not (tmp_path / "ran").exists()
    load(text)
    assert (tmp_path / "ran").exists()


def noticed(target, message):
    with pytest.raises(AssertionError, match=message):
        for seed in target.seeds():
            target.check(seed)


def test_a_wrong_template_is_noticed(monkeypatch):
    def misread(self, raw, read=EventTemplate.read):
        found = read(self, raw)
        return found and (found[0].replace("@", " "), found[1])

    monkeypatch.setattr(EventTemplate, "read", misread)
    noticed(replies, "a template differs")


def test_a_batch_that_is_wrongly_remembered_as_clean_is_noticed(monkeypatch):
    def rule_out_all(self, question, always_from=None, to_ask=RequestTexts.to_ask):
        for place in to_ask(self, question, always_from):
            self.rule_out(question, place)
            yield place

    monkeypatch.setattr(RequestTexts, "to_ask", rule_out_all)
    noticed(long_bodies, "batches")
