"""Carry earlier reviews over to a new head: where their findings are now, and what the author has changed since."""

import hashlib
import re
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from nitless.core.change import Change, Description, FileDiff, Revisions
from nitless.core.errors import GitError
from nitless.core.finding import Finding
from nitless.core.history import PostedFinding, ReviewedPatch
from nitless.core.ignore import IgnoreRules
from nitless.git.diff import read_change
from nitless.git.replay import replay
from nitless.review.findings.change_code import ChangeCode
from nitless.review.findings.dependencies import lines_around
from nitless.review.findings.following import follow
from nitless.review.findings.quotes import bare
from nitless.review.input import ReviewInput

_COMMENT = re.compile(r"(?:^|\s)(?:#|//|--) .*|/\*.*?\*/", re.MULTILINE)


class PriorReviews(Struct, frozen=True):
    """The findings of earlier reviews, moved to the current head, and what has changed since.

    `push` is what the author changed since the last complete review, or None if everything must be read.
    The sets hold fingerprints.
    """

    posted: tuple[PostedFinding, ...] = ()
    gone: frozenset[str] = frozenset()  # The quoted code is no longer there.
    push: Change | None = None
    proven_fixed: frozenset[str] = frozenset()  # Structural findings that are proven fixed.
    affected: frozenset[str] = frozenset()  # Findings whose code has changed, or a file that they depend on.
    asked: frozenset[str] = frozenset()  # The model is asked to judge these again.
    target_blobs: tuple[str, ...] = ()  # As in `ReviewedPatch`.

    @property
    def pushed(self) -> tuple[FileDiff, ...] | None:
        return tuple(file for file in self.push.files if file.hunks) if self.push else None

    @property
    def is_recheck_owed(self) -> bool:
        """Whether a finding may be fixed but the model was not asked about it, so the next review must ask."""
        unasked = self.affected - self.asked
        return any(posted.finding.source == "model" and posted.finding.fingerprint in unasked for posted in self.posted)

    def focus(self, change: Change) -> Collection[str] | None:
        """The files to read again, or None for all.

        If the push reverted a file, all are read, since any other file may have relied on the reverted edit.
        """
        if self.pushed is None:
            return None
        paths = {file.path for file in self.pushed}
        return paths if paths <= {file.path for file in change.files if file.hunks} else None

    def is_rewritten(self, finding: Finding, code: ChangeCode) -> bool:
        """Whether the finding's own code is gone, or the push changed more of it than spacing and comments."""
        if finding.fingerprint in self.gone:
            return True
        added = (line.new for file in self.pushed or () if file.path == finding.file for line in file.changed_lines())
        if finding.side == "old" or not any(n and finding.line <= n <= finding.end_line for n in added):
            return False
        lines = code.lines(finding.file).lines
        now = "\n".join(lines[number] for number in range(finding.line, finding.end_line + 1))
        return bare(_COMMENT.sub("", now)) != bare(_COMMENT.sub("", finding.quote))

    def is_reverted(self, finding: Finding, code: ChangeCode) -> bool:
        """Whether the change no longer holds the edit that a model's finding was about."""
        origin = code.current_path(finding.cause.file) if finding.cause else finding.file
        if finding.source != "model" or any(file.path in (origin, finding.file) for file in code.change.left_out):
            return False
        if finding.fingerprint in self.gone and not code.text(finding.file):  # Deleted.
            return True
        if origin in code.diffs:
            return False
        was_pushed = any(file.path == origin for file in self.pushed or ())
        return bool(finding.cause) or was_pushed or finding.fingerprint in self.gone or not code.change.files

    def touches(self, finding: Finding, code: ChangeCode) -> bool:
        """Whether the author has changed the finding's code since the last review."""
        return self.is_edited(finding, code) or (self.pushed != () and finding.fingerprint in self.gone)

    def is_edited(self, finding: Finding, code: ChangeCode) -> bool:
        """Whether the push changed the finding's lines or the definition around them."""
        first, last = lines_around(finding, code)
        return any(
            finding.side == "old" or first <= place <= last + 1
            for file in self.pushed or ()
            if file.path == finding.file
            for place, _ in file.edits()
        )


def patch_id(change: Change) -> str:
    """A hash of the patch's text alone, so it stays the same after a rebase that only moves lines."""
    digest = hashlib.sha256()
    for file in change.files:
        lines = (f"{line.sign}{line.text}" for hunk in file.hunks for line in hunk.lines)
        digest.update("\n".join((f"\0{file.old_path}\0{file.path}\0{file.new_mode}", *lines)).encode())
    return digest.hexdigest()[:32]


def load_prior_reviews(review: ReviewInput, code: ChangeCode) -> PriorReviews:
    reviewed = review.history.reviewed
    push = _push(review, reviewed) if reviewed else None
    pushed_code = ChangeCode(review.repo, push) if push else None
    posted, gone = [], set()
    for entry in review.history.posted:
        moved = follow(entry.finding, code, pushed_code)
        if moved is None:
            gone.add(entry.finding.fingerprint)
            moved = replace(entry.finding, file=code.current_path(entry.finding.file))
        posted.append(replace(entry, finding=moved))
    return PriorReviews(tuple(posted), frozenset(gone), push)


def _push(review: ReviewInput, reviewed: ReviewedPatch) -> Change | None:
    repo, now, ignored = review.repo, review.change.revisions, IgnoreRules(review.settings.ignore)
    if reviewed.patch == patch_id(review.change):
        return replace(review.change, files=())
    try:
        old = read_change(
            repo, Revisions(reviewed.base, reviewed.head, now.rules), Description(), ignored, paths=review.paths
        )
        if patch_id(old) != reviewed.patch:  # Settings have changed which files are read.
            return None
        replayed = replay(repo, old, now.base)
        push = read_change(
            repo,
            Revisions(replayed, now.head, now.rules),
            Description(),
            ignored,
            evidence=now.base,
            paths=review.paths,
        )
    except GitError:  # The old head is gone.
        return None
    return None if _uncovers_unread(push, old, review.change) else push


def _uncovers_unread(push: Change, old: Change, now: Change) -> bool:
    """Whether a file that was skipped before is read now. The push alone would not show all of it."""
    skipped = {file.path for file in (*old.left_out, *push.left_out)}
    origins = {file.path: file.old_path for file in push.files}
    return any(file.path in skipped or origins.get(file.path) in skipped for file in now.files)
