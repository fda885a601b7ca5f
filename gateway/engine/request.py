"""Inspecting what the app sends, and editing it by the request rules.

Only the newest turn, which is what follows the last assistant turn, can be blocked. Findings before
it are masked the same way every time, so the provider's prompt cache keeps hitting. A turn's mask
changes only when a later turn flags a value that it repeats. A text that was blocked becomes an
earlier turn once the app has added something after it, and so does a turn with a prefill after it.
No model has answered either of those, so scorers of whole texts still judge them.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from gateway.core.conversation import Conversation, Role, Turn
from gateway.core.text import marker
from gateway.core.work import Stop, Work
from gateway.engine.cache import ScanCache, key_of
from gateway.engine.decision import (
    MASKED_NOTE,
    SIGNED_NOTE,
    Decision,
    Ruling,
    on_uneditable,
)
from gateway.engine.decoding import JsonDecoder
from gateway.engine.history import ConversationHistory, Mask
from gateway.engine.inspection import Inspection
from gateway.engine.pieces import PieceBuffer, Replacement
from gateway.engine.pseudonymizing import Pseudonymizer
from gateway.engine.pseudonyms import whole_words
from gateway.engine.request_block import RequestBlock, WrittenText
from gateway.engine.request_body import Change, RequestBody
from gateway.engine.request_texts import RequestTexts
from gateway.scorers.base import Finding
from gateway.scorers.values import ValueIndex
from gateway.wire.content import Kind, Text

_TEXT_COST = 300
_KNOWN_TEXT_COST = 20
_DECODED_CHARS = 16 * 1024


class RequestInspector:
    """Takes a request's texts through its inspection, and says how to edit it."""

    def __init__(
        self,
        inspection: Inspection,
        cache: ScanCache,
        history: ConversationHistory,
        signed: bool,
        pseudonymizer: Pseudonymizer | None,
    ) -> None:
        self._inspection, self._cache, self._history = inspection, cache, history
        self._signed, self._pseudonymizer = signed, pseudonymizer
        self._texts = RequestTexts()
        self._ruleset = repr([rule.name for rule in inspection.rules])
        self._written_places: set[int] = set()
        self._searched: list[tuple[Hashable, int, PieceBuffer]] = []
        """Clean texts that were written to be searched for values, each with its question."""
        self._written: list[WrittenText] = []
        self._masked: dict[str, PieceBuffer] = {}

    def scan(self, body: RequestBody) -> Work[None]:
        """Run the span scorers that guard the request. Raises `PastLimit`."""
        inspection, (texts, placement) = self._inspection, body.texts()
        self._texts, ruleset, rules = texts, self._ruleset, inspection.rules
        needs_all = any(rule.guards and rule.redacts_by_turn for rule in rules)
        reads_history = needs_all or any(rule.scorer.span for rule in rules)
        blocks = any(rule.guards and rule.action == "block" for rule in rules)
        blocked = self._history.blocked_among(item.text for _, item in texts.all) if blocks else {}
        last = len(texts.all) - 1
        # Once the app adds something to a blocked request, all that came before is history.
        outgrown = (place for place, text in blocked.items() if last - place > text.followed_by)
        history_end = max(outgrown, default=-1)
        # An agent sends its whole history with every turn. What was clean stays clean.
        unclean, known_to = ("unclean", ruleset), 0
        for place in texts.to_ask(
            unclean, 0 if needs_all or blocked else placement.unanswered_start
        ):
            role, item = texts.all[place]
            source, unanswered = item.source, placement.is_unanswered(place, role)
            kind = "history" if place <= history_end else placement.kind(place, role)
            past = place <= history_end or (kind == "history" and not unanswered)
            masks = blocked[place].masks if past and place in blocked else ()
            needed = needs_all or unanswered or bool(masks)
            # The provider wrote signed history itself, and would reject it if it were masked.
            if kind == "history" and (source.signed or not (reads_history or needed)):
                texts.rule_out(unclean, place)
                continue
            key = key_of(item.text, f"{ruleset}{role}{source.channel}{source.json}{source.tool!r}")
            if inspection.time_slice.spend(_KNOWN_TEXT_COST + len(item.text) // 64):
                yield Stop.PAUSE
            if kind == "history" and not needed and self._cache.clean.get(key):
                texts.rule_out(unclean, place)
            else:
                known_to = self._add_origins(known_to, place + 1)
                piece = yield from self._write(place, kind, last - place, key, masks)
                hidden = any(mask.end - mask.start == piece.length for mask in masks)
                piece.unanswered = unanswered and kind == "history" and not hidden
        self._add_origins(known_to, last + 1)
        if reads_history:
            yield from self._write_copies()
        yield from inspection.follow_all(guards_only=True)
        if inspection.time_slice.spend(_KNOWN_TEXT_COST * len(self._written)):
            yield Stop.PAUSE

    def _add_origins(self, start: int, end: int) -> int:
        """Add these texts as possible origins of the findings that follow. Returns `end`."""
        add = self._inspection.origins.add
        for role, item in self._texts.all[start:end]:
            if role:
                add(role, item.text)
        return end

    def _known_clean(self, question: Hashable) -> Iterator[tuple[int, Role | None, Text]]:
        """The history that was skipped as clean, and is not ruled out for this question."""
        for place in self._texts.to_ask(question):
            role, item = self._texts.all[place]
            if item.source.signed:
                self._texts.rule_out(question, place)
            elif place not in self._written_places:
                yield place, role, item

    def conversation(self) -> Conversation:
        """The conversation without what got earlier requests blocked, which is not judged again."""
        conversation = self._inspection.conversation
        for text, piece in self._masked.items():
            masked = piece.edited(text, 0) or text
            turns = (Turn(t.role, t.text.replace(text, masked)) for t in conversation.turns)
            conversation = replace(conversation, turns=tuple(turns))
        return conversation

    def pseudonymize(self) -> Work[None]:
        """Give the marked values their stand-ins, once every rule that guards has had its say."""
        if not (pseudonymizer := self._pseudonymizer):
            return
        table, spend = pseudonymizer.pseudonyms, self._inspection.time_slice.spend
        for written in (w for w in self._written if w.role != "assistant"):
            yield from table.hide(written.piece, written.item, spend)
        yield from self._mark_short_values(pseudonymizer)
        for written in (w for w in self._written if w.role == "assistant"):
            yield from table.hide(written.piece, written.item, spend)
        self._inspection.apply(Ruling(Decision(pseudonymized=bool(table.by_code))))

    def _mark_short_values(self, pseudonymizer: Pseudonymizer) -> Work[None]:
        """A value that is too ordinary to be followed can still be restored in a model's turn."""
        short, spend = {}, self._inspection.time_slice.spend
        for pseudonym in pseudonymizer.pseudonyms.by_code.values():
            if not pseudonymizer.is_followed(pseudonym):
                short[pseudonym.value] = pseudonym
            if spend(_TEXT_COST):
                yield Stop.PAUSE
        if not short:
            return
        pattern = whole_words(list(short))
        question = ("short values", pattern.pattern)
        for place, role, item in self._known_clean(question):
            if role == "assistant" and ((text := _unescaped(item)) is None or pattern.search(text)):
                yield from self._write(place, "history")
            else:
                self._texts.rule_out(question, place)
            if spend(_search_cost(item)):
                yield Stop.PAUSE
        for piece in (w.piece for w in self._written if w.role == "assistant"):
            for found in pattern.finditer(piece.text()):
                known = short[found[0]]
                finding = Finding(*found.span(), known.category, known.score)
                piece.to_pseudonymize.setdefault(finding, pseudonymizer.scorers[known.scorer])
            if spend(piece.length):
                yield Stop.PAUSE

    def edits(self) -> list[Change]:
        edited = ((w.item, w.piece.edited(w.item.text, 0)) for w in self._written if w.piece.edits)
        return [(item.path, item.restore(text)) for item, text in edited if text is not None]

    def remember_clean(self) -> Work[None]:
        """Call this once every span scorer has read the request."""
        for written in self._written:
            if written.cache_key and written.piece.is_clean():
                self._cache.clean[written.cache_key] = True
            if self._inspection.time_slice.spend(_KNOWN_TEXT_COST):
                yield Stop.PAUSE
        for question, place, piece in self._searched:
            if piece.is_clean() and not piece.findings:
                self._texts.rule_out(question, place)

    def refuse(self) -> str:
        """Note the texts that got the request blocked. Returns why, and how to go on."""
        return RequestBlock(self._inspection, self._written, self._history, self._signed).explain()

    def _write(
        self,
        place: int,
        kind: Kind,
        followed_by: int = 0,
        key: bytes = b"",
        masks: Sequence[Mask] = (),
    ) -> Work[PieceBuffer]:
        role, item = self._texts.all[place]
        self._written_places.add(place)
        source = item.source
        signed = source.signed or self._signed
        source = replace(source, key=f"request.{source.key}", kind=kind, signed=signed)
        piece, _ = yield from self._inspection.write(item._replace(source=source))
        self._written.append(WrittenText(role, item, piece, followed_by, key, masks))
        self._inspection.time_slice.effort += _TEXT_COST
        self._mask(item, piece, masks)
        if self._pseudonymizer:
            scorers = self._pseudonymizer.scorers
            found = yield from self._pseudonymizer.earlier.find(piece.text(), role == "assistant")
            for name, finding in found:
                if name in scorers:
                    self._inspection.recognise(piece, scorers[name], finding)
        return piece

    def _write_copies(self) -> Work[None]:
        """A text that is clean by itself can still repeat a value from another."""
        indexes = self._inspection.values.indexes
        if not indexes:
            return
        values = [(own.fingerprint, index.digest()) for own, index in indexes.items()]
        question = key_of(repr(values), f"copies{self._ruleset}").hex()
        for place, _, item in self._known_clean(question):
            # The newest history is in no batch yet, so each text's answer is cached too.
            key = key_of(item.text, f"{question}{item.source.json}")
            if self._cache.clean.get(key) or not _may_repeat(item, indexes.values()):
                self._cache.clean[key] = True
                self._texts.rule_out(question, place)
            else:
                self._searched.append((question, place, (yield from self._write(place, "history"))))
            if self._inspection.time_slice.spend(_search_cost(item)):
                yield Stop.PAUSE

    def _mask(self, item: Text, piece: PieceBuffer, masks: Sequence[Mask]) -> None:
        """Hide what got an earlier request blocked, which its scorer will not read again."""
        if masks and piece.source.signed:
            rules = [rule for rule in self._inspection.rules if rule.action == "block"]
            self._inspection.apply(Ruling(on_uneditable(rules, SIGNED_NOTE)))
        elif masks:
            flagged = {piece.text(mask.start, mask.end): mask.category for mask in masks}
            decision = Decision(masked_history=True, notes=[MASKED_NOTE], flagged=flagged)
            hidden = [Replacement(mask.start, mask.end, marker(mask.category)) for mask in masks]
            scorers = {rule.scorer.name: rule.scorer for rule in self._inspection.rules}
            followed = [
                (scorers[mask.scorer], piece, Finding(*mask[:3], 1.0))
                for mask in masks
                if mask.is_value and mask.scorer in scorers
            ]
            self._inspection.apply(Ruling(decision, {piece: hidden}, followed))
            piece.judged_by = {mask.scorer for mask in masks}
            piece.settle()
            self._masked[item.text] = piece


def _search_cost(item: Text) -> int:
    return _KNOWN_TEXT_COST + len(item.text) // (1 if item.source.json else 4)


def _may_repeat(item: Text, indexes: Iterable[ValueIndex]) -> bool:
    text = _unescaped(item)
    return text is None or any(index.may_occur_in(text) for index in indexes)


def _unescaped(item: Text) -> str | None:
    """A text with its JSON escapes decoded, or None if it is too long to decode in one step."""
    if not (item.source.json and "\\" in item.text):
        return item.text
    return JsonDecoder().feed(item.text, True) if len(item.text) <= _DECODED_CHARS else None
