"""What earlier reviews of a pull request left behind."""

from typing import Literal

from msgspec import Struct

from nitless.core.finding import Finding
from nitless.core.reason import Reason
from nitless.core.report import Report, Status

FindingState = Literal["open", "fixed", "dismissed"]


class PostedFinding(Struct, frozen=True):
    """`trusted` is false when the marker did not verify: it then only keeps us from repeating ourselves.

    `shown` is false for a finding that `max_findings` held back.
    `only_resolved` is true if all that dismissed it is a resolved thread, which may as well mean that it is fixed.
    """

    finding: Finding
    state: FindingState = "open"
    trusted: bool = True
    shown: bool = True
    url: str = ""
    only_resolved: bool = False


class ReviewedPatch(Struct, frozen=True):
    """The last patch that was read in full."""

    base: str
    head: str
    patch: str
    summary: str
    unsure: bool = False
    target_blobs: tuple[str, ...] = ()  # The files of the target branch that open findings were judged with.


class ReviewHistory(Struct, frozen=True):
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
