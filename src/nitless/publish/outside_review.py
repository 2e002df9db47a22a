"""Post an outside agent's review. Nobody knows what it read, so it adds comments and changes nothing else."""

import hashlib
import logging
import secrets
from collections.abc import Sequence

from nitless.core.errors import Rejected
from nitless.core.finding import by_severity
from nitless.core.history import PostedFinding, ReviewHistory
from nitless.core.pulls import DraftComment, DraftReview
from nitless.core.report import Report
from nitless.publish import writes
from nitless.publish.anchors import place
from nitless.publish.comments import finding_comment
from nitless.publish.history import PullRecord
from nitless.publish.markdown import MarkdownStyle
from nitless.publish.marker_formats import StoredFinding
from nitless.publish.markers import Markers
from nitless.publish.plan import MAX_INLINE, Thresholds
from nitless.publish.pull_review import PullReview
from nitless.publish.status_comment import report_text
from nitless.review.input import ReviewInput

log = logging.getLogger(__name__)


def duplicates_only(record: PullRecord) -> ReviewHistory:
    """A history that keeps open and dismissed findings from being posted again, and lets none be closed."""
    posted = (entry.posted for entry in record.entries if entry.posted.state != "fixed" and entry.posted.shown)
    return ReviewHistory(
        tuple(PostedFinding(each.finding, each.state, each.trusted and each.state == "dismissed") for each in posted)
    )


async def post_comments(pull_review: PullReview, review: ReviewInput, report: Report, record: PullRecord) -> None:
    """One review with no verdict. Posting the same report again adds nothing."""
    forge, pull = pull_review.forge, pull_review.pull
    head = review.change.revisions.head
    style = MarkdownStyle(
        forge.capabilities,
        lambda site: forge.file_url(
            pull.ref.repo, review.change.revisions.base if site.side == "old" else head, site.file, site.line
        ),
    )
    facts = (head, report.status, sorted(finding.fingerprint for finding in report.open_findings))
    marker = pull_review.markers.write("review", f"outside-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}")
    if any(posted.body.startswith(marker) for posted in record.reviews):
        return

    async def post(comments: Sequence[DraftComment]) -> None:
        body = f"{marker}\n\n{report_text(report, style)}"
        await writes.post_review(forge, pull, DraftReview(head, "comment", body, tuple(comments)))

    comments = _inline_comments(pull_review, review, report, style)
    try:
        await post(comments)
    except Rejected as error:
        if not comments:
            raise
        log.warning("The findings are only in the review's text, because its comments were refused: %s", error)
        await post(())


def _inline_comments(
    pull_review: PullReview, review: ReviewInput, report: Report, style: MarkdownStyle
) -> list[DraftComment]:
    # Sign with a random key: a marker that does not verify prevents a duplicate, but never decides a later check.
    unverified = Markers([secrets.token_hex()], pull_review.pull.ref, html=style.capabilities.html)
    thresholds, comments = Thresholds(review.settings.inline_severity), []
    for finding in by_severity(report.findings):
        if finding.is_whole_check or thresholds.folds(finding):
            continue
        if placement := place(finding, review.change.files, ranges=style.capabilities.ranges):
            body = unverified.write("finding", StoredFinding.of(finding), finding_comment(finding, placement, style))
            comments.append(DraftComment(placement.anchor, body))
    return comments[:MAX_INLINE]
