"""Putting real values back into a reply, before any rule on replies reads it.

A reply under `pseudonymize` passes through two frame filters. The first has a `Restorer` in place
of an inspection, so it finds stand-ins in every text and copy that rules would read, holds a tail
in the same way, and edits frames in the same way. The second judges what the app would receive.
"""

import re
import time
from collections.abc import Sequence
from dataclasses import replace

from gateway.core.conversation import Conversation, Role
from gateway.core.limits import Limits
from gateway.core.verdict import Trigger
from gateway.core.work import Stop, Work, run_to_end
from gateway.engine.decision import Decision, Ruling, on_unreadable, on_unrestorable
from gateway.engine.filtering import FrameFilter
from gateway.engine.image_addresses import ImageAddresses
from gateway.engine.inspection import ExchangeContext, Inspection, Place
from gateway.engine.pieces import PieceBuffer, Replacement
from gateway.engine.pseudonymizing import Pseudonymizer
from gateway.engine.pseudonyms import Pseudonym, escaped, in_json_string, key_before, text_before
from gateway.engine.stand_ins import LONGEST, STAND_IN, StandInFinder, names_category
from gateway.policy.policy import Rule
from gateway.scorers.base import BuildContext, ConfiguredScorer, Finding, Options
from gateway.wire.content import Source, Text
from gateway.wire.formats.base import Format
from gateway.wire.framing.base import Framing

_FINDERS = {
    quotes: ConfiguredScorer("stand-ins", {}, "", StandInFinder(Options(), BuildContext(), quotes))
    for quotes in (False, True)
}
_LOOKS, _LOOK_SECONDS = 20, 0.05
"""A value that another proxy put in the vault may be on its way. It is waited for this long."""
_ADDRESS_CHARS, _SEARCHES = 2048, 100
"""The longest image address that is looked for in the request, and the most texts that are."""
_PLACES = 1000
_STAND_IN_COST = 400
_IN_HOST = re.compile(r"\W*(?:\w+:[/\\]*|[/\\]{2,})[^/?#]*")
_UNKNOWN = "a stand-in is not this conversation's, was miscopied or has expired"
_IN_IMAGE = "a stand-in is in the address of an image that the request does not hold"


class Restorer(Inspection):
    """An inspection whose only scorer finds stand-ins, and whose only edits restore them."""

    restores = True

    def __init__(
        self, context: ExchangeContext, pseudonymizer: Pseudonymizer, conversation: Conversation
    ) -> None:
        self.pseudonymizer = pseudonymizer
        # Under a rule that blocks, an inspection holds each tool call until it is whole.
        closed = any(rule.fails_closed for rule in pseudonymizer.rules)
        finder = replace(
            pseudonymizer.rules[0],
            scorer=_FINDERS[pseudonymizer.may_restore_numbers()],
            action="block" if closed else "redact",
            trigger=Trigger("", "redact", 0.5),
            fails_closed=False,
            channels=None,
            tools=None,
        )
        own = ExchangeContext(context.policy, context.event_id)
        super().__init__(own, "response", [finder], Conversation())
        self.outcome = Decision()
        """What restoring adds to the decision on the reply."""
        self.stops_on_block = True
        self.deadline: float | None = None
        """When to look in the vault again."""
        self._request = conversation
        self._looks_left = _LOOKS if pseudonymizer.has_handles else 0
        self._done: dict[PieceBuffer, int] = {}
        self._images: dict[PieceBuffer, ImageAddresses] = {}
        self._searched: dict[tuple[str, Role | None], bool] = {}
        self._places: list[tuple[PieceBuffer, int, int, str, Pseudonym]] = []

    def tick(self) -> None:
        self.deadline, self._looks_left = None, self._looks_left - 1

    def stop_waiting(self) -> None:
        self.deadline, self._looks_left = None, 0

    def continues(self, item: Text) -> bool:
        return not self._looks_left and super().continues(item)

    def write(self, item: Text, last: bool = False) -> Work[Place]:
        if self._looks_left > 0 and self._rules_on(item.source):
            piece = None if item.whole else self.piece_of(item.source)
            tail = piece.text(piece.scanned) + piece.decoder.carry if piece else ""
            for found in STAND_IN.finditer(tail + item.text):
                while self._looks_left > 0 and not self.pseudonymizer.find(found["code"]):
                    self.deadline = self.deadline or time.monotonic() + _LOOK_SECONDS
                    yield Stop.INPUT
            self.deadline = None
        return (yield from super().write(item, last))

    def end_all(self, cut_short: bool = False) -> None:
        super().end_all(cut_short)
        while self._places:  # Only now is it known what follows each value.
            piece, start, end, spelling, pseudonym = self._places.pop()
            before, after = piece.text(max(0, start - 64), start), piece.text(end, end + 64)
            self.pseudonymizer.remember(spelling, pseudonym, before, after)

    def _rules_on(self, source: Source) -> Sequence[Rule]:
        return () if source.signed or source.sealed else self.rules

    def _doubtful_from(self, piece: PieceBuffer) -> int:
        return piece.scanned  # Even one letter of a stand-in would spoil the value if it left.

    def _found(
        self,
        piece: PieceBuffer,
        configured: ConfiguredScorer,
        rules: Sequence[Rule],
        findings: Sequence[Finding],
    ) -> None:
        for start, end, *_ in findings:
            if start < self._done.get(piece, 0):  # A piece that resumes is read twice.
                continue
            self.time_slice.effort += _STAND_IN_COST
            # A finding that was made at a pause may since have grown.
            found = STAND_IN.match(piece.text(start, start + LONGEST))
            self._done[piece] = end = start + found.end() if found else end
            pseudonym = self.pseudonymizer.find(found["code"]) if found else None
            if pseudonym is None:
                written = piece.text(start, end)
                meant = found or names_category(written, self._stand_ins)
                if meant and not self._request_holds(written, "tool"):  # A file can quote one.
                    self._leave(piece, _UNKNOWN)
            elif self._is_in_made_up_image(piece, start, end):
                self._leave(piece, _IN_IMAGE)
            else:
                piece.replace([self._replacement(piece, start, end, pseudonym)])
                self.edited_choices.add(piece.source.choice)

    def _leave(self, piece: PieceBuffer, why: str) -> None:
        if piece.source.repeats_request:
            return
        in_call = piece.source.channel == "tool_call"
        self.outcome.add(on_unrestorable(why, self.pseudonymizer.rules if in_call else ()))
        self.decision.blocked |= self.outcome.blocked and self.stops_on_block

    def _replacement(
        self, piece: PieceBuffer, start: int, end: int, pseudonym: Pseudonym
    ) -> Replacement:
        before, string = text_before(piece, start), piece.decoder.string_start(start)
        text = pseudonym.spelling(piece.text(start, end), before)
        self.pseudonymizer.note_restored(text, pseudonym, before)
        if len(self._places) < _PLACES:
            self._places.append((piece, start, end, text, pseudonym))
        if start and piece.text(start - 1, start) + piece.text(end, end + 1) == '""':
            key, is_whole = key_before(piece, start - 1), string == start
            declared = self.pseudonymizer.declares_number(key) if is_whole else None
            is_value = is_whole or in_json_string(before)
            if is_value and pseudonym.is_number(key, declared):
                return Replacement(start - 1, end + 1, text, True)
        return Replacement(start, end, text if string is None else escaped(text), True)

    def _is_in_made_up_image(self, piece: PieceBuffer, start: int, end: int) -> bool:
        images, string = self._images.get(piece), piece.decoder.string_start(start) or 0
        if images is None or images.position < string:
            images = self._images[piece] = ImageAddresses(string)
        opening = images.read(piece.text(images.position, start))
        if opening is None:
            return False
        if start - opening > _ADDRESS_CHARS or _IN_HOST.fullmatch(piece.text(opening, start)):
            return True  # What follows could still choose the host.
        # An address that is only a stand-in is known by the bracket or quote before it.
        address = STAND_IN.sub(self._value_of, piece.text(min(opening, start - 1), end))
        return not self._request_holds(address)

    def _request_holds(self, text: str, role: Role | None = None) -> bool:
        if (text, role) not in self._searched and len(self._searched) < _SEARCHES:
            turns = (turn for turn in self._request.turns if role in (None, turn.role))
            self._searched[text, role] = any(text in turn.text for turn in turns)
        return self._searched.get((text, role), False)

    def _value_of(self, found: re.Match[str]) -> str:
        pseudonym = self.pseudonymizer.find(found["code"])
        return pseudonym.spelling(found[0], "") if pseudonym else found[0]


class RestoringFilter(FrameFilter):
    """A frame filter whose input first goes through another, which restores it."""

    def __init__(
        self,
        arriving: Format,
        framing: Framing,
        inspection: Inspection,
        limits: Limits,
        is_error: bool,
        restorer: Restorer,
    ) -> None:
        leaving = type(arriving)(arriving.request, arriving.streams)
        super().__init__(leaving, framing.fresh(), inspection, limits, is_error)
        self._first = FrameFilter(arriving, framing, restorer, limits, is_error)
        self._restorer = restorer
        restorer.stops_on_block = framing.streams  # A whole reply is still read, for its event.

    @property
    def is_holding(self) -> bool:
        return self._first.is_holding or super().is_holding

    @property
    def has_json(self) -> bool:
        return self._first.has_json

    @property
    def edited(self) -> bool:
        return self._first.edited or super().edited

    @property
    def size(self) -> int:
        return self._first.size + super().size

    def feed(self, data: bytes) -> Work[None]:
        yield from self._first.feed(data)
        yield from self._pass_on()
        self._report()

    def finish(self) -> Work[None]:
        yield from self._first.finish()
        yield from self._first.release_all()
        yield from self._pass_on()
        if not (self._restorer.decision.blocked or self._decision.blocked):
            yield from super().finish()
        self._report()

    def take_unscanned(self) -> bytes:
        run_to_end(self._first.release_all())
        self._report()
        first = self._first.take_cleared() + self._first.take_unscanned()
        return super().take_unscanned() + first

    def _pass_on(self) -> Work[None]:
        # The app may use a handle as soon as it has seen one.
        yield from self._restorer.pseudonymizer.keep_for(self._first.api)
        if data := self._first.take_cleared():
            unjudged = self._restorer.pseudonymizer.unjudged
            self._inspection.expect(unjudged)
            if not self._first.is_holding:
                unjudged.clear()
            yield from super().feed(data)

    def _report(self) -> None:
        restorer = self._restorer
        if reason := restorer.decision.unscanned:
            self._inspection.apply(Ruling(on_unreadable(reason, restorer.pseudonymizer.rules)))
        restorer.outcome.pseudonymized = bool(restorer.edited_choices)
        if restorer.outcome.notes or restorer.outcome.pseudonymized:
            self._inspection.apply(Ruling(restorer.outcome))
