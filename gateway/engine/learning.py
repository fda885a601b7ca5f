"""Reading a request for values, so that the reply can be searched for them.

This fires no rule and changes nothing in the request. An agent resends its history with every
turn, so each text's findings are cached, as offsets: the cache holds no value.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from gateway.core.conversation import Conversation, Role
from gateway.core.text import well_formed
from gateway.core.work import TimeSlice
from gateway.engine.cache import cache_of, key_of
from gateway.engine.decoding import JsonDecoder, PlainDecoder
from gateway.engine.request_texts import RequestTexts
from gateway.policy.policy import Policy, Rule
from gateway.scorers.base import SLICE, ConfiguredScorer, Finding
from gateway.scorers.masking import SENSITIVE

_TEXT_COST = 50
_VALUE_COST = 100

type SaidText = tuple[Role, str, bool]
"""A text of a request, with its speaker and whether it is JSON."""
type Learnt = list[tuple[ConfiguredScorer, str, Finding, bool]]
"""Values, each with its scorer, its finding, and whether that would fire a rule on replies."""


def read_values(
    policy: Policy, rules: Sequence[Rule], texts: Iterable[SaidText]
) -> Iterator[Learnt]:
    """The values in these texts. Every batch is one slice of work."""
    readers = _readers(policy, rules)
    cache, time_slice = cache_of(policy).findings, TimeSlice()
    learnt: Learnt = []
    for role, text, is_json in texts:
        if role == "system":  # What the prompt holds is left to `prompt_leak`.
            continue
        digest = key_of(text, str(is_json))
        for configured, own in readers.items():
            if (findings := cache.get(key := (configured.fingerprint, digest))) is None:
                findings = []
                for found in _scan(configured, text, is_json):
                    findings += found
                    if time_slice.spend(min(len(text), SLICE) + _VALUE_COST * len(found)):
                        yield []
                if len(findings) < cache.maxsize:
                    cache[key] = findings
            for finding in findings:
                fires = any(rule.trigger.fires(finding.category, finding.value) for rule in own)
                fires &= role != "assistant"  # That was judged as a reply, so it is only masked.
                if fires or finding.value >= SENSITIVE:
                    value = text[finding.start : finding.end]
                    if is_json and "\\" in value:
                        value = JsonDecoder().feed(f'"{value}', True)[1:]
                    learnt.append((configured, well_formed(value), finding, fires))
                if time_slice.spend(_VALUE_COST):
                    yield learnt
                    learnt = []
        if time_slice.spend(_TEXT_COST + len(text) // 64):
            yield learnt
            learnt = []
    yield learnt


def worth_reading(policy: Policy, rules: Sequence[Rule], texts: RequestTexts) -> Iterator[SaidText]:
    """For `read_values`: a request's turns, less those that are known to hold no finding."""
    cache = cache_of(policy).findings
    scorers = [own.fingerprint for own in _readers(policy, rules)] if texts.remembers else []
    question = ("findings", *scorers)
    for place in texts.to_ask(question):
        role, item = texts.all[place]
        if role and role != "system":
            yield role, item.text, item.source.json
        if scorers:  # The text has been read by now.
            digest = key_of(item.text, str(item.source.json))
            if role == "system" or all(cache.get((own, digest)) == [] for own in scorers):
                texts.rule_out(question, place)


def _readers(policy: Policy, rules: Sequence[Rule]) -> dict[ConfiguredScorer, list[Rule]]:
    """The scorers that read a request for values, each with its rules on replies."""
    by_scorer: dict[ConfiguredScorer, list[Rule]] = {}
    for rule in rules:
        by_scorer.setdefault(rule.scorer, []).append(rule)
    ruled = {configured.fingerprint for configured in by_scorer}
    by_scorer |= {masker: [] for masker in policy.maskers if masker.fingerprint not in ruled}
    return {c: own for c, own in by_scorer.items() if c.span and not c.span.reads_prompt}


def _scan(configured: ConfiguredScorer, raw: str, is_json: bool) -> Iterator[list[Finding]]:
    """Each slice's findings, at raw offsets. A scorer that fails is reported from the reply."""
    assert configured.span
    decoder = JsonDecoder() if is_json else PlainDecoder()
    at = decoder.raw_offset
    with suppress(Exception):
        scanner = configured.span.scanner(Conversation())
        for start in range(0, len(raw), SLICE) if scanner else ():
            assert scanner
            final = start + SLICE >= len(raw)
            found = scanner.feed(decoder.feed(raw[start : start + SLICE], final), final)
            yield [f._replace(start=at(f.start), end=at(f.end)) for f in found]
