"""Run a session's prompts, one at a time and in order. However a turn ends, it says so once."""

import asyncio
import functools
import logging
import time
from typing import ClassVar

import sqlalchemy as sa
from msgspec.structs import replace

from nitless.agent import turn_comment
from nitless.agent.state import SessionStorage, TurnOutcome, TurnState
from nitless.agent.turn import Turn, TurnDeps
from nitless.config.chat import has_chat
from nitless.config.sessions import SessionSettings
from nitless.core.errors import ForgeError, OverBudget, RateLimited, UnknownModel, UsageError, describe_error
from nitless.core.report import Usage
from nitless.core.sessions import Session, SessionNotice, TurnEnded, TurnStarted
from nitless.git.signing import SigningKey
from nitless.llm.budget import Budget
from nitless.policy.autofix import budget_exhausted, budget_left
from nitless.policy.triggers import RepoConfig
from nitless.service.job import Job, is_transient
from nitless.service.oauth_tokens import forge_as
from nitless.service.runtime import metrics
from nitless.service.runtime.cancellation import JobCancelled
from nitless.service.runtime.metering import DailyCapReached, SpendMeter
from nitless.service.sessions import signing_key
from nitless.service.state import Service
from nitless.store import checkpoints, session_log, session_prompts, sessions, spend
from nitless.store.database import after_commit
from nitless.store.session_prompts import QueuedPrompt
from nitless.store.session_work import TakenOver

log = logging.getLogger(__name__)

OPERATOR_MUST_LOOK = "nitless cannot work on this now. Its operator must take a look."
CAP_SPENT = "Today's `{}` is used up. Ask again after 00:00 UTC, or once the operator has raised it."
TRIES = 3  # For a forge that fails before the work is done. Someone is waiting to hear.


def turn_key(turn: int) -> str:
    return f"turn-{turn}"


class RunTurn(Job, frozen=True, kw_only=True, tag="turn"):
    """A job that is put off frees its lane, so each job first runs any earlier turn that has not ended."""

    queue: ClassVar[str] = "turns"
    session_id: int
    turn: int

    @classmethod
    def of(cls, session_id: int, turn: int) -> "RunTurn":
        return cls(name=turn_key(turn), lane=f"session-{session_id}", session_id=session_id, turn=turn)

    async def run(self, service: Service) -> None:
        while started := await service.store.write(self._start_next):
            session, queued = started
            try:
                await _Run(service, await service.rules(session.repo), session, queued).run(self.failures + 1 < TRIES)
            except TakenOver:
                return

    async def give_up(self, service: Service, why: str) -> None:
        while started := await service.store.write(self._start_next):
            await service.store.write(
                finish_turn, service, TurnEnded(turn=started[1].turn, outcome="failed", notes=(why,))
            )

    def _start_next(self, db: sa.Connection) -> tuple[Session, QueuedPrompt] | None:
        session = sessions.get(db, self.session_id, lock=True)
        queued = next(iter(session_prompts.unfinished(db, self.session_id)), None)
        if not session or not queued or queued.turn > self.turn:
            return None
        session_prompts.start(db, queued.turn)
        return session, queued


def finish_turn(db: sa.Connection, service: Service, ended: TurnEnded) -> None:
    if (queued := session_prompts.get(db, ended.turn)) is None:
        return
    session = sessions.locked(db, queued.session_id)
    usage = Usage.of(spend.settle_lost(db, turn_key(ended.turn)))
    checkpoints.clear(db, turn_key(ended.turn))
    session_prompts.finish(db, ended.turn)
    sessions.change(db, session.id, usd=session.usd + usage.charged, reach=None)
    idle_if_done(db, session.id)
    tokens = {"prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.completion_tokens}
    cost = usage.usd if usage.calls else 0
    session_log.append(db, session.id, replace(ended, usd=cost, calls=usage.calls, **tokens))

    def tell() -> None:
        service.metrics.turns.labels(metrics.label(session.repo), ended.outcome).inc()
        facts = {"session": session.id, "turn": ended.turn, "outcome": ended.outcome, "seconds": ended.seconds}
        log.info("turn ended", extra={**facts, "usd": round(usage.charged, 4), "repository": str(session.repo)})

    after_commit(db, tell)


def idle_if_done(db: sa.Connection, session_id: int) -> None:
    if sessions.locked(db, session_id).state == "working" and not session_prompts.unfinished(db, session_id):
        sessions.change(db, session_id, state="idle")


def _cannot_pay_another_step(budget: Budget) -> bool:
    """Steps only get dearer, as the history grows."""
    last = budget.attempts[-1] if budget.attempts else None
    return last is not None and last.result == "ok" and budget.remaining < last.charged


class _Run:
    def __init__(self, service: Service, rules: RepoConfig, session: Session, queued: QueuedPrompt) -> None:
        self._service, self._rules, self._settings = service, rules, rules.of(SessionSettings)
        self._journal, self._queued, self._key = SessionStorage(service.store, session), queued, turn_key(queued.turn)
        self._forge = service.forge(session.repo.site)

    @property
    def _progress(self) -> TurnState:
        return self._journal.memory.progress

    async def run(self, may_retry: bool) -> None:
        journal, turn = self._journal, self._queued.turn
        await journal.take()
        resumed = self._progress.turn == turn
        if not resumed:
            journal.memory.progress = TurnState(turn=turn, started_at=time.time())
        if self._progress.stage != "reply":
            await journal.save(TurnStarted(turn, journal.session.model or "", resumed))
            try:
                await self._work()
            except JobCancelled as stopped:
                self._cut_short("stopped", str(stopped))
            except DailyCapReached as reached:
                self._cut_short("refused", CAP_SPENT.format(reached.tally.setting))
            except UnknownModel as error:
                self._cut_short("refused", str(error))
            except OverBudget:
                await journal.save(outgrown_usd=self._settings.session_budget_usd)
                self._cut_short("failed", budget_exhausted(self._settings).detail)
            except Exception as error:
                if isinstance(error, TakenOver | RateLimited) or (may_retry and is_transient(error)):
                    raise
                self._cut_short("failed", describe_error(error))
            self._progress.stage = "reply"
            await journal.save()
        await self._report()

    async def _work(self) -> None:
        service, session, rules = self._service, self._journal.session, self._rules
        await service.stops.check(self._key)
        if not (rules.policy.sessions and rules.policy.post):
            raise JobCancelled("The operator has turned sessions off.")
        if not (rules.in_scope or self._queued.prompt.kind == "automation"):
            raise JobCancelled("The operator has taken this repository out of scope.")
        meter = await SpendMeter.resume(service, self._key, session.repo, rules)
        budget = meter.host.new_budget(budget_left(session, self._settings) or 0)
        budget.setting = "session_budget_usd"
        kit = TurnDeps(
            forge=self._forge,
            host=replace(meter.host, new_budget=lambda _: budget),
            settings=self._settings,
            budget=budget,
            is_trigger_user=lambda login: service.is_trigger_user(session.repo, login, rules),
            signing_key=self._signing_key,
            forge_as=functools.partial(forge_as, service, session.repo.site),
            raise_if_stopped=functools.partial(service.stops.check, self._key),
        )
        try:
            with service.caches.using(session.repo):
                async with Turn(kit, self._journal, self._queued.prompt) as turn:
                    try:
                        await service.stops.guard(self._key, turn.work())
                    except DailyCapReached as reached:
                        if not await turn.skip_review(f"today's {reached.tally.setting} is used up"):
                            raise
                    await service.liveness.confirm()
                    await turn.hand_over()
        finally:
            await meter.flush()
            if _cannot_pay_another_step(budget):
                await self._journal.save(outgrown_usd=self._settings.session_budget_usd)
            if not service.settings.retain_code:
                await asyncio.to_thread(service.caches.trim)

    def _cut_short(self, outcome: TurnOutcome, why: str) -> None:
        self._progress.outcome = outcome
        self._progress.notes.append(why)
        self._journal.memory.news.append(f"Your last turn was cut short. Go on with it only if asked to. {why}")
        if self._progress.has_changed or self._progress.stage == "hand_over":
            self._progress.notes.append("The work so far is kept: mention me to go on, or say `!pr` to propose it.")

    async def _report(self) -> None:
        service, session, prompt, done = self._service, self._journal.session, self._queued.prompt, self._progress
        done.notes[:] = dict.fromkeys(done.notes)
        shown = done
        if done.outcome == "refused":  # The operator's troubles are not for the issue.
            shown = TurnState(
                notes=[] if has_chat(self._rules.values) or prompt.is_unattended else [OPERATOR_MUST_LOOK]
            )
        elif not (prompt.is_unattended or done.message or done.notes or done.opened or done.attachment):
            shown = replace(done, notes=[done.pushed or "The agent ended its turn without a message."], pushed="")
        topic, url = prompt.topic or session.pull or session.topic, ""
        text = turn_comment.turn_text(shown, session.model or "", self._forge)
        if topic and text and self._rules.policy.post:
            await service.liveness.confirm()
            thread = prompt.thread.first_comment_id if prompt.thread else None
            try:
                url = (await turn_comment.post(self._forge, topic, thread, self._comment_name(), text)).url
            except ForgeError as error:
                if is_transient(error):
                    raise
                await self._journal.log(
                    SessionNotice(f"The turn's comment could not be posted. {error}", is_problem=True)
                )
        if done.attachment and not url:  # An offered change is no longer in the checkout.
            await self._journal.log(SessionNotice(done.attachment))
        notes, seconds = tuple(filter(None, [done.pushed, *done.notes])), round(time.time() - done.started_at, 1)
        ended = TurnEnded(
            turn=done.turn, outcome=done.outcome, message=done.message, notes=notes, url=url, seconds=seconds
        )
        await service.store.write(finish_turn, service, ended)

    def _comment_name(self) -> str:
        """A comment is posted once for each name. A restored database gives out its turn numbers a second time."""
        began, spent = self._journal.session.created_at, budget_exhausted(self._settings).detail
        if self._queued.prompt.is_unattended and self._progress.notes == [spent]:
            return f"budget {self._settings.session_budget_usd} {began}"  # Each prompt still waiting ends this way.
        return f"{self._key} {self._queued.key} {began}"

    async def _signing_key(self) -> SigningKey | None:
        if not self._settings.sign_commits:
            return None
        if key := await self._service.store.read(signing_key.stored_key, self._service.vault):
            return key
        raise UsageError(
            "`sign_commits` is on, but there is no key. The operator makes one with `nitless signing-key`."
        )
