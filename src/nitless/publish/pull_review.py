"""Handle a pull request: fetch it, call `review_change`, and post the result. Each step can be repeated."""

import asyncio
import logging
import secrets
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from nitless.core.errors import Forbidden, ForgeError, GitError, NitlessError, NotFound, Rejected
from nitless.core.events import Topic
from nitless.core.finding import Severity
from nitless.core.gate import Gate, decide
from nitless.core.history import ReviewHistory
from nitless.core.pulls import CheckOutcome, Pull, PullSource
from nitless.core.reason import Reason
from nitless.core.report import Report, Usage
from nitless.forges.protocols import Forge
from nitless.git.cache import CachedRepo
from nitless.git.commit_messages import commit_messages
from nitless.llm.budget import Budget
from nitless.llm.endpoint import VENDORS, choose_endpoint
from nitless.policy.access import RepoAccess
from nitless.policy.triggers import same_commit
from nitless.publish import writes
from nitless.publish.anchors import place
from nitless.publish.check import PAUSED, check_outcome, filtered_outcome, stopped_outcome
from nitless.publish.comments import author as written_by
from nitless.publish.concurrent_runs import ConcurrentPublisher, merge_concurrent_run
from nitless.publish.description import with_section, without_section
from nitless.publish.history import PullRecord, has_new_markers, read_record
from nitless.publish.intent import Discussion, IntentReader
from nitless.publish.last_run import last_outcome, with_earlier_broken_checks
from nitless.publish.marker_formats import Checked, StatusState
from nitless.publish.markers import Markers, visible_text
from nitless.publish.plan import ReviewOutcome, new_run_id
from nitless.publish.publisher import Publisher, PublishResult
from nitless.publish.requests import ReviewRequest, answer_to, as_focused, setup_id
from nitless.publish.sanitise import line, prose
from nitless.publish.shared_head import sibling_failure, siblings_of
from nitless.review.input import ReviewInput
from nitless.review.pipeline import limit_budget, review_change, runs_code
from nitless.review.repo_settings import BrokenSettings
from nitless.review.runtime import Runtime
from nitless.review.target import read_target
from nitless.review.verdict import verdict, with_verdict

log = logging.getLogger(__name__)

_CLEANUP_SECONDS = 5  # A runner kills a cancelled job soon after asking it to stop.
_SETTINGS_SECONDS = 20
_CLOCK_SKEW_SECONDS = 2
_STATUS_DELETED = "The status comment was deleted. Say `/nitless:review` to restore it and update the check."
SUPERSEDED = Report(status="skipped", reason=Reason("superseded", "a newer commit arrived"))


class PullReview:
    """The review of one head of a pull request.

    `run` takes all steps. The service takes them one by one, and saves in between: `open_check`, `record`, `examine`,
    `deliver`. `secret`, such as the forge token, signs the markers when there is no model key.
    """

    def __init__(self, forge: Forge, pull: Pull, runtime: Runtime, secret: str | None = None) -> None:
        self.forge, self.pull, self._runtime = forge, pull, runtime
        self._operator = runtime.layers.operator
        self.access = RepoAccess(forge, pull.ref.repo, self._operator.allowed_users)
        self._access_notices: dict[str, None] = {}
        self._keys = marker_keys(runtime, secret)
        self.markers = Markers(self._keys, pull.ref, html=forge.capabilities.html)
        self._source: PullSource | None = None
        self.settings_commit = ""  # Known after `fetch`.
        self._has_settings = False
        self._settings_error: str | None = None
        self._fail_on: Severity | None = self._operator.fail_on or "low"  # The strictest, until the settings are read.

    async def open_check(self) -> str | None:
        try:
            return await self.forge.open_check(self.pull.ref.repo, self.pull.head)
        except (Forbidden, NotFound) as error:
            log.info("No check is shown: %s", error)
            return None

    async def close_check(self, check: str | None, outcome: CheckOutcome) -> None:
        if check is not None:
            await self.forge.close_check(self.pull.ref.repo, check, outcome)

    async def record(self) -> PullRecord:
        return await read_record(self.forge, self.pull.ref, self.markers, self._has_access)

    async def fetch(self, history: ReviewHistory) -> ReviewInput:
        """Fetch the commits, and the last reviewed ones if the forge still has them."""
        pull, runtime = self.pull, self._runtime
        source = self._source = await self.forge.source(pull)

        def read() -> ReviewInput:
            cache = CachedRepo(runtime.data_folder, pull.ref.repo, self._operator)
            fetched = cache.fetch_pull(pull, source)
            if history.reviewed and not runtime.full:
                for commit in (history.reviewed.head, history.reviewed.base):
                    cache.recover(source.remote, commit)
            self.settings_commit = fetched.default_tip
            commits = commit_messages(cache.repo, fetched.revisions.base, fetched.revisions.head)
            description = replace(pull.description, body=without_section(pull.body), commits=commits)
            return read_target(cache.repo, fetched.revisions, description, runtime.layers, fetched.default_tip)

        runtime.progress("Fetching the pull request")
        review = await asyncio.to_thread(read)
        self._has_settings, self._fail_on = True, review.settings.fail_on
        is_trusted = runs_code(review.settings, runtime) and await self._is_trusted(pull)
        notices = (*review.notices, *self._access_notices)
        return replace(review, history=history, name=pull.ref.repo.name, is_trusted=is_trusted, notices=notices)

    async def with_intent(self, review: ReviewInput, discussion: Discussion | None = None) -> ReviewInput:
        """Adds the linked issues, and what the author and trigger users have said."""
        if review.settings.wants_no_model:
            return review
        reader = IntentReader(self.forge, self.pull, self.access.is_trigger_user)
        description = await reader.read(review.change.description, discussion, review.history)
        change = replace(review.change, description=description)
        return replace(review, change=change, notices=(*review.notices, *reader.notices))

    async def fail_on(self) -> Severity | None:
        """For a run that ends with no review. If the repository's settings cannot be read, it counts as set."""
        if not self._operator.fail_on:
            await self._read_settings()
        return self._fail_on

    async def examine(
        self, record: PullRecord, budget: Budget | None = None, request: ReviewRequest | None = None
    ) -> ReviewOutcome:
        """Fetch and review the head, writing nothing to the forge. The limit of `budget` is set from the settings.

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
        may_approve = settings.auto_approve and author.lower() != (await self.forge.me()).login.lower()
        review = replace(
            await self.with_intent(review, discussion),
            spent=record.state.charged,
            may_approve=may_approve and not record.has_author_closed(author, settings.block_on),
        )
        report, setup = await self._review(review, record.state, request, limit_budget(budget or Budget(0), review))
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
        if self._settings_error:  # Nobody can accept this, since it is not known what fails the check.
            report, fail_on = record.history.standing("failed", Reason.plain(self._settings_error)), None
        outcome = ReviewOutcome(report=replace(report, head=self.pull.head), record=record, fail_on=fail_on)
        publisher = self._publisher(outcome, record)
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
        record = record or await self.record()
        checked = record.state.checked
        if not (checked and checked.covers(self.pull)):
            return None
        outcome = last_outcome(record, checked, self.pull.author.login)
        if outcome.report.verdict == "approve":
            outcome = replace(outcome, report=await self._confirm_approval(outcome.report))
        publisher = self._publisher(outcome, record)
        await publisher.refresh()
        shown = check_outcome(outcome.report, publisher.checked)
        await self.close_shared_check(await self.open_check(), shown, outcome.fail_on)
        return publisher.checked.gate

    async def set_paused(self, login: str) -> None:
        """Pauses automatic reviews in this person's name. An empty `login` resumes them."""
        record = await self.record()
        record = replace(record, state=replace(record.state, paused_by=login))
        if await self.refresh(record) is not None:
            return
        if login:
            await self.announce(PAUSED, await self.open_check(), record)
        else:
            await self._store_state(record, record.state)

    async def resolve(self, login: str) -> int:
        """Closes every open finding in this person's name, and returns how many there were."""
        record = await self.record()
        names = [each.fingerprint for each in record.entries if each.posted.state == "open" and each.posted.trusted]
        if names:
            resolved = record.state.resolved | dict.fromkeys(names, login)
            await self._store_state(record, replace(record.state, resolved=resolved))
            record = await self.record()
            outcome = ReviewOutcome(report=Report(status="skipped"), record=record)
            await self._publisher(outcome, record).resolve_threads()
        await self.refresh(record)
        return len(names)

    async def describe(self) -> str | None:
        """Writes the last review's summary and walkthrough into the description. Returns the reason if it cannot."""
        reviewed, capabilities = (await self.record()).state.reviewed, self.forge.capabilities
        if not (reviewed and (reviewed.summary or reviewed.walkthrough)):
            return "There is no complete review to describe this from. Say `/nitless:review full`, then ask again."
        before = (await self.forge.pull(self.pull.ref)).body  # The author may have edited it a moment ago.
        body = with_section(before, reviewed, html=capabilities.html)
        if len(body) > capabilities.max_body:
            return "The description is too long to take the walkthrough. It is in the status comment."
        try:
            if body != before:
                await self.forge.set_description(self.pull.ref, body)
        except (Forbidden, Rejected) as error:
            return f"The description could not be changed. {line(str(error))}"
        return None

    async def accept(self, login: str, commit: str, asked_at: float) -> str | None:
        """Pass the check despite this head's unread code, as `login` asks. Returns the reason if that is refused."""
        record = await self.record()
        checked = record.state.checked
        if not (record.status and checked and checked.covers(self.pull)):
            return "The latest commit has no review yet. Wait for it, or say `/nitless:review`."
        if record.state.paused_by:
            return "Reviews are paused. Say `/nitless:resume` first."
        if why := _why_not_acceptable(checked, commit, asked_at):
            return why
        await self.refresh(replace(record, state=replace(record.state, checked=checked.accept(login))))
        return None

    async def record_spend(self, usage: Usage, run: str) -> None:
        """A superseded review posts no findings, but its cost still counts, once for each `run`."""
        if usage.charged:
            record = await self.record()  # The newer commit's review may have finished first.
            outcome = ReviewOutcome(report=Report(status="skipped", usage=usage), record=record, run=run)
            await self._publisher(outcome, record).record_spend()

    async def run(self, request: ReviewRequest | None = None) -> tuple[ReviewOutcome, PublishResult | ForgeError]:
        """Takes all steps. If posting fails, the error is returned with the outcome, so the review is not lost."""
        check = await self.open_check()
        stopped = CheckOutcome("failure", "The review failed")
        try:
            outcome = await self._examine_counting_cancelled(await self.record(), request)
            try:
                outcome, delivered = await self._deliver(outcome, check)
            except ForgeError as error:
                stopped = CheckOutcome("failure", "The review could not be posted", prose(str(error)))
                return outcome, error
            check = None
            return outcome, delivered
        except asyncio.CancelledError:
            stopped = stopped_outcome("The review was cancelled", self._fail_on)
            raise
        finally:
            with suppress(ForgeError):  # Do not hide the first error.
                if check is not None:
                    stopped = await self.keep_broken_check(stopped)
                await self.close_shared_check(check, stopped, self._fail_on)

    async def keep_broken_check(self, stopped: CheckOutcome) -> CheckOutcome:
        """The outcome of a stopped review, as a failure if this head is known to break a check."""
        if stopped.conclusion == "failure" or not (await self.record()).state.breaks_a_check(self.pull):
            return stopped
        return CheckOutcome("failure", f"A check fails with this change. {stopped.title}", stopped.details)

    async def _review(
        self, review: ReviewInput, state: StatusState, request: ReviewRequest | None, budget: Budget
    ) -> tuple[Report, str]:
        """The report, and the `setup` to store. A push is not read against new rules in full, so that keeps the old."""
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

    async def _store_state(self, record: PullRecord, state: StatusState) -> None:
        """Leaves the status comment's text as it is."""
        text = visible_text(record.status.body) if record.status else _STATUS_DELETED
        await writes.put_comment(self.forge, self.pull.ref, record.status, self.markers.write("status", state, text))

    async def _confirm_approval(self, report: Report) -> Report:
        """An approval also depends on today's settings and on merge conflicts, so the commits are fetched."""
        try:
            review = await self.fetch(ReviewHistory())
        except (GitError, BrokenSettings):
            return replace(report, verdict="comment")
        report = await with_verdict(report, review, may_approve=True)
        return replace(report, notices=tuple(dict.fromkeys(report.notices)))

    async def _read_settings(self) -> None:
        if self._has_settings or self._settings_error:
            return
        try:
            await asyncio.wait_for(self.fetch(ReviewHistory()), _SETTINGS_SECONDS)
        except (NitlessError, OSError) as error:
            self._settings_error = str(error) or "the repository's settings could not be fetched in time"

    async def _examine_counting_cancelled(self, record: PullRecord, request: ReviewRequest | None) -> ReviewOutcome:
        """In CI a push cancels the review before it. Uncounted, a run of pushes would pass `max_pr_cost_usd`."""
        budget = Budget(0)
        try:
            return await self.examine(record, budget, request)
        except asyncio.CancelledError:
            usage = Usage.of(budget.attempts)
            with suppress(ForgeError, TimeoutError):
                async with asyncio.timeout(_CLEANUP_SECONDS):
                    if usage.charged and self._is_superseded(await self.forge.pull(self.pull.ref)):
                        await self.record_spend(usage, new_run_id())
            raise

    async def _deliver(
        self, outcome: ReviewOutcome, check: str | None, *, resumed: bool = False
    ) -> tuple[ReviewOutcome, PublishResult]:
        """The outcome comes back with whatever another run found meanwhile."""
        now, record = await self.forge.pull(self.pull.ref), outcome.record
        if self._is_superseded(now):
            await self.record_spend(outcome.report.usage, outcome.run)
            stopped = stopped_outcome("Superseded by a newer commit", outcome.fail_on)
            await self.close_shared_check(check, stopped, outcome.fail_on)
            return outcome, PublishResult(superseded=True, gate=decide(SUPERSEDED, outcome.fail_on))
        self._runtime.progress("Posting the review")
        # A run that has finished since has edited the status comment, or added the first.
        may_have_changed = record.status or now.comment_count != self.pull.comment_count
        if resumed or (may_have_changed and await has_new_markers(self.forge, now.ref, record.signatures)):
            outcome, record = merge_concurrent_run(outcome, await self.record())
        publisher = ConcurrentPublisher(outcome, record, self._publisher, self.record)
        delivered = await publisher.publish()
        outcome, checked = publisher.outcome, publisher.outcome.checked(self.pull, publisher.record)
        held_by = await self.close_shared_check(check, check_outcome(outcome.report, checked), outcome.fail_on)
        if outcome.fail_on and checked.gate == "passed":  # Our pass may have replaced another run's failure just now.
            await publisher.merge_other_runs()
            outcome, checked = publisher.outcome, publisher.outcome.checked(self.pull, publisher.record)
            if checked.gate != "passed":
                await self.close_check(check, check_outcome(outcome.report, checked))
        report = outcome.report
        await self.answer(
            outcome.answer, f"review {outcome.run}", written_by(report) if report.usage.calls else "no model"
        )
        return outcome, replace(delivered, gate=checked.gate, held_by=held_by)

    async def close_shared_check(self, check: str | None, own: CheckOutcome, fail_on: Severity | None) -> str | None:
        """Closes the check. If another pull request with this head makes it fail, returns that failure's title."""

        async def read(other: Pull) -> PullRecord:
            markers = Markers(self._keys, other.ref, html=self.forge.capabilities.html)
            return await read_record(self.forge, other.ref, markers, self._has_access)

        if own.conclusion == "failure" or not (fail_on or (check and await self._may_share_head())):
            await self.close_check(check, own)
            return None
        siblings = await siblings_of(self.forge, self.pull)
        worse = await sibling_failure(self.pull, siblings, fail_on, read)
        await self.close_check(check, worse or own)
        # Our pass may have replaced the failure of a review that ended just now.
        if not worse and (worse := await sibling_failure(self.pull, siblings, fail_on, read)):
            await self.close_check(check, worse)
        return worse.title if worse else None

    async def _may_share_head(self) -> bool:
        """Git is asked first, so that an ordinary review need not list all open pull requests."""
        if self._source:
            with suppress(GitError, OSError):
                cache = CachedRepo(self._runtime.data_folder, self.pull.ref.repo, self._operator)
                return await asyncio.to_thread(cache.may_share_head, self.pull, self._source)
        return True

    def _publisher(self, outcome: ReviewOutcome, record: PullRecord) -> Publisher:
        return Publisher(self.forge, self.pull, self.markers, outcome, record)

    def _is_superseded(self, now: Pull) -> bool:
        return not now.head.startswith(self.pull.head)

    async def _is_trusted(self, pull: Pull) -> bool:
        """Our own pull requests are trusted although an App has no write role: their code has run in a sandbox."""
        with suppress(Forbidden):
            if not pull.from_fork and pull.author == await self.forge.me():
                return True
        return await self._has_access(pull.author.login)

    async def _has_access(self, login: str) -> bool:
        """If the token cannot read permissions, the user counts as an outsider and the review goes on."""
        try:
            return await self.access.is_trigger_user(login)
        except Forbidden as error:
            self._access_notices[f"{login} is treated as an outsider: {error}"] = None
            return False


def _why_not_acceptable(checked: Checked, commit: str, asked_at: float) -> str | None:
    """Among other things, refuses a commit that was pushed after the user read the status comment."""
    head = checked.head[:10]
    if checked.gate == "unknown" and not checked.fail_on:
        return "The last review failed, and `fail_on` is unset or could not be read. Fix that and review again."
    if not checked.needs_acceptance:
        return "The last review of this commit did not fail the check for unread code."
    if commit and not same_commit(commit, checked.head):
        return f"The latest commit is {head}. Read its review, then say `/nitless:accept {head}`."
    if not commit and asked_at + _CLOCK_SKEW_SECONDS < checked.since:
        return f"The review of {head} came after your comment. Read it, then say `/nitless:accept {head}`."
    return None


def marker_keys(runtime: Runtime, secret: str | None) -> Sequence[str]:
    """A model key comes first, because a CI run's forge token is new each time."""
    settings = runtime.layers.operator
    candidates = [
        settings.marker_key,
        settings.api_key,
        *(runtime.env.get(vendor.key_variable) for vendor in VENDORS),
        secret,
    ]
    keys = [key.strip() for key in candidates if key and key.strip()]
    if not keys:
        return [secrets.token_hex()]
    return keys[:1] if settings.marker_key else keys
