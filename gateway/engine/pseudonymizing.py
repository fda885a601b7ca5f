"""One exchange under `pseudonymize`: the values that it hides, keeps and gives back."""

from collections.abc import Sequence
from functools import cached_property

from gateway.core.ids import keyed
from gateway.core.work import Work
from gateway.engine.decoding import NUMBER
from gateway.engine.inspection import ExchangeContext
from gateway.engine.pseudonyms import Pseudonym, Pseudonyms, declared_numbers
from gateway.engine.restored_values import RestoredValues, edges
from gateway.engine.vault import Vault
from gateway.policy.policy import Rule
from gateway.scorers.base import ConfiguredScorer, Finding
from gateway.scorers.values import LONGEST, ValueIndex
from gateway.wire.formats.base import Format
from gateway.wire.request import Request


class Pseudonymizer:
    """Joins a request's own values to those that earlier exchanges left in the shared state."""

    def __init__(
        self, context: ExchangeContext, rules: Sequence[Rule], request: Request, settings: object
    ) -> None:
        """`rules` are the enforced `pseudonymize` rules. `settings` holds the request's schemas."""
        self.rules, self._context, self._request = rules, context, request
        self.scorers = {rule.scorer.name: rule.scorer for rule in rules}
        self._settings = settings
        history, seconds = context.history, context.policy.limits.vault_seconds
        state, key, app, identity = history.state, history.hash_key, history.app, history.identity
        named = keyed(key, identity.user, identity.conversation) if identity.named else None
        owner = keyed(key, app, identity.user, None if identity.user else named)
        self.pseudonyms = Pseudonyms(key, app)
        self.earlier = RestoredValues(state, key, owner, seconds)
        self._vault = Vault(state, key, app, seconds, request.handles, named, request.appends)
        self._from_vault: dict[str, Pseudonym] = {}
        self._linked: set[str] | None = None  # None until the request's values are in the vault.
        self._spellings: set[tuple[str, str, str]] = set()
        self.restored: set[str] = set()
        """The values that were put back."""
        self.unjudged: dict[str, tuple[ConfiguredScorer | None, Finding]] = {}
        """How each was spelled, until the frame that it is in has reached the reply's rules."""

    @property
    def has_handles(self) -> bool:
        return bool(self._request.handles)

    @property
    def notes(self) -> list[str]:
        count = self._vault.left_out
        notes = [f"{count} values were too long or too many for the vault"] if count else []
        return notes + ["too many values were restored to remember them all"] * self.earlier.is_full

    def find(self, code: str) -> Pseudonym | None:
        """The value that a stand-in's code stands for in this conversation."""
        code = code.lower()
        found = self.pseudonyms.by_code.get(code) or self._from_vault.get(code)
        if found is None and (found := self._vault.get(code)):
            self._from_vault[code] = found
        return found

    def may_restore_numbers(self) -> bool:
        values = (pseudonym.value for pseudonym in self.pseudonyms.by_code.values())
        return self.has_handles or any(map(NUMBER.fullmatch, values))

    def declares_number(self, key: str) -> bool | None:
        return self._declared.get(key)

    @cached_property
    def _declared(self) -> dict[str, bool]:
        return declared_numbers(self._settings)

    def is_followed(self, pseudonym: Pseudonym) -> bool:
        """Whether the value can be told from ordinary words wherever it stands."""
        configured = self.scorers.get(pseudonym.scorer)
        if configured is None or len(pseudonym.value) > LONGEST:
            return True
        return ValueIndex(configured.scorer).add(pseudonym.value, pseudonym.category, 1.0)

    def note_restored(self, spelling: str, pseudonym: Pseudonym, before: str) -> None:
        """Have rules on the reply, masking and later requests all know a restored value."""
        configured = self.scorers.get(pseudonym.scorer)
        finding = Finding(0, len(spelling), pseudonym.category, pseudonym.score)
        self.unjudged[spelling] = configured, finding
        self.restored.add(pseudonym.value)
        self.remember(spelling, pseudonym, before)
        if configured:
            self._context.values.add(configured, spelling, finding)

    def remember(self, spelling: str, pseudonym: Pseudonym, before: str, after: str = "") -> None:
        """Have later requests know a restored value, with any word that it was glued to."""
        around = edges(before, after)
        if (spelling, *around) not in self._spellings:
            self._spellings.add((spelling, *around))
            ordinary = not self.is_followed(pseudonym)
            for written in {(pseudonym.value, "", ""), (spelling, *around)}:
                self.earlier.add(*written, pseudonym, ordinary)

    def keep_for(self, reply: Format | None = None) -> Work[None]:
        """Put the values in the vault, if the provider is going to hold their stand-ins."""
        request, handles = self._request, list(reply.handles if reply else ())
        if reply and reply.reply_id and request.stored:
            handles.append(reply.reply_id)
        if self._linked is None and (handles or request.appends):
            self._linked = set()
            yield from self._vault.keep(self.pseudonyms.by_code)
        for handle in handles:
            if self._linked is not None and handle not in self._linked:
                self._linked.add(handle)
                self._vault.link(handle)
