"""Review one head of a pull request. Each stage is saved, so a later round starts where this one stopped."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import ClassVar

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from nitless.core.errors import Forbidden, ForgeError, GitError, NitlessError, NotFound, describe_error
from nitless.core.events import Topic
from nitless.core.finding import Severity
from nitless.core.pulls import CheckOutcome, Pull
from nitless.core.reason import Reason, decode_reason, encode_reason
from nitless.core.report import Usage
from nitless.policy.triggers import CLOSED, MODE_OFF, OUT_OF_SCOPE, RepoConfig, same_commit
from nitless.publish.check import stopped_outcome
from nitless.publish.history import PullRecord
from nitless.publish.plan import ReviewOutcome
from nitless.publish.pull_review import PullReview
from nitless.publish.sanitise import prose
from nitless.service.events.notices import PostNotice
from nitless.service.job import Job, is_transient, partition_of
from nitless.service.reviews import stats
from nitless.service.runtime import metrics
from nitless.service.runtime.cancellation import JobCancelled, checking
from nitless.service.runtime.metering import DailyCapReached, SpendMeter, caps_of
from nitless.service.state import Service
from nitless.store import checkpoints, reviews, spend
from nitless.store.database import after_commit
from nitless.store.reviews import ReviewRow, ReviewState

log = logging.getLogger(__name__)

SUPERSEDED = Reason("superseded", "A newer commit overtook this review.")
LONGEST_WAIT_DAYS = 7
FETCH_TRIES = 10  # About nine minutes.
MAY_REACH_CAP = Reason("daily_cap", "Other reviews may use up today's cap.")
_CAP_REACHED = "Today's {} is used up. The review waits until 00:00 UTC, or until the cap is raised."
_CAP_TOO_LOW = "One model call may cost more than {}. The review waits until that cap is raised."
_OUTCOME, _FETCH_FAILURES = "outcome", "fetch failures"
_OPENING = "opening"  # In place of a handle: the forge may show a check whose handle we never learnt.


class ReviewJob(Job, frozen=True, kw_only=True, tag="review"):
    queue: ClassVar[str] = "reviews"
    review_id: int

    @classmethod
    def of(cls, review: ReviewRow, occasion: str = "") -> "ReviewJob":
        """Give an `occasion` to wake a review that waits. A spare job finds it ended, and does nothing."""
        name = f"{review.key}-{occasion}" if occasion else review.key
        return cls(name=name, lane=str(review.ref), review_id=review.id)

    async def run(self, service: Service) -> None:
        review = await service.store.read(reviews.get, self.review_id)
        if review and review.is_active:
            await _Round(service, review, await service.rules(review.ref.repo)).run()

    async def give_up(self, service: Service, why: str) -> None:
        def fail(db: sa.Connection) -> None:
            review = reviews.get(db, self.review_id)
            if review and review.is_active:
                finish_review(db, service, review, "failed", Reason.plain(why))
                service.queue.put(db, ShowFailure(name=f"{review.key}-failed", lane=self.lane, review_id=review.id))

        await service.store.write(fail)


class ShowFailure(Job, frozen=True, kw_only=True, tag="show_failure"):
    """A job of its own, so that a check is still closed when the forge is what failed."""

    queue: ClassVar[str] = ReviewJob.queue
    review_id: int

    async def run(self, service: Service) -> None:
        review = await service.store.read(reviews.get, self.review_id)
        if review is None or await service.store.read(reviews.is_repeated, review):
            return
        if review.check_handle is None and not (await service.rules(review.ref.repo)).policy.post:
            return
        try:
            await _close_check(
                service, review, CheckOutcome("failure", "The review failed", prose(str(review.reason or "")))
            )
        except (Forbidden, NotFound):  # We may not show checks here.
            topic = Topic(repo=review.ref.repo, number=review.number, is_pull=True)
            text = f"The review failed. {review.reason}"
            await service.enqueue(
                PostNotice(name=f"{self.name}-comment", lane=partition_of(topic), topic=topic, text=text)
            )


def cancel_review(db: sa.Connection, service: Service, review: ReviewRow, reason: Reason) -> None:
    """A review that has begun closes its check before it ends."""
    if not reviews.update(db, review.id, reason=reason):  # This also holds the row, so it cannot begin meanwhile.
        return
    if (now := reviews.get(db, review.id)) and now.state == "queued":
        finish_review(db, service, review, _stopped_state(reason), reason)
    else:
        checkpoints.ask_to_stop(db, review.key, reason)
        service.queue.put(db, ReviewJob.of(review, "stop"))


def cancel(db: sa.Connection, service: Service, review: ReviewRow, by: str) -> None:
    cancel_review(db, service, review, Reason("cancelled", f"Cancelled in the web app by {by}."))


def cancellation(db: sa.Connection, review: ReviewRow) -> Reason | None:
    """The reason, if a person cancelled this review, whether or not it has ended yet."""
    reason = checkpoints.asked_to_stop(db, [review.key]).get(review.key) or review.reason
    return reason if reason and reason.code == "cancelled" else None


def finish_review(
    db: sa.Connection, service: Service, review: ReviewRow, state: ReviewState, reason: Reason | None
) -> None:
    usd = sum(attempt.charged for attempt in spend.settle_lost(db, review.key))
    checkpoints.clear(db, review.key)
    if not reviews.update(db, review.id, state=state, reason=reason, usd=usd, finished_at=time.time()):
        return

    def tell() -> None:
        seconds, repo = time.time() - review.created_at, metrics.label(review.ref.repo)
        service.metrics.reviews.labels(repo, state).inc()
        if state in ("complete", "partial"):
            service.metrics.review_seconds.labels(repo).observe(seconds)
        facts = {"pull": review.url, "head": review.head[:10], "state": state, "reason": reason and str(reason)}
        log.info("review ended", extra={**facts, "usd": round(usd, 4), "seconds": round(seconds, 1)})

    after_commit(db, tell)


class _Round:
    def __init__(self, service: Service, review: ReviewRow, rules: RepoConfig) -> None:
        self._service, self._store, self._review, self._rules = service, service.store, review, rules
        self._forge, self._posts = service.forge(review.site), rules.policy.post
        self._cancellable = checking(self._forge, self._raise_if_cancelled)
        self._flow: PullReview | None = None
        self._is_ending = False

    async def run(self) -> None:
        try:
            try:
                await self._review_and_post()
            except DailyCapReached as reached:
                await self._wait_for_cap(reached)
        except JobCancelled as stopped:
            await self._end_early(stopped.reason)
        except (NitlessError, OSError) as error:
            if is_transient(error):
                await self._update(state="waiting", reason=Reason.plain(describe_error(error)))
            raise
        finally:
            if not self._service.settings.retain_code:
                await asyncio.to_thread(self._service.caches.drop, self._review.ref.repo)

    async def _review_and_post(self) -> None:
        service, review = self._service, self._review
        await self._check_still_wanted()
        if not await self._update(state="running", reason=None, needs_usd=None):
            return
        caps = caps_of(service.settings, self._rules)
        meter = SpendMeter(self._store, service.vault, service.metrics, review.key, review.ref.repo, caps)
        await meter.resume()
        outcome = _saved_outcome(meter)
        resumed = outcome is not None
        if outcome is None:
            outcome = await meter.run(service.stops.guard(review.key, self._examine(meter)))
            await self._save(outcome, meter)
        state: ReviewState = outcome.report.status
        await service.stops.check(review.key)
        if self._posts:
            flow = await self._connected()
            await service.liveness.confirm()
            if (await flow.deliver(outcome, self._review.check_handle, resumed=resumed)).superseded:
                state = "superseded"
        reason = SUPERSEDED if state == "superseded" else outcome.report.reason
        if cancelled := await self._store.write(self._end_unless_cancelled, state, reason):
            raise JobCancelled(cancelled)

    def _end_unless_cancelled(self, db: sa.Connection, state: ReviewState, reason: Reason | None) -> Reason | None:
        """A Cancel that came during the last write must still take the green check back."""
        reviews.update(db, self._review.id, needs_usd=None)  # This holds the row, as `stop` does.
        if not (cancelled := cancellation(db, self._review)):
            finish_review(db, self._service, self._review, state, reason)
        return cancelled

    async def _raise_if_cancelled(self) -> None:
        """Only a person's Cancel stops a review halfway through posting. After a push or a merge it finishes."""
        if not self._is_ending and (reason := await self._store.read(cancellation, self._review)):
            raise JobCancelled(reason)

    async def _check_still_wanted(self) -> None:
        review, rules = self._review, self._rules
        await self._service.stops.check(review.key)
        if not rules.in_scope or rules.policy.mode == "off":
            raise JobCancelled(MODE_OFF if rules.in_scope else OUT_OF_SCOPE)
        if time.time() - review.created_at > LONGEST_WAIT_DAYS * spend.DAY:
            raise JobCancelled(
                Reason("waited_too_long", f"The review could not start for {LONGEST_WAIT_DAYS} days. Ask again.")
            )

    async def _examine(self, meter: SpendMeter) -> ReviewOutcome:
        async with self._service.gate.slot(self._review.ref.repo) as release_slot:
            runtime = replace(self._service.host(self._rules), new_model=meter.new_model, release_slot=release_slot)
            pull = await self._pull()
            flow = self._flow = PullReview(self._cancellable, pull, runtime, self._secret)
            if self._posts and self._review.check_handle in (None, _OPENING):
                await self._keep_check(_OPENING)
                await self._keep_check(await flow.open_check())
            with self._service.caches.using(pull.ref.repo):
                return await flow.examine(await self._with_all_spend(await flow.record()), meter)

    async def _with_all_spend(self, record: PullRecord) -> PullRecord:
        """The status comment lacks what was cancelled or never posted, and any writer can delete it."""
        spent = await self._store.read(reviews.spent_on, self._review.ref)
        return replace(record, ledger=replace(record.ledger, charged=max(record.ledger.charged, spent)))

    async def _connected(self) -> PullReview:
        host = self._service.host(self._rules)
        return self._flow or PullReview(self._cancellable, await self._pull(), host, self._secret)

    async def _pull(self) -> Pull:
        """Only the head that was admitted is reviewed."""
        try:
            pull = await self._forge.pull(self._review.ref)
        except NotFound as error:
            raise JobCancelled(Reason("pull_request_gone", str(error))) from error
        if not same_commit(pull.head, self._review.head):
            raise JobCancelled(SUPERSEDED)
        if not pull.is_open:
            raise JobCancelled(CLOSED)
        return pull

    async def _save(self, outcome: ReviewOutcome, meter: SpendMeter) -> None:
        review, report = self._review, outcome.report
        if report.status == "failed" and report.base is None:  # The fetch failed, which often passes.
            failures = int(meter.saved.get(_FETCH_FAILURES, b"0")) + 1
            if failures < FETCH_TRIES:
                await self._store.write(checkpoints.save, review.key, _FETCH_FAILURES, b"%d" % failures)
                raise GitError(str(report.reason))

        def save(db: sa.Connection) -> None:
            checkpoints.save(db, review.key, _OUTCOME, msgspec.json.encode(outcome, enc_hook=encode_reason))
            reviews.save_report(db, review.id, report, with_code=self._service.settings.retain_code)
            stats.record_dismissed(db, review.ref, outcome.record, report.model)
            reviews.update(db, review.id, model=report.model, findings=len(report.findings), fixed=len(report.fixed))

        await self._store.write(save)

    async def _wait_for_cap(self, reached: DailyCapReached) -> None:
        """`waiting.py` wakes it. While only calls in flight are in the way, there is nothing to announce yet."""
        is_spent = reached.tally.is_spent(reached.needs_usd)
        spent = _CAP_TOO_LOW if reached.needs_usd > reached.tally.cap else _CAP_REACHED
        if self._rules.settings.base_url and self._rules.settings.input_price is None:
            spent += " For a free local model, set input_price = 0."
        reason = Reason("daily_cap", spent.format(reached.tally.setting)) if is_spent else MAY_REACH_CAP
        if is_spent and reason != self._review.reason:
            log.warning("review waits for a daily cap", extra={"pull": self._review.url, "cap": reached.tally.setting})
        if is_spent and self._posts:
            await self._announce(reason)
        await self._update(state="waiting", reason=reason, needs_usd=reached.needs_usd)

    async def _announce(self, reason: Reason) -> None:
        """Under `fail_on` the check fails meanwhile, and the review opens a new one when it goes on."""
        flow = await self._connected()
        if await flow.fail_on():
            await flow.announce(reason, self._review.check_handle)
            await self._keep_check(None)
        elif reason != self._review.reason:
            await flow.announce(reason, None)

    async def _fail_on(self) -> Severity | None:
        """It counts as set if the repository's settings are out of reach."""
        service, ref = self._service, self._review.ref
        with suppress(Forbidden, NotFound), service.caches.using(ref.repo):
            host = service.host(self._rules)
            return await (self._flow or PullReview(self._forge, await self._forge.pull(ref), host)).fail_on()
        return "low"

    async def _end_early(self, reason: Reason) -> None:
        review, state = self._review, _stopped_state(reason)
        self._is_ending = True
        usage = Usage.of(await self._store.write(spend.settle_lost, review.key))
        try:
            if state == "superseded" and usage.charged and self._posts:
                await self._record_spend(usage)
            if review.check_handle:
                outcome = stopped_outcome(reason.message, await self._fail_on())
                await _close_check(self._service, review, outcome)
        except ForgeError as error:
            if is_transient(error):
                raise
        await self._store.write(finish_review, self._service, review, state, reason)

    async def _record_spend(self, usage: Usage) -> None:
        """Or else a run of pushes could pass `max_pr_cost_usd` unseen."""
        pull = await self._forge.pull(self._review.ref)
        flow = PullReview(self._forge, pull, self._service.host(self._rules), self._secret)
        await flow.record_spend(usage, self._review.key)

    async def _update(self, **values: object) -> bool:
        return await self._store.write(reviews.update, self._review.id, **values)

    async def _keep_check(self, handle: str | None) -> None:
        self._review = replace(self._review, check_handle=handle)
        await self._update(check_handle=handle)

    @property
    def _secret(self) -> str | None:
        return self._service.marker_secret(self._review.site)


async def _close_check(service: Service, review: ReviewRow, outcome: CheckOutcome) -> None:
    """With no handle, a new check is made. A forge shows only the newest."""
    forge, repo, handle = service.forge(review.site), review.ref.repo, review.check_handle
    if handle is None or handle == _OPENING:
        handle = await forge.open_check(repo, review.head)
    await forge.close_check(repo, handle, outcome)


def _saved_outcome(meter: SpendMeter) -> ReviewOutcome | None:
    """One that an older nitless saved is made again, from the saved replies."""
    with suppress(KeyError, msgspec.ValidationError):
        return msgspec.json.decode(meter.saved[_OUTCOME], type=ReviewOutcome, dec_hook=decode_reason)
    return None


def _stopped_state(reason: Reason) -> ReviewState:
    return "superseded" if reason.code == SUPERSEDED.code else "cancelled"
