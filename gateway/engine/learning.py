"""Reading a request for values, so that the reply can be searched for them.

This fires no rule and changes nothing in the request. An agent resends its history with every
turn, so each text's findings are cached, as offsets: the cache holds no value.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from gateway.core.conversation import Conversation, Role
from gateway.core.work import TimeSlice
from gateway.engine.cache import cache_of
from gateway.engine.decoding import JsonDecoder, PlainDecoder
from gateway.engine.request_texts import RequestTexts
from gateway.engine.text_memory import TextMemory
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
    cache, time_slice = cache_of(policy), TimeSlice()
    learnt: Learnt = []
    for role, raw, is_json in texts:
        if role == "system":  # What the prompt holds is left to `prompt_leak`.
            continue
        memory, parts = TextMemory(cache, raw, is_json), list[str]()
        known = {configured: memory.findings(configured) for configured in readers}
        if any(findings != [] for findings in known.values()):
            for part in _decoded(raw, is_json):
                parts.append(part)
                if time_slice.spend(len(part) if is_json else len(part) // 64):
                    yield []
        text = "".join(parts)
        for configured, findings in known.items():
            if findings is None:
                findings = []
                for found in _scan(memory, configured, parts):
                    findings += found
                    if time_slice.spend(min(len(raw), SLICE) + _VALUE_COST * len(found)):
                        yield []
            for finding in findings:
                own = readers[configured]
                fires = any(rule.trigger.fires(finding.category, finding.value) for rule in own)
                fires &= role != "assistant"  # That was judged as a reply, so it is only masked.
                if fires or finding.value >= SENSITIVE:
                    learnt.append((configured, text[finding.start : finding.end], finding, fires))
                if time_slice.spend(_VALUE_COST):
                    yield learnt
                    learnt = []
        if time_slice.spend(_TEXT_COST + len(raw) // 64):
            yield learnt
            learnt = []
    yield learnt


def worth_reading(policy: Policy, rules: Sequence[Rule], texts: RequestTexts) -> Iterator[SaidText]:
    """For `read_values`: a request's turns, less those that are known to hold no finding."""
    scorers = _readers(policy, rules) if texts.remembers else {}
    question = ("findings", *(configured.fingerprint for configured in scorers))
    for place in texts.to_ask(question):
        role, item = texts.all[place]
        if role and role != "system":
            yield role, item.text, item.source.json
        if scorers:  # The text has been read by now.
            memory = TextMemory(cache_of(policy), item.text, item.source.json)
            if role == "system" or all(memory.findings(own) == [] for own in scorers):
                texts.rule_out(question, place)


def _readers(policy: Policy, rules: Sequence[Rule]) -> dict[ConfiguredScorer, list[Rule]]:
    """The scorers that read a request for values, each with its rules on replies."""
    by_scorer: dict[ConfiguredScorer, list[Rule]] = {}
    for rule in rules:
        by_scorer.setdefault(rule.scorer, []).append(rule)
    ruled = {configured.fingerprint for configured in by_scorer}
    by_scorer |= {masker: [] for masker in policy.maskers if masker.fingerprint not in ruled}
    return {c: own for c, own in by_scorer.items() if c.span and not c.span.reads_prompt}


def _decoded(raw: str, is_json: bool) -> Iterator[str]:
    """The text as scorers see it, a slice at a time."""
    decoder = JsonDecoder() if is_json else PlainDecoder()
    for start in range(0, len(raw), SLICE):
        yield decoder.feed(raw[start : start + SLICE], start + SLICE >= len(raw))


def _scan(
    memory: TextMemory, configured: ConfiguredScorer, parts: Sequence[str]
) -> Iterator[Sequence[Finding]]:
    """Each slice's findings. A scorer that fails is reported from the reply."""
    with suppress(Exception):
        if scanner := memory.scanner(configured, Conversation()):
            for count, part in enumerate(parts, 1):
                yield scanner.feed(part, count == len(parts))
