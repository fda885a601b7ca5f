"""The decision so far: which rules fired, and what could not be scored."""

from collections.abc import Iterable

from gateway.core.score import Score
from gateway.core.verdict import Action, strongest
from gateway.engine.learnt import Learnt
from gateway.policy.policy import Rule

SIGNED_NOTE = "signed text cannot be redacted, so it is blocked"


class Decision:
    def __init__(self) -> None:
        self.fired: dict[Rule, Action] = {}
        self.scores: list[Score] = []
        self.notes: dict[str, None] = {}
        self.unscanned: str | None = None
        self.blocked = False
        """An enforced rule has blocked. Nothing more may leave."""
        self.failed_closed = False
        """It blocked for want of a verdict, not on one."""
        self.values: dict[Rule, float] = {}
        """The highest that counted for each rule that got any."""
        self.queued: set[Rule] = set()
        self.leak = False
        self.learnt = Learnt()
        self._least: Action = "pass"

    @property
    def action(self) -> Action:
        return strongest((self._least, *self.fired.values()))

    @property
    def applied(self) -> Action:
        enforced = (action for rule, action in self.fired.items() if rule.enforced)
        return strongest((self._least, *enforced))

    def mask_history(self) -> None:
        """An old hit changes the request, but fires no rule: it had its turn to."""
        self._least = "redact"
        self.notes["a value in an earlier turn was masked"] = None

    def weigh(self, rule: Rule, category: str | None, value: float | None, span: bool) -> bool:
        """Note a value that a rule is given, and say whether it fires the rule."""
        if (counted := rule.trigger.counted(category, value)) is not None:
            self.values[rule] = max(counted, self.values.get(rule, 0.0))
        fires = rule.trigger.fires(category, value)
        self.leak |= fires and span
        return fires

    def fire(self, rule: Rule, action: Action | None = None, note: str | None = None) -> None:
        action = action or rule.action
        self.fired[rule] = strongest((action, self.fired.get(rule, "pass")))
        if note:
            self.notes[note] = None
        if rule.enforced and action == "block":
            self.blocked = True

    def block_signed(self, rule: Rule) -> None:
        self.fire(rule, "block", SIGNED_NOTE)

    def block_redactions(self, why: str) -> None:
        for rule in [rule for rule in self.fired if rule.guards]:
            self.fire(rule, "block", why)

    def record(self, score: Score, rules: Iterable[Rule]) -> None:
        """Keep a score, and apply the rules to its value."""
        if score.value is not None or score not in self.scores:
            self.scores.append(score)
        if score.error:
            self._no_verdict(rules, f"{score.scorer} gave no verdict")
        for rule in rules:
            if self.weigh(rule, score.category, score.value, span=False):
                self.fire(rule)

    def unreadable(self, reason: str, rules: Iterable[Rule]) -> None:
        self.unscanned = self.unscanned or reason
        self._no_verdict(rules, "it could not be scanned")

    def _no_verdict(self, rules: Iterable[Rule], why: str) -> None:
        for rule in rules:
            if rule.fails_closed:
                self.failed_closed |= rule.enforced and not self.blocked
                self.fire(rule, "block", f"on_error is block, and {why}")
