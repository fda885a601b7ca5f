"""The text of a reply that outlives it: the excerpt, and what slow scorers are sent."""

from dataclasses import replace

from gateway.core.conversation import Conversation, Turn
from gateway.core.reply import Piece, Reply
from gateway.engine.events import Work
from gateway.engine.masking import Masker
from gateway.engine.scanning import Examiner
from gateway.engine.scoring import said
from gateway.engine.tasks import Task

EXCERPT_CHARS = 1000
JOB_CHARS = 200_000


def excerpt(examiner: Examiner, masker: Masker) -> Work[str]:
    # Without the request there is no telling which words are the system prompt's.
    if examiner.unread_request or masker.learnt.blind:
        return ""
    parts: list[str] = []
    room = EXCERPT_CHARS
    for track in sorted(said(examiner), key=lambda track: track.source.channel != "text"):
        if room <= 0:
            break
        parts.append((yield from masker.masking_track(track, room)))
        room -= track.decoder.length + 1
    return "\n".join(parts)


def job_reply(task: Task, reply: Reply, masker: Masker, raw: bool) -> Work[tuple[Reply, str]]:
    """What a slow scorer may see, and a note if that is not all of the reply.

    Unless `raw`, it gets the last user turn but no other, and all is masked.
    """
    pieces: list[Piece] = []
    room = JOB_CHARS
    for track, piece in zip(task.tracks, reply.pieces, strict=False):
        if room > 0:
            text = piece.text[:room] if raw else (yield from masker.masking_track(track, room))
            pieces.append(replace(piece, text=text))
        room -= track.decoder.length
    pieces += reply.pieces[len(task.tracks) :]
    if raw:
        turns = newest_turns(reply.conversation)
    else:
        pieces = [replace(piece, tool=piece.tool and masker.label(piece.tool)) for piece in pieces]
        question = yield from masker.masking(reply.conversation.last_user, JOB_CHARS)
        turns = (Turn("user", question),) if question else ()
    note = f"{task.configured.name} saw only the first {JOB_CHARS:,} characters" if room < 0 else ""
    return replace(reply, pieces=tuple(pieces), conversation=Conversation(turns)), note


def newest_turns(conversation: Conversation) -> tuple[Turn, ...]:
    """The system prompt, and as many of the others as fit."""
    kept, room = [], JOB_CHARS
    for turn in reversed(conversation.turns):
        if turn.role == "system":
            kept.append(Turn("system", turn.text[:JOB_CHARS]))
        elif room > 0:
            kept.append(Turn(turn.role, turn.text[-room:]))
            room -= len(turn.text)
    return tuple(reversed(kept))
