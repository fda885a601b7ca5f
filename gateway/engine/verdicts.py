"""The scores that need the whole text, once it has ended.

Tasks run side by side. Text waits only for those that guard it, and the rest finish afterwards.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from gateway.core.event import Job
from gateway.core.reply import Reply
from gateway.core.score import Direction, Score
from gateway.engine.audit import job_reply
from gateway.engine.events import ScoreRequest, Step, Stop, Work
from gateway.engine.masking import Masker
from gateway.engine.scanning import Examiner
from gateway.engine.scoring import conclude_spans
from gateway.engine.tasks import Task, tasks
from gateway.scorers.base import ConfiguredScorer, SlowScorer
from gateway.scorers.running import may_stall, run_fast

_SCORE_COST = 500


class Verdicts:
    def __init__(
        self,
        examiner: Examiner,
        maskers: Sequence[ConfiguredScorer],
        steps: deque[Step],
        event_id: str,
        direction: Direction = "response",
        has_room: Callable[[], bool] = lambda: True,
    ) -> None:
        """`has_room` says whether the exchange may be kept for a scorer that only logs."""
        self._has_room = has_room
        self.examiner = examiner
        self.masker = Masker(maskers, examiner.conversation, examiner.decision.learnt)
        self.direction = direction
        self.tasks: list[Task] = []
        self.jobs: list[Job] = []
        """For the background."""
        self._decision, self._steps = examiner.decision, steps
        self._event_id = event_id
        self._running: dict[Task, Work[None]] = {}
        self._slow: list[Task] = []
        self._begun = False
        self._job_count = 0

    @property
    def complete(self) -> bool:
        """Every fast scorer has answered."""
        return not self._running

    def begin(self, refused: set[int]) -> Work[None]:
        """Run the fast scorers, as far as that takes no waiting. Harmless when repeated."""
        if self._begun:
            return
        self._begun = True
        yield from conclude_spans(self.examiner)
        self.tasks = tasks(self.examiner, refused, self.direction)
        for task in self.tasks:
            self._apply(task, list(task.unread_files()))
            if isinstance(task.configured.scorer, SlowScorer):
                self._slow.append(task)
            else:
                self._running[task] = self._fast(task)
        yield from self.until(lambda: True)

    def needed(self) -> Work[None]:
        """Wait for the verdicts that text is being held for, or for a block."""
        decision, guards = self._decision, [task for task in self._slow if task.guards]
        if guards:  # What the fast scorers flag has to be masked in the jobs.
            yield from self.until(lambda: decision.blocked)
        if not decision.blocked:
            self._start_slow(guards, consult=True)
            yield from self.until(
                lambda: decision.blocked or not any(task.guards for task in self._running)
            )

    def finish(self, consult: bool = False) -> Work[None]:
        """Wait for the rest. Slow scorers go into `jobs`, unless they are to be consulted now."""
        # First, so that what the fast scorers flag is masked in the jobs.
        yield from self.until(lambda: self.complete)
        self._start_slow(self._slow, consult)
        yield from self.until(lambda: self.complete)

    def until(self, enough: Callable[[], bool]) -> Work[None]:
        while self._running:
            for task, work in list(self._running.items()):
                while (stop := next(work, Stop.DONE)) is Stop.PAUSE:
                    yield stop
                if stop is Stop.DONE:
                    del self._running[task]
            if self.complete or enough():
                return
            yield Stop.PAUSE if any(map(_answered, self._running)) else Stop.INPUT

    def _start_slow(self, chosen: list[Task], consult: bool) -> None:
        self._running |= {task: self._slowly(task, consult) for task in chosen}
        self._slow = [task for task in self._slow if task not in chosen]

    def _fast(self, task: Task) -> Work[None]:
        self._apply(task, (yield from self._run_fast(task, task.configured, task.reply())))

    def _run_fast(
        self, task: Task, configured: ConfiguredScorer, reply: Reply
    ) -> Work[list[Score]]:
        if (unread := self.examiner.unread_request) and configured.scorer.reads_prompt:
            return [configured.stamp(Score(value=None, error=unread))]
        if not may_stall(configured, reply):
            scores = run_fast(configured, reply)
            if self.examiner.spend(sum(len(piece.text) for piece in reply.pieces)):
                yield Stop.PAUSE
        elif task.guards or self._has_room():
            scores = yield from self._send(task, ScoreRequest(configured, reply))
        else:
            scores = [
                configured.stamp(Score(value=None, error="too much is waiting for slow code"))
            ]
        return (
            yield from self._digest(task, scores, reply, own_words=may_stall(configured, reply))
        )

    def _digest(
        self, task: Task, scores: list[Score], reply: Reply, own_words: bool
    ) -> Work[list[Score]]:
        """For scores on unmasked text. With `own_words`, they may quote it."""
        self.masker.learn(scores, reply)
        if any(score.error for score in scores):
            self.masker.learnt.blind |= any(rule.action == "redact" for rule in task.rules)
        digested = []
        for score in scores:
            digested.append(task.locate(self.masker.score(score) if own_words else score))
            if self.examiner.spend(_SCORE_COST):
                yield Stop.PAUSE
        return digested

    def _slowly(self, task: Task, consult: bool) -> Work[None]:
        configured, reply = task.configured, task.reply()
        scorer = configured.scorer
        assert isinstance(scorer, SlowScorer)
        if not (reply.pieces or reply.refused):
            return
        for part, text in scorer.early_parts(reply):
            reply.known[part.name] = tuple((yield from self._run_fast(task, part, text)))
        if (early := scorer.early_verdict(reply)) is not None:
            scores = [configured.stamp(score) for score in early]
        elif (unread := self.examiner.unread_request) and not scorer.raw:
            scores = [
                configured.stamp(Score(value=None, error=f"it cannot be masked, because {unread}"))
            ]
        else:
            job = yield from self._job(task, scorer, reply)
            self._decision.queued.update(task.rules)
            if not consult:
                self.jobs.append(job)
                return
            wait = max((rule.wait or 0 for rule in task.rules if rule.guards), default=0)
            scores = yield from self._send(task, ScoreRequest(configured, job.reply, job, wait))
            if scorer.raw:
                scores = yield from self._digest(task, scores, job.reply, own_words=True)
            else:  # Its offsets are into the masked text.
                scores = list(map(self.masker.score, scores))
        self._apply(task, scores)

    def _job(self, task: Task, scorer: SlowScorer, reply: Reply) -> Work[Job]:
        configured = task.configured
        self._job_count += 1
        job_id = f"{self._event_id}-{self.direction}-{self._job_count - 1}"
        sent, left_out = yield from job_reply(task, reply, self.masker, scorer.raw)
        if left_out:
            self._decision.notes[left_out] = None
            if any(rule.action != "log" for rule in task.rules):
                self._apply(task, [configured.stamp(Score(value=None, error=left_out))])
        return Job(
            id=job_id,
            direction=self.direction,
            event_id=self._event_id,
            queue=scorer.queue,
            scorer=configured.name,
            spec=configured.spec if scorer.portable else {"type": configured.spec.get("type")},
            fingerprint=configured.fingerprint,
            reply=sent,
            raw=scorer.raw,
            triggers=tuple(rule.trigger for rule in task.rules),
        )

    def _send(self, task: Task, errand: ScoreRequest) -> Work[list[Score]]:
        self._steps.append(errand)
        task.errand = errand
        while errand.scores is None:
            yield Stop.INPUT
        task.errand = None
        return errand.scores

    def _apply(self, task: Task, scores: list[Score]) -> None:
        if self.direction != "response":
            scores = [replace(score, direction=self.direction) for score in scores]
        task.apply(scores)


def _answered(task: Task) -> bool:
    """An answer can come while another task pauses, and nothing else would wake the engine."""
    return task.errand is not None and task.errand.scores is not None
