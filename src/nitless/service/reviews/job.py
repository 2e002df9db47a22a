"""Review one head of a pull request. Each stage is saved, so that a retry starts where the last run stopped."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import ClassVar

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from nitless.core.errors import Forbidden, ForgeError, GitError, NitlessError, NotFound, describe_error
from nitless.core.events import Topic
from nitless.core.finding import Severity
from nitless.core.pulls import CheckOutcome, Pull
from nitless.core.reason import Reason, decode_reason, encode_reason
from nitless.core.report import Report, Usage
from nitless.forges.protocols import Forge
from nitless.policy.triggers import CLOSED, MODE_OFF, OUT_OF_SCOPE, RepoConfig, same_commit
from nitless.publish.check import stopped_outcome
from nitless.publish.history import PullRecord
from nitless.publish.plan import ReviewOutcome
from nitless.publish.pull_review import PullReview
from nitless.publish.requests import ReviewRequest
from nitless.publish.sanitise import prose
from nitless.review.runtime import Runtime
from nitless.service.job import Job, is_transient, partition_of
from nitless.service.notices import PostNotice
from nitless.service.reviews.stats import read_findings_later
from nitless.service.runtime.cancellation import JobCancelled, checking
from nitless.service.runtime.metering import DailyCapReached, SpendMeter, caps_of
from nitless.service.runtime.metrics import Metrics, label
from nitless.service.runtime.queue import Queue
from nitless.service.state import Service
from nitless.store import checkpoints, findings, reviews, spend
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
OPENING = "opening"  # Stored while a check is being opened: after a crash it may exist, with an unknown handle.


class ReviewJob(Job, frozen=True, kw_only=True, tag="review"):
    """The queued job for one review."""

    queue: ClassVar[str] = "reviews"
    review_id: int

    @classmethod
    def of(cls, review: ReviewRow, suffix: str = "") -> "ReviewJob":
        """A `suffix` makes it a new job, to wake a waiting review. It does nothing if the review has ended."""
        name = f"{review.key}-{suffix}" if suffix else review.key
        return cls(name=name, lane=str(review.ref), review_id=review.id)

    async def run(self, service: Service) -> None:
        review = await service.store.read(reviews.get, self.review_id)
        if review and review.is_active:
            await _ReviewRun(service, review, await service.repo_config(review.ref.repo)).run()

    async def give_up(self, service: Service, why: str) -> None:
        def fail(db: sa.Connection) -> None:
            review = reviews.get(db, self.review_id)
            if review and review.is_active:
                finish_review(db, service.metrics, review, "failed", Reason.plain(why))
                service.queue.put(db, ShowFailure(name=f"{review.key}-failed", lane=self.lane, review_id=review.id))

        await service.store.write(fail)


class ShowFailure(Job, frozen=True, kw_only=True, tag="show_failure"):
    """Closes a failed review's check. It is a separate job so that it is retried if the forge was what failed."""

    queue: ClassVar[str] = ReviewJob.queue
    review_id: int

    async def run(self, service: Service) -> None:
        review = await service.store.read(reviews.get, self.review_id)
        if review is None or await service.store.read(reviews.is_repeated, review):
            return
        await read_findings_later(service, review.ref, review.key)  # It may have posted some findings before it failed.
        if review.check_handle is None and not (await service.repo_config(review.ref.repo)).policy.post:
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


def cancel_review(db: sa.Connection, queue: Queue, metrics: Metrics, review: ReviewRow, reason: Reason) -> None:
    """Cancels a review. One that has begun or has a check is asked to stop, so that it closes the check first."""
    if not reviews.update(db, review.id, reason=reason):  # This also locks the row, so it cannot begin meanwhile.
        return
    if (now := reviews.get(db, review.id)) and now.state == "queued" and not now.check_handle:
        finish_review(db, metrics, review, _stopped_state(reason), reason)
    else:
        checkpoints.ask_to_stop(db, review.key, reason)
        queue.put(db, ReviewJob.of(review, "stop"))


def cancellation(db: sa.Connection, review: ReviewRow) -> Reason | None:
    """The reason, if a person cancelled this review, whether or not it has ended yet."""
    reason = checkpoints.asked_to_stop(db, [review.key]).get(review.key) or review.reason
    return reason if reason and reason.code == "cancelled" else None


def finish_review(
    db: sa.Connection, metrics: Metrics, review: ReviewRow, state: ReviewState, reason: Reason | None
) -> None:
    usd = sum(attempt.charged for attempt in spend.settle_lost(db, review.key))
    checkpoints.clear(db, review.key)
    if not reviews.update(db, review.id, state=state, reason=reason, usd=usd, finished_at=time.time()):
        return

    def report() -> None:
        seconds, repo = time.time() - review.created_at, label(review.ref.repo)
        metrics.reviews.labels(repo, state).inc()
        if state in ("complete", "partial"):
            metrics.review_seconds.labels(repo).observe(seconds)
        fields = {"pull": review.url, "head": review.head[:10], "state": state, "reason": reason and str(reason)}
        log.info("review ended", extra={**fields, "usd": round(usd, 4), "seconds": round(seconds, 1)})

    after_commit(db, report)


class _ReviewRun:
    """One run of a `ReviewJob`: `PullReview`'s steps, with saving, cancellation and the daily caps around them."""

    def __init__(self, service: Service, review: ReviewRow, repo_config: RepoConfig) -> None:
        self._service, self._store, self._review, self._repo_config = service, service.store, review, repo_config
        self._forge, self._posts = service.forge(review.site), repo_config.policy.post
        self._cancellable_forge = checking(self._forge, self._raise_if_cancelled)
        self._pull_review: PullReview | None = None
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
        caps = caps_of(service.settings, self._repo_config)
        meter = SpendMeter(self._store, service.vault, service.metrics, review.key, review.ref.repo, caps)
        await meter.resume()
        outcome = _saved_outcome(meter)
        resumed = outcome is not None
        if outcome is None:
            outcome = await meter.run(service.cancellations.guard(review.key, self._examine(meter)))
            await self._save(outcome, meter)
        state: ReviewState = outcome.report.status
        await service.cancellations.check(review.key)
        if self._posts:
            pull_review = await self._current_pull_review()
            await service.heartbeats.confirm()
            if (await pull_review.deliver(outcome, self._review.check_handle, resumed=resumed)).superseded:
                state = "superseded"
        if cancelled := await self._store.write(self._end_unless_cancelled, state, outcome.report):
            raise JobCancelled(cancelled)

    def _end_unless_cancelled(self, db: sa.Connection, state: ReviewState, report: Report) -> Reason | None:
        """Ends the review, unless it was cancelled during its last write: its passing check must then be withdrawn."""
        reviews.update(db, self._review.id, needs_usd=None)  # This locks the row, as `cancel_review` does.
        if self._posts and state != "superseded":
            findings.note_checks(db, self._review.ref, report)
        if not (cancelled := cancellation(db, self._review)):
            reason = SUPERSEDED if state == "superseded" else report.reason
            finish_review(db, self._service.metrics, self._review, state, reason)
        return cancelled

    async def _raise_if_cancelled(self) -> None:
        """Only a person's Cancel stops a review halfway through posting.

        After a push or a merge, it finishes posting.
        """
        if not self._is_ending and (reason := await self._store.read(cancellation, self._review)):
            raise JobCancelled(reason)

    async def _check_still_wanted(self) -> None:
        review, repo_config = self._review, self._repo_config
        await self._service.cancellations.check(review.key)
        if not repo_config.in_scope or repo_config.policy.mode == "off":
            raise JobCancelled(MODE_OFF if repo_config.in_scope else OUT_OF_SCOPE)
        if time.time() - review.created_at > LONGEST_WAIT_DAYS * spend.DAY:
            raise JobCancelled(
                Reason("waited_too_long", f"The review could not start for {LONGEST_WAIT_DAYS} days. Ask again.")
            )

    async def _examine(self, meter: SpendMeter) -> ReviewOutcome:
        async with self._expecting_fetch(), self._service.fetch_limiter.slot(self._review.ref.repo) as release_slot:
            runtime = replace(
                self._service.runtime(self._repo_config), new_model=meter.new_model, release_slot=release_slot
            )
            pull = self._service.caches.pulls.take(self._review.event_id) or await self._pull()
            pull_review = self._pull_review = self._new_pull_review(self._cancellable_forge, pull, runtime)
            if self._posts and self._review.check_handle in (None, OPENING):
                await self._save_check_handle(OPENING)
                await self._save_check_handle(await pull_review.open_check())
            with self._service.caches.using(pull.ref.repo):
                record = await pull_review.record()
                record, request = await self._store.read(lambda db: (self._with_known(db, record), self._request(db)))
                return await pull_review.examine(record, meter, request)

    @asynccontextmanager
    async def _expecting_fetch(self) -> AsyncIterator[None]:
        """Registers this review's commits while it waits for a slot, so that another review's fetch may bring them."""
        with ExitStack() as stack:
            if pull := self._service.caches.pulls.peek(self._review.event_id):
                with suppress(ForgeError, GitError):  # This review's own fetch will report the error.
                    source = await self._forge.source(pull)
                    stack.enter_context(self._service.caches.of(pull.ref.repo).expecting(pull, source))
            yield

    def _request(self, db: sa.Connection) -> ReviewRequest | None:
        """What a person asked for, if anyone did.

        The row is read again: they may have asked after the review started.
        """
        row = reviews.get(db, self._review.id)
        return ReviewRequest(bool(row.is_full), row.focus or "") if row and row.requested_by else None

    def _with_known(self, db: sa.Connection, record: PullRecord) -> PullRecord:
        """Adds the findings and the cost that our database knows of.

        Any writer can delete the status comment, and it lacks the cost of runs that were cancelled or never posted.
        """
        if not (record.state.reviewed or record.is_unverified):
            known = findings.of_pull(db, self._review.ref)
            posted = [each for each in known.values() if each.state in ("open", "dismissed")]
            record = record.expecting(each.fingerprint for each in posted if not each.is_whole_check)
        return record.with_ledger(reviews.spent_on(db, self._review.ref))

    async def _current_pull_review(self) -> PullReview:
        return self._pull_review or self._new_pull_review(self._cancellable_forge, await self._pull())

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
        if report.status == "failed" and report.base is None:  # The fetch failed, which is often temporary.
            failures = int(meter.saved.get(_FETCH_FAILURES, b"0")) + 1
            if failures < FETCH_TRIES:
                await self._store.write(checkpoints.save, review.key, _FETCH_FAILURES, b"%d" % failures)
                raise GitError(str(report.reason))

        def save(db: sa.Connection) -> None:
            checkpoints.save(db, review.key, _OUTCOME, msgspec.json.encode(outcome, enc_hook=encode_reason))
            reviews.save_report(db, review.id, report, with_code=self._service.settings.retain_code)
            findings.note_posted(db, review.ref, outcome.record.history.posted)
            new = findings.add(db, review.ref, review.id, report.findings)
            reviews.update(db, review.id, model=_reviewing_model(report), findings=new)

        await self._store.write(save)

    async def _wait_for_cap(self, reached: DailyCapReached) -> None:
        """Waits until `cap_wakeup.py` wakes it. Posts nothing if only other jobs' reservations fill the daily cap."""
        is_spent = reached.tally.is_spent(reached.needs_usd)
        spent = _CAP_TOO_LOW if reached.needs_usd > reached.tally.cap else _CAP_REACHED
        if self._repo_config.settings.base_url and self._repo_config.settings.input_price is None:
            spent += " For a free local model, set input_price = 0."
        reason = Reason("daily_cap", spent.format(reached.tally.setting)) if is_spent else MAY_REACH_CAP
        if is_spent and reason != self._review.reason:
            log.warning("review waits for a daily cap", extra={"pull": self._review.url, "cap": reached.tally.setting})
        if is_spent and self._posts:
            await self._announce(reason)
        await self._update(state="waiting", reason=reason, needs_usd=reached.needs_usd)

    async def _announce(self, reason: Reason) -> None:
        """Says why the review waits. Under `fail_on` the check fails meanwhile, and a new one opens when it resumes."""
        pull_review = await self._current_pull_review()
        if await pull_review.fail_on():
            await pull_review.announce(reason, self._review.check_handle)
            await self._save_check_handle(None)
        elif reason != self._review.reason:
            await pull_review.announce(reason, None)

    async def _fail_on(self) -> Severity | None:
        """The strictest value if the repository's settings cannot be read."""
        service, ref = self._service, self._review.ref
        with suppress(Forbidden, NotFound), service.caches.using(ref.repo):
            return await (
                self._pull_review or self._new_pull_review(self._forge, await self._forge.pull(ref))
            ).fail_on()
        return "low"

    async def _end_early(self, reason: Reason) -> None:
        review, state = self._review, _stopped_state(reason)
        self._is_ending = True
        usage = Usage.of(await self._store.write(spend.settle_lost, review.key))
        try:
            if state == "superseded" and usage.charged and self._posts:  # It still counts toward `max_pr_cost_usd`.
                await self._new_pull_review(self._forge, await self._forge.pull(review.ref)).record_spend(
                    usage, review.key
                )
            if review.check_handle:
                outcome = stopped_outcome(reason.message, await self._fail_on())
                await self._close_stopped_check(outcome)
        except ForgeError as error:
            if is_transient(error):
                raise
        await self._store.write(finish_review, self._service.metrics, review, state, reason)
        if state == "cancelled":  # It may have posted some findings before that.
            await read_findings_later(self._service, review.ref, review.key)

    async def _close_stopped_check(self, outcome: CheckOutcome) -> None:
        """Closes the check of a stopped review.

        It still fails if this head breaks a check or another pull request's does.
        """
        review = self._review
        if outcome.conclusion != "failure":
            with suppress(Forbidden, NotFound):
                pull = replace(await self._forge.pull(review.ref), head=review.head)
                pull_review = self._new_pull_review(self._forge, pull)
                outcome = await pull_review.keep_broken_check(outcome)
                if review.check_handle != OPENING:
                    await pull_review.close_shared_check(review.check_handle, outcome, None)
                    return
        await _close_check(self._service, review, outcome)

    async def _update(self, **values: object) -> bool:
        return await self._store.write(reviews.update, self._review.id, **values)

    async def _save_check_handle(self, handle: str | None) -> None:
        self._review = replace(self._review, check_handle=handle)
        await self._update(check_handle=handle)

    def _new_pull_review(self, forge: Forge, pull: Pull, runtime: Runtime | None = None) -> PullReview:
        secret = self._service.marker_secret(self._review.site)
        return PullReview(forge, pull, runtime or self._service.runtime(self._repo_config), secret)


async def _close_check(service: Service, review: ReviewRow, outcome: CheckOutcome) -> None:
    """With no handle, a new check is made. A forge shows only the newest."""
    forge, repo, handle = service.forge(review.site), review.ref.repo, review.check_handle
    if handle is None or handle == OPENING:
        handle = await forge.open_check(repo, review.head)
    await forge.close_check(repo, handle, outcome)


def _saved_outcome(meter: SpendMeter) -> ReviewOutcome | None:
    """None if there is none, or if its format is outdated. The saved replies then rebuild it for free."""
    with suppress(KeyError, msgspec.ValidationError):
        return msgspec.json.decode(meter.saved[_OUTCOME], type=ReviewOutcome, dec_hook=decode_reason)
    return None


def _reviewing_model(report: Report) -> str | None:
    """The model that answered, which may be the fallback. If none did, the one that was asked first."""
    asked = [attempt for attempt in report.usage.without_price_checks if not attempt.purpose.startswith("screening")]
    answered = [attempt for attempt in asked if attempt.result == "ok"]
    return next((attempt.model for attempt in answered or asked), None)


def _stopped_state(reason: Reason) -> ReviewState:
    return "superseded" if reason.code == SUPERSEDED.code else "cancelled"
