"""Run a session's prompts one at a time and in order, and report each turn's result once."""

import asyncio
import functools
import logging
import time
from typing import ClassVar

import sqlalchemy as sa
from msgspec.structs import replace

from nitless.agent.state import SessionStorage, TurnResult
from nitless.agent.turn import Turn, TurnDeps, abort_turn, start_turn
from nitless.agent.turn_comment import turn_text
from nitless.config.chat import has_chat
from nitless.config.sessions import SessionSettings
from nitless.core.errors import ForgeError, OverBudget, RateLimited, UnknownModel, UsageError, describe_error
from nitless.core.reason import Reason
from nitless.core.report import Usage
from nitless.core.sessions import Session, SessionNotice, TurnEnded
from nitless.git.signing import SigningKey
from nitless.llm.budget import Budget
from nitless.policy.autofix import budget_exhausted, budget_left
from nitless.policy.triggers import RepoConfig
from nitless.publish.dismissals import is_withdrawal
from nitless.publish.writes import post_reply_once
from nitless.service.job import Job, is_transient, partition_of
from nitless.service.notices import PostNotice
from nitless.service.oauth_tokens import forge_as
from nitless.service.runtime import metrics
from nitless.service.runtime.cancellation import JobCancelled
from nitless.service.runtime.metering import DailyCapReached, SpendMeter, caps_of
from nitless.service.sessions import signing_key
from nitless.service.sessions.withdrawal import WithdrawFinding
from nitless.service.state import Service
from nitless.store import checkpoints, session_log, session_prompts, session_work, sessions, spend
from nitless.store.database import after_commit
from nitless.store.session_prompts import QueuedPrompt
from nitless.store.session_work import TakenOver

log = logging.getLogger(__name__)

OPERATOR_MUST_LOOK = "nitless cannot work on this now. Its operator must take a look."
CAP_REACHED = "Today's `{}` is used up. Ask again after 00:00 UTC, or once the operator has raised it."
GAVE_UP = "This turn could not be finished. {} Any work that was saved is kept: mention me to go on."
TRIES = 3  # After a transient failure. Few, since someone is waiting for the answer.


def turn_key(turn: int) -> str:
    return f"turn-{turn}"


class RunTurn(Job, frozen=True, kw_only=True, tag="turn"):
    """The job for one turn. It first runs any earlier unfinished turn, since a postponed job frees its partition."""

    queue: ClassVar[str] = "turns"
    session_id: int
    turn: int

    @classmethod
    def of(cls, session_id: int, turn: int) -> "RunTurn":
        return cls(name=turn_key(turn), lane=f"session-{session_id}", session_id=session_id, turn=turn)

    async def run(self, service: Service) -> None:
        while started := await service.store.write(self._start_next):
            session, queued = started
            runner = _TurnRunner(service, await service.repo_config(session.repo), session, queued)
            try:
                await runner.run(may_retry=self.failures + 1 < TRIES)
            except TakenOver:
                return

    async def give_up(self, service: Service, why: str) -> None:
        while started := await service.store.write(self._start_next):
            may_post = (await service.repo_config(started[0].repo)).policy.post
            await service.store.write(_give_up_turn, service, *started, why, may_post=may_post)

    def _start_next(self, db: sa.Connection) -> tuple[Session, QueuedPrompt] | None:
        session = sessions.get(db, self.session_id, lock=True)
        queued = next(iter(session_prompts.unfinished(db, self.session_id)), None)
        if not session or not queued or queued.turn > self.turn:
            return None
        session_prompts.start(db, queued.turn)
        return session, queued


def _give_up_turn(
    db: sa.Connection, service: Service, session: Session, queued: QueuedPrompt, why: str, *, may_post: bool
) -> None:
    """The comment is a job of its own, since the forge or the session's saved state may be why the turn failed."""
    if may_post and (topic := queued.prompt.topic or session.pull or session.topic):
        name, text = f"{turn_key(queued.turn)}-failed-{session.created_at}", GAVE_UP.format(why)
        service.queue.put(db, PostNotice(name=name, lane=partition_of(topic), topic=topic, text=text))
    session_work.clear_output(db, session.id)
    finish_turn(db, service.metrics, TurnEnded(turn=queued.turn, outcome="failed", notes=(why,)))


def spent_so_far(db: sa.Connection, session: Session) -> float:
    """The session's cost, including the running turn's calls, which are added to `session.usd` only when it ends."""
    charges, turns = spend.charges.c, session_prompts.unfinished(db, session.id)
    running = sa.select(sa.func.sum(charges.usd)).where(charges.is_settled)
    return session.usd + ((db.scalar(running.where(charges.job == turn_key(turns[0].turn))) or 0) if turns else 0)


def finish_turn(db: sa.Connection, registry: metrics.Metrics, ended: TurnEnded) -> None:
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

    def record() -> None:
        registry.turns.labels(metrics.label(session.repo), ended.outcome).inc()
        facts = {"session": session.id, "turn": ended.turn, "outcome": ended.outcome, "seconds": ended.seconds}
        log.info("turn ended", extra={**facts, "usd": round(usage.charged, 4), "repository": str(session.repo)})

    after_commit(db, record)


def idle_if_done(db: sa.Connection, session_id: int) -> None:
    if sessions.locked(db, session_id).state == "working" and not session_prompts.unfinished(db, session_id):
        sessions.change(db, session_id, state="idle")


def _cannot_pay_another_step(budget: Budget) -> bool:
    """The next step costs at least as much as the last, since the history grows."""
    last = budget.attempts[-1] if budget.attempts else None
    return last is not None and last.result == "ok" and budget.remaining < last.charged


class _TurnRunner:
    def __init__(self, service: Service, repo_config: RepoConfig, session: Session, queued: QueuedPrompt) -> None:
        self._service, self._repo_config, self._settings = service, repo_config, repo_config.of(SessionSettings)
        self._storage, self._queued, self._key = (
            SessionStorage(service.store, service.vault, session),
            queued,
            turn_key(queued.turn),
        )
        self._forge = service.forge(session.repo.site)

    async def run(self, may_retry: bool) -> None:
        result = await start_turn(self._storage, self._queued.turn) or await self._run_or_abort(may_retry)
        await self._report(result)

    async def _run_or_abort(self, may_retry: bool) -> TurnResult:
        storage = self._storage
        try:
            return await self._run()
        except JobCancelled as stopped:
            return await abort_turn(storage, "stopped", str(stopped))
        except DailyCapReached as reached:
            return await abort_turn(storage, "refused", CAP_REACHED.format(reached.tally.setting))
        except UnknownModel as error:
            return await abort_turn(storage, "refused", str(error))
        except OverBudget:
            await storage.save(outgrown_usd=self._settings.session_budget_usd)
            return await abort_turn(storage, "failed", budget_exhausted(self._settings).message)
        except Exception as error:
            if isinstance(error, TakenOver | RateLimited) or (may_retry and is_transient(error)):
                raise
            return await abort_turn(storage, "failed", describe_error(error))

    async def _run(self) -> TurnResult:
        service, session, repo_config = self._service, self._storage.session, self._repo_config
        await service.cancellations.check(self._key)
        if not (repo_config.policy.sessions and repo_config.policy.post):
            raise JobCancelled(Reason.plain("The operator has turned sessions off."))
        if not (repo_config.in_scope or self._queued.prompt.kind == "automation"):
            raise JobCancelled(Reason.plain("The operator has taken this repository out of scope."))
        meter = SpendMeter(
            service.store,
            service.vault,
            service.metrics,
            self._key,
            session.repo,
            caps_of(service.settings, repo_config),
        )
        meter.limit_usd, meter.setting = budget_left(session, self._settings) or 0, "session_budget_usd"
        await meter.resume()
        deps = TurnDeps(
            forge=self._forge,
            runtime=replace(service.runtime(repo_config), new_model=meter.new_model),
            settings=self._settings,
            budget=meter,
            is_trigger_user=service.access(session.repo, repo_config).is_trigger_user,
            signing_key=self._signing_key,
            forge_as=functools.partial(forge_as, service, session.repo.site),
            raise_if_stopped=functools.partial(service.cancellations.check, self._key),
        )
        try:
            with service.caches.using(session.repo):
                async with Turn(deps, self._storage, self._queued.prompt) as turn:
                    try:
                        await meter.run(service.cancellations.guard(self._key, turn.work()))
                    except DailyCapReached as reached:
                        if not await turn.skip_review(f"today's {reached.tally.setting} is used up"):
                            raise
                    await service.heartbeats.confirm()
                    return await turn.hand_over()
        finally:
            await meter.flush()
            if _cannot_pay_another_step(meter):
                await self._storage.save(outgrown_usd=self._settings.session_budget_usd)
            if not service.settings.retain_code:
                await asyncio.to_thread(service.caches.trim)

    async def _report(self, result: TurnResult) -> None:
        url = await self._post_comment(result)
        # The patch was not posted and is no longer in the checkout, so keep it in the log.
        if result.attachment and not url:
            await self._storage.log(SessionNotice(result.attachment))
        prompt = self._queued.prompt
        if url and prompt.topic and prompt.thread and not prompt.is_unattended and is_withdrawal(result.message):
            ref, thread = prompt.topic.pull, prompt.thread.first_comment_id
            name = f"{self._key}-withdraw"
            await self._service.enqueue(
                WithdrawFinding(name=name, lane=str(ref), ref=ref, thread=thread, login=prompt.speaker.login)
            )
        ended = TurnEnded(
            turn=self._queued.turn,
            outcome=result.outcome,
            message=result.message,
            notes=tuple(filter(None, [result.push_note, *result.notes])),
            url=url,
            seconds=round(time.time() - result.started_at, 1),
        )
        await self._service.store.write(finish_turn, self._service.metrics, ended)

    async def _post_comment(self, result: TurnResult) -> str:
        """Return the comment's URL, or "" if none was posted."""
        session, prompt, name = self._storage.session, self._queued.prompt, self._comment_name(result)
        if result.outcome == "refused":  # The reason is the operator's business, so it is not posted.
            is_silent = has_chat(self._repo_config.values) or prompt.is_unattended
            result = TurnResult(notes=[] if is_silent else [OPERATOR_MUST_LOOK])
        elif not (prompt.is_unattended or result.message or result.notes or result.opened or result.attachment):
            result = TurnResult(notes=[result.push_note or "The agent ended its turn without a message."])
        topic, text = prompt.topic or session.pull or session.topic, turn_text(result, session.model or "", self._forge)
        if not (topic and text and self._repo_config.policy.post):
            return ""
        await self._service.heartbeats.confirm()
        thread = prompt.thread.first_comment_id if prompt.thread else None
        try:
            return (await post_reply_once(self._forge, topic, text, name=name, keys=[name], thread=thread)).url
        except ForgeError as error:
            if is_transient(error):
                raise
            await self._storage.log(SessionNotice(f"The turn's comment could not be posted. {error}", is_problem=True))
            return ""

    def _comment_name(self, result: TurnResult) -> str:
        """A comment is posted once per name. The name holds a time, since a restored database reuses turn numbers."""
        created_at, budget_note = self._storage.session.created_at, budget_exhausted(self._settings).message
        if self._queued.prompt.is_unattended and result.notes == [budget_note]:  # One comment for all such turns.
            return f"budget {self._settings.session_budget_usd} {created_at}"
        return f"{self._key} {self._queued.key} {created_at}"

    async def _signing_key(self) -> SigningKey | None:
        if not self._settings.sign_commits:
            return None
        if key := await self._service.store.read(signing_key.stored_key, self._service.vault):
            return key
        raise UsageError(
            "`sign_commits` is on, but there is no key. The operator makes one with `nitless signing-key`."
        )
