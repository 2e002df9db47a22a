"""What earlier reviews of a pull request left behind."""

from typing import Literal

from msgspec import Struct

from nitless.core.finding import Finding
from nitless.core.reason import Reason
from nitless.core.report import FileNote, Report, Status

FindingState = Literal["open", "fixed", "dismissed"]


class PostedFinding(Struct, frozen=True):
    """A finding that an earlier review recorded on the pull request.

    `trusted` is false if its marker did not verify: it then only prevents a duplicate. `shown` is false if
    `max_findings` held it back. `only_resolved` is true if it was dismissed only by resolving its thread, which may
    also mean that it was fixed.
    """

    finding: Finding
    state: FindingState = "open"
    trusted: bool = True
    shown: bool = True
    url: str = ""
    only_resolved: bool = False
    why_dismissed: str = ""  # The reply of whoever dismissed it.
    dismissed_by: str = ""


class ReviewedPatch(Struct, frozen=True):
    """The last patch that was read in full."""

    base: str
    head: str
    patch: str
    summary: str
    unsure: bool = False
    # The blob ids of the target branch's files that were shown when open findings were judged again.
    target_blobs: tuple[str, ...] = ()
    walkthrough: tuple[FileNote, ...] = ()


class ReviewHistory(Struct, frozen=True):
    """The findings and the last fully read patch of a pull request's earlier reviews."""

    posted: tuple[PostedFinding, ...] = ()
    reviewed: ReviewedPatch | None = None

    def standing(self, status: Status, reason: Reason) -> Report:
        """The report of a run that read nothing: whatever was open stays open."""
        still = [posted for posted in self.posted if posted.state == "open" and posted.trusted]
        return Report(
            status=status,
            reason=reason,
            still_open=tuple(posted.finding for posted in still if posted.shown),
            withheld=tuple(posted.finding for posted in still if not posted.shown),
        )
