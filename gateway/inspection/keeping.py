"""The text of a reply that outlives it: the excerpt, and jobs for slow scorers. All is masked."""

from dataclasses import replace

from gateway.core.conversation import Conversation, Turn
from gateway.core.event import Job
from gateway.core.reply import Reply
from gateway.core.score import Direction, Score
from gateway.inspection.examiner import Examiner
from gateway.inspection.masking import Masker
from gateway.inspection.scoring import Task, said, tasks
from gateway.inspection.steps import Work
from gateway.scorers.base import SlowScorer

EXCERPT_CHARS = 1000
JOB_CHARS = 200_000


def excerpt(examiner: Examiner, masker: Masker) -> Work[str]:
    # Without the request there is no telling which words are the system prompt's.
    if examiner.unread_request:
        return ""
    parts: list[str] = []
    room = EXCERPT_CHARS
    for track in sorted(said(examiner), key=lambda track: track.source.channel != "text"):
        if room <= 0:
            break
        parts.append((yield from masker.masking_track(track, room)))
        room -= track.decoder.length + 1
    return "\n".join(parts)


def jobs(
    examiner: Examiner,
    refused: set[int],
    masker: Masker,
    event_id: str,
    direction: Direction = "response",
) -> Work[list[Job]]:
    found: list[Job] = []
    for task in tasks(examiner, SlowScorer, refused):
        named = task.named
        assert isinstance(named.scorer, SlowScorer)
        if examiner.unread_request:
            error = f"it cannot be masked, because {examiner.unread_request}"
            examiner.ledger.scores.append(named.sign(Score(value=None, error=error)))
            continue
        job = Job(
            id=f"{event_id}-{direction}-{len(found)}",
            direction=direction,
            event_id=event_id,
            queue=named.scorer.queue,
            scorer=named.name,
            spec=named.spec,
            fingerprint=named.fingerprint,
            reply=(yield from masked_reply(task, examiner, masker)),
            triggers=tuple(rule.trigger for rule in task.rules),
        )
        found.append(job)
    return found


def masked_reply(task: Task, examiner: Examiner, masker: Masker) -> Work[Reply]:
    """What a slow scorer may see: the reply and the last user turn, but no system prompt."""
    pieces = []
    room = JOB_CHARS
    for track in task.tracks:
        if room > 0:
            text = yield from masker.masking_track(track, room)
            tool = track.source.tool and masker.label(track.source.tool)
            pieces.append(replace(track.piece(), text=text, tool=tool))
        room -= track.decoder.length
    if room < 0:
        note = f"{task.named.name} saw only the first {JOB_CHARS:,} characters"
        examiner.ledger.notes[note] = None
    question = yield from masker.masking(examiner.conversation.last_user, JOB_CHARS)
    turns = (Turn("user", question),) if question else ()
    return Reply(tuple(pieces), Conversation(turns), task.refused)
