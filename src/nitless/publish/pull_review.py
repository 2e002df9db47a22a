"""Handle a pull request: fetch it, call `review_change`, and post the result. Each step can be repeated."""

import asyncio
import logging
from contextlib import suppress

from msgspec.structs import replace

from nitless.config.settings import Settings
from nitless.core.errors import Forbidden, ForgeError, GitError, NotFound
from nitless.core.events import Topic
from nitless.core.finding import Severity
from nitless.core.gate import Gate, decide
from nitless.core.history import ReviewHistory
from nitless.core.pulls import CheckOutcome, Pull
from nitless.core.reason import Reason
from nitless.core.report import Report, Usage
from nitless.llm.budget import Budget
from nitless.llm.endpoint import choose_endpoint
from nitless.policy.triggers import same_commit
from nitless.publish import writes
from nitless.publish.anchors import place
from nitless.publish.check import PAUSED, check_outcome, filtered_outcome, stopped_outcome
from nitless.publish.comments import author as written_by
from nitless.publish.concurrent_runs import ConcurrentPublisher, merge_concurrent_run, store_spend
from nitless.publish.history import PullRecord, read_record, shows_new_markers
from nitless.publish.intent import Discussion
from nitless.publish.last_run import last_outcome, with_earlier_broken_checks, with_last_run, with_lost_findings
from nitless.publish.marker_formats import StatusState
from nitless.publish.markers import Markers
from nitless.publish.plan import ReviewOutcome
from nitless.publish.publisher import Publisher, PublishResult
from nitless.publish.pull_budget import PullBudget
from nitless.publish.pull_reader import PullReader
from nitless.publish.requests import ReviewRequest, answer_to, as_focused, setup_id
from nitless.publish.sanitise import prose
from nitless.publish.shared_head import sibling_failure, siblings_of
from nitless.publish.target_check import set_target_check
from nitless.review.findings.incremental import patch_id
from nitless.review.input import ReviewInput
from nitless.review.pipeline import limit_budget, review_change
from nitless.review.repo_settings import BrokenSettings
from nitless.review.verdict import verdict, with_verdict

log = logging.getLogger(__name__)

SUPERSEDED = Report(status="skipped", reason=Reason("superseded", "a newer commit arrived"))


class PullReview(PullReader):
    """The review of one head of a pull request.

    `run` takes all steps. The service takes them one by one, and saves in between: `open_check`, `record`, `examine`,
    `deliver`.
    """

    _budget: PullBudget | None = None  # Set by `run`. The service has its database instead.

    async def open_check(self) -> str | None:
        try:
            return await self.forge.open_check(self.pull.ref.repo, self.pull.head)
        except (Forbidden, NotFound) as error:
            log.info("No check is shown: %s", error)
            return None

    async def close_check(self, check: str | None, outcome: CheckOutcome) -> None:
        if check is not None:
            await self.forge.close_check(self.pull.ref.repo, check, outcome)

    async def examine(
        self, record: PullRecord, budget: Budget | None = None, request: ReviewRequest | None = None
    ) -> ReviewOutcome:
        """Fetch and review the head, posting no result. The limit of `budget` is set from the settings.

        `request` is None unless a person asked. Only then is a paused pull request reviewed.
        """
        discussion, record = record.discussion, replace(record, discussion=Discussion())  # The outcome may be stored.
        try:
            review = await self.fetch(record.history)
        except (GitError, BrokenSettings) as error:
            report = replace(record.history.standing("failed", Reason.plain(str(error))), head=self.pull.head)
            return ReviewOutcome(
                report=replace(report, verdict=verdict(report, self._operator, may_approve=False)), record=record
            )
        settings, author = review.settings, self.pull.author.login
        if record.state.paused_by and not request:
            report = replace(record.history.standing("skipped", PAUSED), head=self.pull.head)
            return ReviewOutcome(report=report, record=record, fail_on=settings.fail_on)
        may_approve = await self._may_approve(settings)
        review = replace(
            await self.with_intent(review, discussion),
            spent=record.spent,
            may_approve=may_approve and not record.has_author_closed(author, settings.block_on, settings.fail_on),
        )
        report, setup = await self._review(review, record.state, request, limit_budget(budget or Budget(0), review))
        report = with_lost_findings(report, record)
        if settings.checks and not self._runtime.run_checks:
            report = with_earlier_broken_checks(report, record.state, self.pull)
        placements = {
            f.fingerprint: place(f, review.change.files, ranges=self.forge.capabilities.ranges) for f in report.findings
        }
        return ReviewOutcome(
            report=report,
            record=replace(record, state=replace(record.state, setup=setup)),
            answer=answer_to(request, report, record.history) if request else "",
            placements={name: placement for name, placement in placements.items() if placement},
            posts_verdict=settings.verdicts,
            block_on=settings.block_on,
            fail_on=settings.fail_on,
            inline_severity=settings.inline_severity,
            may_approve=may_approve
            and not settings.wants_no_model
            and (self._runtime.run_checks or not settings.checks),
        )

    async def answer(self, text: str, name: str, by: str = "no model") -> None:
        """Replies to a command, once for each `name`."""
        if text:
            topic = Topic(repo=self.pull.ref.repo, number=self.pull.ref.number, is_pull=True)
            await writes.post_answer(self.forge, topic, text, name=name, keys=self._keys, by=by)

    async def deliver(self, outcome: ReviewOutcome, check: str | None, *, resumed: bool = False) -> PublishResult:
        """Pass `resumed` if an earlier try may have posted some of this outcome."""
        return (await self._deliver(outcome, check, resumed=resumed))[1]

    async def announce(self, reason: Reason, check: str | None, record: PullRecord | None = None) -> Gate:
        """Say in the status comment why there is no review for now, and close `check`."""
        await self._read_settings()
        record, fail_on = record or await self.record(), self._fail_on
        report = record.history.standing("skipped", reason)
        # With unreadable settings, `fail_on` is unknown, so `/nitless:accept` must not be able to pass the check.
        if self._settings_error:
            report, fail_on = record.history.standing("failed", Reason.plain(self._settings_error)), None
        outcome = ReviewOutcome(report=replace(report, head=self.pull.head), record=record, fail_on=fail_on)
        publisher = self.publisher_of(outcome, record)
        await publisher.publish()
        await self.close_shared_check(check, check_outcome(outcome.report, publisher.checked), fail_on)
        return publisher.checked.gate

    async def skip(self, reason: Reason) -> Gate:
        """Sets the check of a pull request that a filter leaves out. Under `fail_on` its code counts as unread."""
        state = (await self.record()).state
        checked = state.checked
        if state.paused_by and not (checked and checked.covers(self.pull)):
            return await self.announce(PAUSED, await self.open_check())
        if checked and checked.covers(self.pull) and (state.paused_by or checked.fail_on or checked.gate == "blocked"):
            return checked.gate  # Someone has asked for a review of this head, or has accepted it.
        if await self.fail_on():
            return await self.announce(reason, await self.open_check())
        await self.close_shared_check(await self.open_check(), filtered_outcome(reason), None)
        return "passed"

    async def refresh(self, record: PullRecord | None = None) -> Gate | None:
        """Updates the check, the verdict and the status comment from the findings as they stand now, with no model.

        Pass a `record` with a changed `state` to store that too. Returns None, and writes nothing, if no run has
        reported on this head.
        """
        record = await self._upgraded(record or await self.record())
        checked, last = record.state.checked, record.state.last
        if not (checked and last and checked.covers(self.pull)):
            return None
        outcome = last_outcome(record, checked, last, self.pull.author.login)
        if outcome.report.verdict == "approve":
            outcome = replace(outcome, report=await self._confirm_approval(outcome.report))
        publisher = self.publisher_of(outcome, record)
        await publisher.refresh()
        shown = check_outcome(outcome.report, publisher.checked)
        await self.close_shared_check(await self.open_check(), shown, outcome.fail_on)
        return publisher.checked.gate

    async def record_spend(self, usage: Usage, run: str) -> None:
        """A run that posts no review still has a cost, which counts once for each `run`."""
        if usage.charged:
            await store_spend(usage, run, self.publisher_of, self.record)

    async def run(self, request: ReviewRequest | None = None) -> tuple[ReviewOutcome, PublishResult | ForgeError]:
        """Takes all steps. If posting fails, the error is returned with the outcome, so the review is not lost."""
        check = await self.open_check()
        stopped = CheckOutcome("failure", "The review failed")
        try:
            record = await self.record()
            budget = self._budget = PullBudget(self.forge, self.pull, self.markers, record, self.record_spend)
            async with budget.settling():
                outcome = replace(await self.examine(record, budget, request), run=budget.run)
                budget.reviews = outcome.spend.runs
                try:
                    if budget.forge_error and not budget.attempts:  # A failure, and not a review that met its cap.
                        raise budget.forge_error
                    outcome, delivered = await self._deliver(outcome, check)
                except ForgeError as error:
                    stopped = CheckOutcome("failure", "The review could not be posted", prose(str(error)))
                    return outcome, error
                budget.is_posted = not delivered.superseded
            check = None
            return outcome, delivered
        except asyncio.CancelledError:
            stopped = stopped_outcome("The review was cancelled", self._fail_on)
            raise
        finally:
            with suppress(ForgeError):  # Do not hide the first error.
                if check is not None:
                    stopped = await self.keep_broken_check(stopped)
                await self.close_shared_check(check, stopped, self._fail_on if self._has_settings else None)

    async def keep_broken_check(self, stopped: CheckOutcome) -> CheckOutcome:
        """The outcome of a stopped review, as a failure if this head is known to break a check."""
        if stopped.conclusion == "failure" or not (await self.record()).state.breaks_a_check(self.pull):
            return stopped
        return CheckOutcome("failure", f"A check fails with this change. {stopped.title}", stopped.details)

    async def _review(
        self, review: ReviewInput, state: StatusState, request: ReviewRequest | None, budget: Budget
    ) -> tuple[Report, str]:
        """The report, and the `setup_id` to store. The stored id changes only if the whole change was read again."""
        endpoint, history = choose_endpoint(review.settings, self._runtime.env), review.history
        setup = await asyncio.to_thread(setup_id, review, endpoint.model if endpoint else None)
        if request and (request.full or request.focus or setup != state.setup):
            description = replace(review.change.description, focus=request.focus)
            change = replace(review.change, description=description)
            review = replace(review, change=change, history=replace(history, reviewed=None))
        report = await review_change(review, self._runtime, budget)
        if request and request.focus:
            return as_focused(report, review, history), state.setup
        has_read_all = report.patch and (self._runtime.full or not review.history.reviewed)
        return report, setup if has_read_all else state.setup

    async def _may_approve(self, settings: Settings) -> bool:
        return settings.auto_approve and self.pull.author.login.lower() != (await self.forge.me()).login.lower()

    async def _upgraded(self, record: PullRecord) -> PullRecord:
        """Release 0.1.0 stored no target branch and no result of `checks`. So its review counts only for the same
        patch, and where no checks are set."""
        reviewed = record.state.reviewed
        if record.state.checked or not (record.status and reviewed and same_commit(reviewed.head, self.pull.head)):
            return record
        try:
            review = await self.fetch(ReviewHistory())
        except (GitError, BrokenSettings):
            return record
        settings = review.settings
        if settings.checks or patch_id(review.change) != reviewed.patch:
            return record
        may_approve = await self._may_approve(settings) and not settings.wants_no_model
        return with_last_run(record, self.pull, settings, may_approve=may_approve)

    async def _confirm_approval(self, report: Report) -> Report:
        """An approval also depends on today's settings and on merge conflicts, so the commits are fetched."""
        try:
            review = await self.fetch(ReviewHistory())
        except (GitError, BrokenSettings):
            return replace(report, verdict="comment")
        report = await with_verdict(report, review, may_approve=True)
        return replace(report, notices=tuple(dict.fromkeys(report.notices)))

    async def _deliver(
        self, outcome: ReviewOutcome, check: str | None, *, resumed: bool = False
    ) -> tuple[ReviewOutcome, PublishResult]:
        """The outcome comes back with whatever another run found meanwhile."""
        record = outcome.record
        # Without `fail_on`, closing the check needs the list of refs anyway, and that saves reading the pull request.
        is_confirmed = check and not outcome.fail_on and self._head_refs and await self._head_refs.confirm_head()
        now = None if is_confirmed else await self.forge.pull(self.pull.ref)
        if now and self._is_superseded(now):
            if not self._budget:
                await self.record_spend(outcome.report.usage, outcome.run)
            stopped = stopped_outcome("Superseded by a newer commit", outcome.fail_on)
            await self.close_shared_check(check, stopped, outcome.fail_on)
            return outcome, PublishResult(superseded=True, gate=decide(SUPERSEDED, outcome.fail_on))
        self._runtime.progress("Posting the review")
        # Another run may have finished while we reviewed. If there was no status comment, that run added one, so the
        # number of comments changed. If there was one, the run only edited it, so we must look.
        expected = self.pull.comment_count
        if expected is not None and self._budget and self._budget.comment:
            expected += 1
        may_have_changed = record.status or record.reserved or not now or now.comment_count != expected
        listed = await self.forge.comments(self.pull.ref) if may_have_changed and not resumed else None
        if resumed or (listed and shows_new_markers(record.signatures, listed)):
            (outcome, record), listed = merge_concurrent_run(outcome, await self.record()), None
        publisher = ConcurrentPublisher(outcome, record, self.publisher_of, self.record)
        delivered = await publisher.publish(listed)
        outcome, checked = publisher.outcome, publisher.outcome.checked(self.pull, publisher.record)
        held_by = await self.close_shared_check(check, check_outcome(outcome.report, checked), outcome.fail_on)
        # Our passing check may just have overwritten another run's failing one, so look again.
        if outcome.fail_on and checked.gate == "passed":
            await publisher.merge_other_runs()
            outcome, checked = publisher.outcome, publisher.outcome.checked(self.pull, publisher.record)
            if checked.gate != "passed":
                await self.close_shared_check(check, check_outcome(outcome.report, checked), outcome.fail_on)
        report = outcome.report
        await self.answer(
            outcome.answer, f"review {outcome.run}", written_by(report) if report.usage.calls else "no model"
        )
        return outcome, replace(delivered, gate=checked.gate, held_by=held_by)

    async def close_shared_check(self, check: str | None, own: CheckOutcome, fail_on: Severity | None) -> str | None:
        """Closes the check. If another pull request with this head makes it fail, returns that failure's title."""

        async def read(other: Pull) -> PullRecord:
            markers = Markers(self._keys, other.ref, html=self.forge.capabilities.html)
            return await read_record(self.forge, other.ref, markers, self.authorship)

        is_shared = own.conclusion != "failure" and (fail_on or (check and await self._may_share_head()))
        siblings = await siblings_of(self.forge, self.pull) if is_shared else []
        worse = await sibling_failure(self.pull, siblings, fail_on, read)
        await self.close_check(check, worse or own)
        # Our passing check may have overwritten the failure of a sibling's review that just ended, so look again.
        if not worse and (worse := await sibling_failure(self.pull, siblings, fail_on, read)):
            await self.close_check(check, worse)
        if check and fail_on:
            # A sibling for another target never sets this status, so it could not lift a failure that it caused.
            target = self.pull.base_branch
            same_target = [other for other in siblings if worse and other.base_branch == target]
            shown = await sibling_failure(self.pull, same_target, fail_on, read) or own
            await set_target_check(self.forge, self.pull.ref.repo, self.pull.head, target, shown)
        return worse.title if worse else None

    async def _may_share_head(self) -> bool:
        return self._head_refs is None or await self._head_refs.may_be_shared()

    def publisher_of(self, outcome: ReviewOutcome, record: PullRecord) -> Publisher:
        spare_comment = self._budget.give_to_status if self._budget else lambda: None
        return Publisher(self.forge, self.pull, self.markers, outcome, record, self._runtime.on_posted, spare_comment)

    def _is_superseded(self, now: Pull) -> bool:
        return not now.head.startswith(self.pull.head)
