"""An exchange's pieces and turns, with as much of their text as the policy's `record` keeps."""

from dataclasses import dataclass, field

from gateway.core.conversation import Turn
from gateway.core.event import KeptPiece, Recording
from gateway.core.score import Direction
from gateway.engine import audit as keeping
from gateway.engine.events import Work
from gateway.engine.media import File
from gateway.engine.scoring import unsaid
from gateway.engine.track import Track
from gateway.engine.verdicts import Verdicts

KEPT_CHARS = 200_000
KEPT_PIECES = 200


@dataclass(slots=True)
class Kept:
    record: Recording
    excerpt: str = ""
    pieces: list[KeptPiece] = field(default_factory=list)
    pieces_left_out: int = 0
    turns: tuple[Turn, ...] = ()
    turns_intact: bool = False
    _room: int = KEPT_CHARS

    def take(self, verdicts: Verdicts) -> Work[None]:
        examiner, masker = verdicts.examiner, verdicts.masker
        if verdicts.direction == "response" and self.record != "none":
            self.excerpt = yield from keeping.excerpt(examiner, masker)
        pieces: list[Track | File] = [*filter(_counts, examiner.tracks), *examiner.files.distinct()]
        room = KEPT_PIECES - len(self.pieces)
        self.pieces_left_out += len(pieces[room:])
        for piece in pieces[:room]:
            self.pieces.append((yield from self._piece(piece, verdicts)))
        if others := [track for track in unsaid(examiner) if track not in pieces]:
            self.pieces.append(self._others(others, verdicts.direction))
        if self.turns or examiner.unread_request:
            return
        question = examiner.conversation.last_user
        if self.record == "full":
            self.turns = keeping.newest_turns(examiner.conversation)
            whole = self.turns == examiner.conversation.turns
            self.turns_intact = whole and not examiner.conversation.hidden_prompt
        elif self.record == "masked" and question and not masker.learnt.blind:
            self.turns = (Turn("user", (yield from masker.masking(question, KEPT_CHARS))),)

    def _piece(self, piece: Track | File, verdicts: Verdicts) -> Work[KeptPiece]:
        source = piece.source
        readers = [
            t.configured.fingerprint
            for t in verdicts.tasks
            if piece in t.tracks or piece in t.files
        ]
        text, track = None, piece if isinstance(piece, Track) else None
        if track:
            readers += [watch.configured.fingerprint for watch in track.watches if watch.complete]
            text = yield from self._text(track, verdicts)
        return KeptPiece(
            key=source.key,
            channel=source.channel,
            media=piece.media if isinstance(piece, File) else "text",
            tool=source.tool and verdicts.masker.label(source.tool),
            choice=source.choice,
            direction=verdicts.direction,
            length=track.decoder.length if track else 0,
            extra=source.extra,
            cut_short=bool(track and track.cut_short),
            read_by=tuple(dict.fromkeys(readers)),
            text=text,
            intact=bool(track and text is not None and text == track.text()),
        )

    def _others(self, tracks: list[Track], direction: Direction) -> KeptPiece:
        """One piece for all the fields in which nothing was found, such as tool definitions."""
        readers = [
            {w.configured.fingerprint for w in track.watches if w.complete} for track in tracks
        ]
        length = sum(track.decoder.length + 1 for track in tracks)
        whole = self.record == "full" and length <= KEPT_CHARS
        return KeptPiece(
            key="other fields",
            direction=direction,
            length=length,
            extra=True,
            read_by=tuple(sorted(set.intersection(*readers))),
            text="\n".join(track.text() for track in tracks) if whole else None,
            intact=whole,
        )

    def _text(self, track: Track, verdicts: Verdicts) -> Work[str | None]:
        if self.record not in ("masked", "full") or self._room <= 0:
            return None
        room, self._room = self._room, self._room - track.decoder.length
        if self.record == "full":
            return track.text(0, room)
        # Among a request's extras is its system prompt, and an unread one cannot be masked.
        if verdicts.examiner.unread_request or verdicts.masker.learnt.blind or track.source.extra:
            return None
        return (yield from verdicts.masker.masking_track(track, room))


def _counts(track: Track) -> bool:
    source = track.source
    if (source.kind == "echo") or (source.kind == "history") or not track.received:
        return False
    return not source.extra or any(watch.findings for watch in track.watches)
