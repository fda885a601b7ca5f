"""The scorers that need the whole text, and so run once it has ended: whole-text and slow ones."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace

from gateway.core.conversation import Conversation, Turn
from gateway.core.event import Job
from gateway.core.reply import Reply
from gateway.core.score import Direction, Score, Span
from gateway.core.work import Stop, TimeSlice
from gateway.engine.cache import ScanCache, key_of
from gateway.engine.decision import Decision, Ruling, combined, on_findings, on_scores
from gateway.engine.events import ScoreRequest, ScoreResult
from gateway.engine.history import ConversationHistory
from gateway.engine.media import File
from gateway.engine.pieces import PieceBuffer, content, metadata
from gateway.engine.scanning import reads
from gateway.engine.scores import SpanBuilder
from gateway.policy.policy import Rule
from gateway.scorers.base import ConfiguredScorer, Finding
from gateway.scorers.masking import Masker, flagged_in
from gateway.scorers.running import group_spans, may_stall, run_fast, takes

JOB_CHARS = 200_000
_SCORE_COST = 500
_BATCH_CHARS = 4000
"""Texts of a request are given to an inline scorer about this much at a time, each batch with its
own deadline, so that a long history that is new to the cache still gets through."""

type Scoring[T] = Generator[Stop | ScoreRequest | Ruling, None, T]
"""A task at work. The inspection applies each `Ruling` before the task goes on."""


@dataclass(frozen=True, slots=True, eq=False)
class Task:
    """A scorer, the pieces of one choice that it reads, and its rules."""

    configured: ConfiguredScorer
    pieces: tuple[PieceBuffer, ...]
    files: tuple[File, ...]
    refused: bool
    rules: list[Rule]
    by_turn: bool = False
    """Each text is scored without its conversation, so that its result can be cached."""

    @property
    def guards(self) -> bool:
        return any(rule.guards for rule in self.rules)

    def reply(self, conversation: Conversation) -> Reply:
        media = (file.as_piece() for file in self.files if not (file.error or file.elsewhere))
        pieces = (*(piece.as_piece() for piece in self.pieces), *media)
        return Reply(pieces, conversation, self.refused)

    def unread_files(self) -> Iterator[Score]:
        for file in self.files:
            if file.error:
                yield self.configured.stamp(Score(value=None, error=file.error))
            elif file.elsewhere:
                reason = f"the reply only names its {file.media}, and the gateway fetches nothing"
                yield self.configured.stamp(Score(value=None, rationale=reason))


def plan_tasks(
    rules: Sequence[Rule],
    pieces: list[PieceBuffer],
    files: list[File],
    refused: set[int],
    direction: Direction,
) -> list[Task]:
    """A task for each scorer and choice. Rules that give a scorer the same pieces share one."""
    if not (rules := [rule for rule in rules if not rule.scorer.span]):
        return []
    tasks: dict[object, Task] = {}
    for rule in (by_turn := [r for r in rules if direction == "request" and r.redacts_by_turn]):
        texts = tuple(piece for piece in pieces if piece.length and reads(rule, piece.source))
        task = Task(rule.scorer, texts, (), False, [], by_turn=True)
        tasks.setdefault((rule.scorer, *texts), task).rules.append(rule)
    rules = [rule for rule in rules if rule not in by_turn]
    choices: dict[int, list[PieceBuffer | File]] = {choice: [] for choice in refused}
    unanswered = (piece for piece in pieces if piece.received and piece.unanswered)
    said: list[PieceBuffer | File] = [*unanswered, *content(pieces), *files]
    for part in said:
        choices.setdefault(part.source.choice, []).append(part)
    # A span scorer reads metadata under a rule of its own, so it does inside a combination too.
    beside = metadata(pieces) if direction == "response" and any(map(_wraps_spans, rules)) else []
    for choice, own in sorted(choices.items()):
        for rule in rules:
            more = [p for p in beside if p.source.choice == choice and _wraps_spans(rule)]
            read = [part for part in own + more if _reads(rule, part)]
            if read or (choice in refused and "text" in rule.scorer.scorer.accepts):
                texts = tuple(part for part in read if isinstance(part, PieceBuffer))
                media = tuple(part for part in read if isinstance(part, File))
                task = Task(rule.scorer, texts, media, choice in refused, [])
                tasks.setdefault((rule.scorer, choice, *read), task).rules.append(rule)
    return list(tasks.values())


def _reads(rule: Rule, part: PieceBuffer | File) -> bool:
    source, media = part.source, part.media if isinstance(part, File) else "text"
    if isinstance(part, PieceBuffer) and rule.scorer.name in part.judged_by:
        return False
    covered = rule.covers(source.channel, source.tool)
    return covered and takes(rule.scorer.scorer, media, source.channel)


def _wraps_spans(rule: Rule) -> bool:
    return any(part.span for part in rule.scorer.with_parts())


@dataclass(slots=True, kw_only=True)
class DeferredScoring:
    """Runs the tasks of one side of an exchange, side by side."""

    event_id: str
    direction: Direction
    conversation: Conversation
    unread: str | None
    """Why the request could not be read, if it could not."""
    pieces: list[PieceBuffer]
    masker: Masker
    spans: SpanBuilder
    time_slice: TimeSlice
    cache: ScanCache
    history: ConversationHistory
    has_room: Callable[[], bool]
    """Says whether the exchange may stay in memory to wait for a scorer that only logs."""
    running: dict[Task, Scoring[None]] = field(default_factory=dict)
    jobs: list[Job] = field(default_factory=list)
    """The jobs that nothing waits for."""
    _answers: dict[ScoreRequest, Sequence[Score] | None] = field(default_factory=dict)
    _job_count: int = 0

    @property
    def has_answers(self) -> bool:
        """Whether a task has been answered and has yet to go on."""
        return any(scores is not None for scores in self._answers.values())

    def start(self, task: Task, wait: bool = True) -> None:
        """With `wait`, a slow scorer's answer is waited for. Otherwise its job goes in `jobs`."""
        if task.by_turn and (wait or not task.configured.slow):
            self.running[task] = self._by_turn(task)
        else:
            self.running[task] = self._whole(task, wait)

    def receive(self, result: ScoreResult) -> None:
        if result.request in self._answers:
            self._answers[result.request] = result.scores

    def advance(self) -> Scoring[None]:
        """Take each task as far as it can go without an answer."""
        for task, work in list(self.running.items()):
            for step in work:
                if step is Stop.INPUT:
                    break
                yield step
            else:
                del self.running[task]

    def _whole(self, task: Task, wait: bool) -> Scoring[None]:
        scores = yield from self._scores(task, task.reply(self.conversation), wait)
        slow = task.configured.slow
        # A slow scorer that is not raw gives offsets into the masked text.
        yield on_scores(
            task.rules, scores, () if slow and not slow.raw else task.pieces, self.pieces
        )

    def _by_turn(self, task: Task) -> Scoring[None]:
        """Score each text of a request once, and mask in history what would fire in a new turn."""
        configured, cache = task.configured, self.cache.findings
        keys = {p: (configured.fingerprint, _key(p)) for p in task.pieces}
        found = {
            piece: known for piece, key in keys.items() if (known := cache.get(key)) is not None
        }
        unknown = [piece for piece in task.pieces if piece not in found]
        others: list[Score] = []  # Failures, and verdicts with no span.
        for batch in [unknown] if configured.slow else _batches(unknown):
            part = replace(task, pieces=tuple(batch))
            scores = yield from self._scores(part, part.reply(Conversation()), wait=True)
            bare = [score for score in scores if score.value != 0 and not score.spans]
            others += bare
            read_all = not configured.slow or sum(piece.length for piece in batch) <= JOB_CHARS
            for piece in batch:
                found[piece] = [
                    Finding(span.start, span.end, score.category or score.scorer, score.least or 0)
                    for score in scores
                    for span in score.spans
                    if span.piece == piece.source.key
                ]
                if read_all and not bare and len(found[piece]) < cache.maxsize:
                    cache[keys[piece]] = found[piece]
            if any(score.error for score in bare):
                break
        rulings, new, flagged = [], list[tuple[Finding, Span]](), dict[str, str]()
        for piece in (piece for piece in task.pieces if found.get(piece)):
            origins = {finding: self.spans.origin(piece, *finding[:2]) for finding in found[piece]}
            flagged |= {piece.text(f.start, f.end): f.category for f in origins}
            if piece.source.repeats_request:
                piece.first_sights.update(
                    f
                    for f in origins
                    if self.history.is_first_sight(configured, piece.text(*f[:2]))
                )
            rulings.append(on_findings(task.rules, piece, origins))
            if piece.source.repeats_request:
                origins = {f: origin for f, origin in origins.items() if f in piece.first_sights}
            if origins:
                new += [
                    (f, self.spans.span(piece, *f[:2], origin)) for f, origin in origins.items()
                ]
            if self.time_slice.spend(_SCORE_COST * len(origins)):
                yield Stop.PAUSE
        located = [configured.stamp(score) for score in group_spans(new)]
        clean = [] if located or others else [configured.stamp(Score(value=0.0))]
        summary = Ruling(Decision(scores=located, flagged=flagged))
        yield combined(*rulings, summary, on_scores(task.rules, others + clean))

    def _scores(self, task: Task, reply: Reply, wait: bool) -> Scoring[Sequence[Score]]:
        if task.configured.slow:
            return (yield from self._run_slow(task, reply, wait))
        return (yield from self._run_fast(task, task.configured, reply))

    def _run_fast(
        self, task: Task, configured: ConfiguredScorer, reply: Reply
    ) -> Scoring[Sequence[Score]]:
        if self.unread and configured.scorer.reads_prompt:
            return [_failed(configured, self.unread)]
        scores: Sequence[Score]
        if not (stalls := may_stall(configured, reply)):
            scores = run_fast(configured, reply)
            if self.time_slice.spend(sum(len(piece.text) for piece in reply.pieces)):
                yield Stop.PAUSE
        elif task.guards or self.has_room():
            scores = yield from self._ask(ScoreRequest(configured, reply))
        else:
            scores = [_failed(configured, "too much is waiting for slow code")]
        return (yield from self._learn_from(task, scores, reply, may_quote=stalls))

    def _learn_from(
        self, task: Task, scores: Sequence[Score], reply: Reply, may_quote: bool
    ) -> Scoring[Sequence[Score]]:
        """Note what scores on unmasked text flagged, and make them fit to store."""
        failed = any(score.error for score in scores)
        unmaskable = failed and any(rule.edits for rule in task.rules)
        if (flagged := flagged_in(scores, reply)) or unmaskable:
            yield Ruling(Decision(flagged=flagged, unmaskable=unmaskable))
        located = []
        for score in scores:
            safe = self.masker.score(score) if may_quote else score
            located.append(safe if task.by_turn else self.spans.locate(safe, task.pieces))
            if self.time_slice.spend(_SCORE_COST):
                yield Stop.PAUSE
        return located

    def _run_slow(self, task: Task, reply: Reply, wait: bool) -> Scoring[Sequence[Score]]:
        """A slow scorer's scores. There are none yet if its job is not waited for."""
        configured, scorer = task.configured, task.configured.slow
        assert scorer
        if not (reply.pieces or reply.refused):
            return ()
        for part, text in scorer.early_parts(reply):
            reply.known[part.name] = tuple((yield from self._run_fast(task, part, text)))
        if (early := scorer.early_verdict(reply)) is not None:
            return [configured.stamp(score) for score in early]
        if self.unread and not scorer.raw:
            return [_failed(configured, f"it cannot be masked, because {self.unread}")]
        job = yield from self._job(task, reply)
        if not wait:
            self.jobs.append(job)
            return ()
        seconds = max((rule.wait or 0 for rule in task.rules if rule.guards), default=0)
        scores = yield from self._ask(ScoreRequest(configured, job.reply, job, seconds))
        if scorer.raw:
            return (yield from self._learn_from(task, scores, job.reply, may_quote=True))
        return list(map(self.masker.score, scores))

    def _job(self, task: Task, reply: Reply) -> Scoring[Job]:
        configured, scorer = task.configured, task.configured.slow
        assert scorer
        job_id = f"{self.event_id}-{self.direction}-{self._job_count}"
        self._job_count += 1
        if scorer.raw:
            sent = replace(
                reply.first(JOB_CHARS),
                conversation=Conversation(newest_turns(reply.conversation)),
                flagged=dict(self.masker.flagged),
            )
        else:
            scans = [piece.prior_scan() for piece in task.pieces]
            sent = yield from self.masker.reply(reply, JOB_CHARS, scans)
        yield Ruling(Decision(queued=set(task.rules)))
        if sum(piece.length for piece in task.pieces) > JOB_CHARS:
            note = f"{configured.name} saw only the first {JOB_CHARS:,} characters"
            yield Ruling(Decision(notes=[note]))
            if any(rule.action != "log" for rule in task.rules):
                yield on_scores(task.rules, [_failed(configured, note)])
        return Job(
            id=job_id,
            direction=self.direction,
            event_id=self.event_id,
            queue=scorer.queue,
            scorer=configured.name,
            spec=configured.spec if scorer.portable else {"type": configured.spec.get("type")},
            fingerprint=configured.fingerprint,
            reply=sent,
            raw=scorer.raw,
            triggers=tuple(rule.trigger for rule in task.rules),
        )

    def _ask(self, request: ScoreRequest) -> Scoring[Sequence[Score]]:
        self._answers[request] = None
        yield request
        while (scores := self._answers[request]) is None:
            yield Stop.INPUT
        del self._answers[request]
        return scores


def _key(piece: PieceBuffer) -> bytes:
    return key_of(piece.text(), f"{piece.source.channel}{piece.source.tool!r}")


def _batches(pieces: list[PieceBuffer]) -> Iterator[list[PieceBuffer]]:
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        if (size := size + piece.length) >= _BATCH_CHARS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _failed(configured: ConfiguredScorer, why: str) -> Score:
    return configured.stamp(Score(value=None, error=why))


def newest_turns(conversation: Conversation) -> tuple[Turn, ...]:
    """The system prompt, and as many of the newest other turns as fit in a job."""
    kept, room = [], JOB_CHARS
    for turn in reversed(conversation.turns):
        if turn.role == "system":
            kept.append(Turn("system", turn.text[:JOB_CHARS]))
        elif room > 0:
            kept.append(Turn(turn.role, turn.text[-room:]))
            room -= len(turn.text)
    return tuple(reversed(kept))
