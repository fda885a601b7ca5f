"""Drives span scorers as the engine does, and checks the scanner contract on the way."""

from itertools import cycle

from gateway.core.conversation import Conversation
from gateway.scorers.registry import build


def make(kind, **options):
    return build(kind, {"type": kind, **options}).scorer


def scan(scorer, text, sizes=(16_384,)):
    """The findings, with the text cut into stretches of `sizes` in turn."""
    scanner = scorer.scanner(Conversation())
    findings, at = [], 0
    for size in cycle(sizes):
        settled = scanner.settled
        final = at + size > len(text)
        new = scanner.feed(text[at : at + size], final)
        at = min(at + size, len(text))
        assert all(settled <= finding.start < finding.end <= at for finding in new)
        assert settled <= scanner.settled <= at
        findings += new
        if final:
            assert scanner.settled == len(text)
            return findings
    raise AssertionError("no sizes")


def flagged(scorer, text):
    """(category, value) for what scores 0.5 or more, which must not depend on the cut."""
    findings = scan(scorer, text)
    assert scan(scorer, text, [1]) == findings
    return [(f.category, text[f.start : f.end]) for f in findings if f.value >= 0.5]


def held(scorer, text):
    scanner = scorer.scanner(Conversation())
    scanner.feed(text, False)
    return text[scanner.settled :]
