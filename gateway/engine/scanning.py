"""Text in, findings out: the span scorers that read one piece.

Only scorers that guard something run as text arrives. The rest read it at the end, in large slices,
which costs far less per character.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gateway.core.conversation import Conversation
from gateway.core.score import Score
from gateway.engine.text_memory import TextMemory
from gateway.policy.policy import Rule
from gateway.scorers.base import ConfiguredScorer, Failure, Finding, Scanner
from gateway.wire.content import Source


@dataclass(slots=True, eq=False)
class ScannerState:
    """One span scorer on one piece."""

    configured: ConfiguredScorer
    rules: list[Rule]
    guards: bool
    """One of its rules on this piece guards, so text waits for this scorer."""
    joined: bool = False
    """The scanner reads on across the places where the piece was broken off."""
    scanner: Scanner | None = None
    """None while the scorer is not reading: before it starts, and after it ends or fails."""
    base: int = 0
    """Where in the piece the scanner began to read."""
    started: bool = False
    complete: bool = False
    """The scorer has read the whole piece, or does not apply to it."""


class Scan(NamedTuple):
    """What one scorer made of a stretch of text: findings, or the null score of its failure."""

    state: ScannerState
    findings: Sequence[Finding] = ()
    failure: Score | None = None

    @property
    def matters(self) -> bool:
        """Whether this could make a rule act, whatever a finding's origin."""
        return self.failure is not None or any(
            rule.trigger.fires(finding.category, finding.value)
            for finding in self.findings
            for rule in self.state.rules
        )


class SpanScanner:
    """Feeds one piece to each span scorer that has a rule on it."""

    def __init__(
        self, source: Source, rules: Sequence[Rule], conversation: Conversation, unread: str | None
    ) -> None:
        """`unread` says why the request could not be read, if it could not."""
        self._conversation, self._unread = conversation, unread
        self.memory: TextMemory | None = None
        """Set for a request's text, which the next turn is likely to send again."""
        by_scorer: dict[ConfiguredScorer, list[Rule]] = {}
        for rule in rules:
            if rule.scorer.span and reads(rule, source):
                by_scorer.setdefault(rule.scorer, []).append(rule)
        self.states = [
            ScannerState(configured, own, any(rule.guards for rule in own))
            for configured, own in by_scorer.items()
        ]
        guarding = {rule.scorer for rule in rules if rule.guards}
        self.live = [state for state in self.states if state.configured in guarding]
        """The scorers that read text as it arrives. A value that one of them finds in a piece that
        it only logs may recur in a piece that it guards."""
        self.guards = [state for state in self.states if state.guards]

    def add_joined(self) -> list[ScannerState]:
        """Give each live scorer a second state, to read the piece across its breaks."""
        joined = [ScannerState(s.configured, s.rules, s.guards, joined=True) for s in self.live]
        self.live += joined
        self.guards += [state for state in joined if state.guards]
        return joined

    def start(self, state: ScannerState, base: int = 0) -> list[Scan]:
        """Start a scorer afresh, to read the piece from offset `base`."""
        configured = state.configured
        assert configured.span
        state.scanner, state.base, state.complete = None, base, False
        try:
            if self._unread and configured.span.reads_prompt:
                raise Failure(self._unread)
            if self.memory and not base:
                state.scanner = self.memory.scanner(configured, self._conversation)
            else:
                state.scanner = configured.span.scanner(self._conversation)
        except Exception as error:
            return [Scan(state, failure=configured.failure(error))]
        state.complete = state.scanner is None
        state.started |= not state.complete
        return []

    def feed(self, states: Sequence[ScannerState], text: str, final: bool) -> list[Scan]:
        """Give these scorers the next stretch. Those with nothing to report return no `Scan`."""
        scans = []
        for state in states:
            if state.scanner is None:
                continue
            try:
                findings = state.scanner.feed(text, final)
            except Exception as error:
                state.scanner = None
                scans.append(Scan(state, failure=state.configured.failure(error)))
                continue
            if findings:
                if base := state.base:
                    findings = [
                        f._replace(start=f.start + base, end=f.end + base) for f in findings
                    ]
                scans.append(Scan(state, findings))
            if final:
                state.scanner, state.complete = None, True
        return scans

    def settled(self, length: int) -> int:
        """The offset before which no guarding scorer can find anything more."""
        for state in self.guards:
            if (scanner := state.scanner) is not None:
                own = state.base + scanner.settled
                length = own if own < length else length  # Per event, `min` costs far more.
        return length


def reads(rule: Rule, source: Source) -> bool:
    """Whether a rule applies to the findings in a piece."""
    if source.restates_prompt and rule.scorer.scorer.reads_prompt:
        return False
    covered = rule.covers(source.channel, source.tool)
    match source.kind:
        case "spelling":
            return covered or rule.guards
        case "history":  # Scorers of whole texts are too dear to read it only for the record.
            return covered and (rule.guards or rule.scorer.span is not None)
        case "echo":
            return covered and rule.guards and not rule.scorer.scorer.reads_prompt
    return covered
