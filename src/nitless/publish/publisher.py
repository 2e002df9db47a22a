"""Write one review to its pull request."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.errors import Forbidden, NotFound, Rejected
from nitless.core.finding import CodeLocation, Finding, Severity, rank
from nitless.core.gate import Gate
from nitless.core.history import FindingState, PostedFinding, ReviewedPatch
from nitless.core.pulls import Comment, DraftComment, DraftReview, Pull
from nitless.core.report import Verdict
from nitless.forges.protocols import Forge
from nitless.publish import writes
from nitless.publish.check import PAUSED, paused_note, unread_note
from nitless.publish.comments import (
    STUCK_BANNER,
    WITHDRAWN_BANNER,
    comments_only_text,
    finding_comment,
    fixed_banner,
    review_text,
    with_banner,
    write_up_text,
)
from nitless.publish.costs import status_body
from nitless.publish.history import FindingEntry, PullRecord, has_new_markers
from nitless.publish.markdown import MarkdownStyle, blocks
from nitless.publish.marker_formats import StatusState, StoredFinding
from nitless.publish.markers import MarkerKind, Markers, signature, visible_text
from nitless.publish.plan import MAX_STANDALONE, ReviewOutcome, WritePlan, plan_writes, review_id
from nitless.publish.status_comment import status_text
from nitless.review.runtime import OnPosted

log = logging.getLogger(__name__)

_MAX_REFUSALS = 20  # Enough to single out three bad anchors among the most that a run posts.
_FORGOTTEN = "it had more findings than the status comment can store"
_NOT_DISMISSED = "Our earlier verdict no longer holds, but the token may not dismiss it. Please dismiss it by hand."


class PublishResult(Struct, frozen=True):
    """What was posted. `held_by` is set if another pull request with the same head makes the check fail."""

    new_findings: int = 0
    review_url: str = ""
    superseded: bool = False
    gate: Gate = "unknown"
    held_by: str | None = None


class Publisher:
    """Posts one outcome. `record` is what the pull request holds now, which may be newer than the outcome's own.

    `spare_comment` may give a comment of ours to turn into the status comment, if there is none yet.
    """

    def __init__(
        self,
        forge: Forge,
        pull: Pull,
        markers: Markers,
        outcome: ReviewOutcome,
        record: PullRecord,
        on_posted: OnPosted | None,
        spare_comment: Callable[[], Comment | None] = lambda: None,
    ) -> None:
        self._forge, self._pull, self._markers, self._outcome, self._record = forge, pull, markers, outcome, record
        self._report, self._on_posted, self._spare_comment = outcome.report, on_posted, spare_comment
        self.checked = outcome.checked(pull, record)
        self._head = self._report.head or pull.head
        self._style = MarkdownStyle(forge.capabilities, self._url)
        self._urls: dict[str, str] = {}
        self._review_url = ""
        self._refusals = 0
        self._lost_comments = False
        self._signatures = list(record.signatures)

    async def publish(self, listed: Sequence[Comment] | None = None) -> PublishResult:
        """The status comment goes last: once it names this head as reviewed, everything else is in place.

        Pass the comments as `listed` if they were read just now. That saves a call if there is nothing else to write.
        """
        plan = plan_writes(self._outcome, self._record)
        refused = await self._post_review(plan)
        standalone = [*plan.standalone, *refused]
        for finding in standalone[:MAX_STANDALONE]:
            try:
                comment = await writes.post_comment(self._forge, self._pull.ref, self._comment(finding, inline=False))
                self._urls[finding.fingerprint] = comment.url
            except Rejected as error:
                log.warning("A finding goes in the status comment, because its own was refused: %s", error)
        await self._update_earlier(plan)
        for surplus in self._record.surplus:
            await writes.delete_if_possible(self._forge, self._pull.ref, surplus)
        if self._report.write_up:
            body = self._marked("write-up", self._head, write_up_text(self._report, self._style))
            await writes.put_comment(self._forge, self._pull.ref, self._record.write_up, body)
        has_written = plan.superseded or self._record.surplus or len(self._signatures) > len(self._record.signatures)
        await self._put_status(None if has_written else listed)
        already_shown = {entry.fingerprint for entry in self._record.entries if entry.posted.shown}
        new = [f for f in self._report.findings if not f.is_whole_check and f.fingerprint not in already_shown]
        return PublishResult(len(new), self._review_url)

    async def refresh(self) -> None:
        """Shows an earlier run's outcome again: the verdict if it has changed, and the status comment."""
        plan = plan_writes(self._outcome, self._record)
        if plan.verdict:
            await self._post_review(plan)
        await self._update_earlier(plan)
        await self._put_status()

    async def resolve_threads(self) -> None:
        """Resolves the threads of the findings that `/nitless:resolve` closed, where the forge can."""
        for entry in self._record.entries:
            if entry.fingerprint in self._record.state.resolved:
                await self._set_resolved(entry, resolved=True)

    async def concurrent_run_posted(self) -> bool:
        """Whether another run posted while we did. Of two such runs, the one that asks last always sees the other."""
        if self._lost_comments:  # On Gitea, two runs under one account share one draft review.
            return True
        # If there was no status comment, each run adds its own, which is easy to see. Otherwise our edit may have
        # overwritten the other run's, so look for its review too.
        in_reviews = self._record.status is not None
        return await has_new_markers(self._forge, self._pull.ref, self._signatures, in_reviews=in_reviews)

    async def record_spend(self) -> None:
        """Adds this run's cost to the status comment's marker, and leaves the comment's text as it is."""
        status, state = self._record.status, self._record.state.plus([self._outcome.spend])
        text = visible_text(status.body) if status else "The first review stopped before it was posted."
        body = status_body(self._markers, state, text, status)
        await writes.put_comment(self._forge, self._pull.ref, status or self._spare_comment(), body)

    async def _post_review(self, plan: WritePlan) -> list[Finding]:
        """Returns the findings whose anchors the forge refused."""
        verdict, findings = plan.verdict, plan.inline
        text = review_text(self._report, verdict, self._outcome.block_on, self._style)
        if text and findings and not (verdict and self._forge.capabilities.verdicts_apart):
            with suppress(Rejected):  # If this is refused, the comments and the text are sent separately below.
                await self._send(verdict, text, findings)
                return []
        refused = await self._send_comments(findings) if findings else []
        if text:
            await self._send(verdict, text, [])
        return refused

    async def _send_comments(self, findings: list[Finding]) -> list[Finding]:
        """A forge does not say which anchor it refuses, so a refused batch is halved."""
        try:
            await self._send(None, "", findings)
        except Rejected as error:
            log.warning("A review's comments were refused: %s", error)
            self._refusals += 1
            if len(findings) == 1 or self._refusals >= _MAX_REFUSALS:
                return findings
            middle = len(findings) // 2
            return await self._send_comments(findings[:middle]) + await self._send_comments(findings[middle:])
        return []

    async def _send(self, verdict: Verdict | None, text: str, findings: list[Finding]) -> None:
        name = review_id(self._report, verdict, findings, self._outcome.record)
        kind: MarkerKind = "broken-check" if text and self._report.breaks_a_check else "review"
        if not text and self._forge.capabilities.groups_comments:
            text = comments_only_text(len(findings), self._head)
        body = self._marked(kind, name, text)
        markers = (self._markers.write("review", name), self._markers.write("broken-check", name))
        posted = next((review for review in self._record.reviews if review.body.startswith(markers)), None)
        if posted is None or findings:
            anchors = self._outcome.placements
            comments = tuple(
                DraftComment(anchors[f.fingerprint].anchor, self._comment(f, inline=True)) for f in findings
            )
            draft = DraftReview(self._head, verdict or "comment", body, comments)
            posted = await writes.post_review(self._forge, self._pull, draft)
            self._lost_comments |= posted.comment_count is not None and posted.comment_count < len(comments)
        self._review_url = posted.url
        self._urls |= {finding.fingerprint: posted.url for finding in findings}
        for comment in posted.comments:
            marked = self._markers.read("finding", StoredFinding, comment.body)
            if marked and marked.content and marked.content.fingerprint in self._urls and comment.url:
                self._urls[marked.content.fingerprint] = comment.url

    async def _update_earlier(self, plan: WritePlan) -> None:
        for review in plan.superseded:
            try:
                await self._forge.dismiss_review(self._pull.ref, review, "Superseded by a newer review.")
            except (Forbidden, Rejected) as error:
                log.warning("Our earlier verdict could not be dismissed: %s", error)
                self._report = replace(self._report, notices=(*self._report.notices, _NOT_DISMISSED))
        for entry in plan.fixed:
            finding = entry.posted.finding
            await self._edit_finding(entry, StoredFinding.of(finding, fixed=True), fixed_banner(finding, self._head))
            await self._set_resolved(entry, resolved=True)
        for entry, finding in plan.restated:
            # The thread was resolved for a fix that did not last, so that must not count as a dismissal.
            must_reopen = entry.posted.state == "fixed" or entry.stuck_resolved
            is_stuck = must_reopen and not await self._set_resolved(entry, resolved=False)
            stored = replace(StoredFinding.of(finding), stuck_resolved=is_stuck)
            await self._edit_finding(entry, stored, STUCK_BANNER if is_stuck else "")
        # Record it if a person has resolved a withdrawn finding's thread, which we cannot do on every forge.
        for entry in self._record.entries:
            if entry.withdrawal and not entry.withdrawal.thread_resolved and entry.thread and entry.thread.resolved_by:
                await self._edit_finding(entry, replace(entry.withdrawal, thread_resolved=True), WITHDRAWN_BANNER)

    async def _edit_finding(self, entry: FindingEntry, stored: StoredFinding, banner: str) -> None:
        if entry.comment:
            body = self._marked("finding", stored, with_banner(visible_text(entry.comment.body), banner))
            try:
                await self._forge.edit_comment(self._pull.ref, entry.comment, body)
            except NotFound:
                log.info("A finding's comment was deleted meanwhile.")

    async def _set_resolved(self, entry: FindingEntry, *, resolved: bool) -> bool:
        """False if the thread stays as it was. The comment itself says whether it is fixed."""
        if entry.thread is None or bool(entry.thread.resolved_by) == resolved:
            return True
        if not self._forge.capabilities.resolves_threads:
            return False
        change = self._forge.resolve_thread if resolved else self._forge.reopen_thread
        try:
            await change(self._pull.ref, entry.thread)
        except (Forbidden, NotFound) as error:
            log.info("A thread was left as it is: %s", error)
            return False
        return True

    async def _put_status(self, listed: Sequence[Comment] | None = None) -> None:
        findings, limit = self._all_findings(), self._forge.capabilities.max_body
        latest = await self._latest_status(listed)
        marked = self._markers.read("status", StatusState, latest.body) if latest else None
        spends = marked.content.latest if marked and marked.trusted and marked.content else ()
        state = self._outcome.record.state.plus([*self._record.state.latest, *spends, self._outcome.spend])
        state = replace(state, reviewed=self._reviewed(), kept=self._without_comment(findings), checked=self.checked)
        now, status = self._record.state, self._record.status
        undismissed = {posted.finding.fingerprint for posted in findings if posted.state != "dismissed"}
        resolved = {name: login for name, login in now.resolved.items() if name not in undismissed}
        state = replace(state, last=self._outcome.last_run, paused_by=now.paused_by, resolved=resolved)
        threads = (entry.fingerprint for entry in self._record.entries if entry.thread and entry.thread.resolved_by)
        state = replace(state, resolved_threads=tuple(name for name in threads if name in resolved))
        still_open = {posted.finding.fingerprint for posted in findings if posted.state == "open"}
        kept = {stored.fingerprint for stored in state.kept}
        lost = self._outcome.record.lost - {posted.finding.fingerprint for posted in findings}
        state = replace(state, commented=tuple(sorted(still_open - kept | lost)), copies=_copies(findings, kept))
        state = replace(state, closed_by_author=self._closed_by_author(still_open))
        while len(self._markers.write("status", state)) > limit // 3:
            if (reviewed := state.reviewed) and (notes := reviewed.walkthrough):
                state = replace(state, reviewed=replace(reviewed, walkthrough=notes[: len(notes) // 2]))
            elif state.copies:
                state = replace(state, copies=state.copies[: len(state.copies) * 3 // 4])
            elif state.kept:
                state = self._with_fewer_kept(state)
            else:
                break
        marker = status_body(self._markers, state, "", latest, ended=self._outcome.run)
        room = limit - len(marker) - 2
        unread = "" if self._report.skip_code == PAUSED.code else unread_note(self.checked)
        note, earlier = blocks(paused_note(state.paused_by), unread), status.body if status else ""
        # Keep the earlier text's details only if this run did not read the change.
        earlier = earlier if self._report.base is None else ""
        text = status_text(self._report, findings, state, self._style, room, note, self._outcome.thresholds, earlier)
        await writes.put_comment(self._forge, self._pull.ref, status or self._spare_comment(), f"{marker}\n\n{text}")
        # A slow reservation may put the replaced marker back, which must then count as another run's write.
        replaced = signature(status.body) if status else None
        self._signatures = [*(each for each in self._signatures if each != replaced), signature(marker)]
        if self._on_posted:
            await self._on_posted(self._pull.ref, findings)

    def _closed_by_author(self, still_open: set[str]) -> dict[str, Severity]:
        proven = {finding.fingerprint for finding in self._report.fixed} - set(self._report.presumed_fixed)
        closed = self._record.closed_by_author(self._pull.author.login)
        return {name: severity for name, severity in closed.items() if name not in proven and name not in still_open}

    async def _latest_status(self, listed: Sequence[Comment] | None) -> Comment | None:
        """Posting takes a while, in which another run may have added its cost or reservation to the status comment."""
        if not (status := self._record.status):
            return None
        listed = listed or await self._forge.comments(self._pull.ref)
        return next((comment for comment in listed if comment.id == status.id), status)

    def _reviewed(self) -> ReviewedPatch | None:
        report = self._report
        if report.patch and report.base:
            return ReviewedPatch(
                base=report.base,
                head=self._head,
                patch=report.patch,
                summary=report.summary,
                unsure=report.unsure,
                target_blobs=report.target_blobs,
                walkthrough=report.walkthrough,
            )
        if any(finding.source == "model" for finding in report.findings):
            return None  # Only a full review can tell whether a partial one's findings are fixed.
        return self._record.state.reviewed

    def _without_comment(self, findings: list[PostedFinding]) -> tuple[StoredFinding, ...]:
        commented = {entry.fingerprint for entry in self._record.entries if entry.comment} | self._urls.keys()
        others = [posted for posted in findings if posted.finding.fingerprint not in commented]
        others.sort(key=_open_and_severe_first)
        return tuple(StoredFinding.of(p.finding, fixed=p.state == "fixed", shown=p.shown) for p in others)

    def _with_fewer_kept(self, state: StatusState) -> StatusState:
        """Drops stored findings to fit the marker. If an open one goes, the next review is a full one."""
        cut = len(state.kept) * 3 // 4
        forgets_open = any(not each.fixed for each in state.kept[cut:])
        if forgets_open and state.last:  # Dismissing the stored ones must not pass the check.
            state = replace(state, reviewed=None, last=replace(state.last, status="partial", reason=_FORGOTTEN))
        return replace(state, kept=state.kept[:cut])

    def _all_findings(self) -> list[PostedFinding]:
        report = self._report
        earlier = {entry.fingerprint: entry.posted for entry in self._record.entries}
        now = {name: posted for name, posted in earlier.items() if posted.state != "open"}
        fixed, withheld = set(report.fixed), set(report.withheld)
        for finding in (*report.open_findings, *report.fixed):
            name = finding.fingerprint
            url = self._urls.get(name) or (earlier[name].url if name in earlier else "")
            if not finding.is_whole_check:
                state: FindingState = "fixed" if finding in fixed else "open"
                now[name] = PostedFinding(finding, state, shown=finding not in withheld, url=url)
        return list(now.values())

    def _comment(self, finding: Finding, *, inline: bool) -> str:
        placement = self._outcome.placements[finding.fingerprint] if inline else None
        return self._marked("finding", StoredFinding.of(finding), finding_comment(finding, placement, self._style))

    def _marked(self, kind: MarkerKind, content: object, text: str = "") -> str:
        body = self._markers.write(kind, content, text)
        self._signatures.append(signature(body))
        return body

    def _url(self, site: CodeLocation) -> str:
        commit = self._report.base if site.side == "old" else None
        return self._forge.file_url(self._pull.ref.repo, commit or self._head, site.file, site.line)


def _copies(findings: list[PostedFinding], kept: set[str]) -> tuple[StoredFinding, ...]:
    return tuple(
        replace(StoredFinding.of(posted.finding), dismissed_by=posted.dismissed_by)
        for posted in sorted(findings, key=_open_and_severe_first)
        if posted.trusted and posted.state != "fixed" and posted.finding.fingerprint not in kept
    )


def _open_and_severe_first(posted: PostedFinding) -> tuple[bool, int]:
    return posted.state != "open", -rank(posted.finding.severity)
